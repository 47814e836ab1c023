// The tensors, how to read their samples, and how to compare an output with its sample.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace sample {

using Bytes = std::vector<char>;

struct Tensor {
  std::string name, file, dtype;
  std::string code;  // numpy's for the type, such as "<f4".
  std::vector<std::int64_t> shape;
  bool is_output;

  size_t count() const {
    size_t product = 1;
    for (auto extent : shape) product *= extent;
    return product;
  }
  size_t bytes() const { return count() * (code[2] - '0'); }
};

const std::vector<Tensor> kTensors = {
@tensors@
};
// An error may be kTolerance, plus kRelative of its output's size and of a typical one's.
const double kTolerance = @tolerance@, kRelative = @relative@;

inline std::string Text(const std::string& name) {
  std::ifstream file(name, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + name + "; run this in its folder");
  return {std::istreambuf_iterator<char>(file), {}};
}

// A .npy file's values. Its header must give this tensor's shape and type, in C order.
inline Bytes Read(const Tensor& tensor) {
  std::ifstream file(tensor.file, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + tensor.file + "; run this in its folder");
  unsigned char start[10] = {};
  file.read(reinterpret_cast<char*>(start), sizeof start);
  std::string header(start[8] + 256 * start[9], ' '), shape;
  file.read(&header[0], header.size());
  for (auto extent : tensor.shape) shape += (shape.empty() ? "" : ", ") + std::to_string(extent);
  shape = "(" + shape + (tensor.shape.size() == 1 ? ",)" : ")");
  Bytes values(tensor.bytes());
  file.read(values.data(), values.size());
  auto says = [&](const std::string& text) { return header.find(text) != std::string::npos; };
  if (!file || !says(tensor.code) || !says(shape) || !says("'fortran_order': False")) {
    throw std::runtime_error(tensor.file + " must hold a whole " + tensor.dtype +
                             " array of shape " + shape + ", in C order");
  }
  return values;
}

// numpy's files have no bfloat16, so its samples are float32. It is the upper half of one.
inline Bytes ReadBFloat16(const Tensor& tensor) {
  Bytes wide = Read({tensor.name, tensor.file, "float32", "<f4", tensor.shape, false});
  Bytes values(tensor.bytes());
  for (size_t i = 0; i < tensor.count(); ++i) std::memcpy(&values[2 * i], &wide[4 * i + 2], 2);
  return values;
}

// An input's sample. For an output, bytes that are NaN as floats, so that a gap cannot pass.
inline Bytes Initial(const Tensor& tensor) {
  if (tensor.is_output) return Bytes(tensor.bytes(), '\xff');
  return tensor.dtype == "bfloat16" ? ReadBFloat16(tensor) : Read(tensor);
}

template <typename T>
double At(const Bytes& values, size_t i) {
  T value;
  std::memcpy(&value, &values[i * sizeof value], sizeof value);
  return value;
}

inline double HalfAt(const Bytes& values, size_t i) {
  int bits = At<std::uint16_t>(values, i), exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent ? std::ldexp(1024 + fraction, exponent - 25) : std::ldexp(fraction, -24);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

inline double BFloat16At(const Bytes& values, size_t i) {
  char bytes[] = {0, 0, values[2 * i], values[2 * i + 1]};
  float value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline auto ReaderOf(const std::string& dtype) {
  if (dtype == "bfloat16") return &BFloat16At;
  if (dtype == "float16") return &HalfAt;
  if (dtype == "float32") return &At<float>;
  if (dtype == "float64") return &At<double>;
  if (dtype == "int8") return &At<std::int8_t>;
  if (dtype == "int16") return &At<std::int16_t>;
  if (dtype == "int32") return &At<std::int32_t>;
  if (dtype == "int64") return &At<std::int64_t>;
  if (dtype == "uint8" || dtype == "bool") return &At<std::uint8_t>;
  if (dtype == "uint16") return &At<std::uint16_t>;
  if (dtype == "uint32") return &At<std::uint32_t>;
  if (dtype == "uint64") return &At<std::uint64_t>;
  throw std::runtime_error("cannot compare values of type " + dtype);
}

inline bool Matches(const Tensor& tensor, const Bytes& actual) {
  Bytes expected = Read({tensor.name, tensor.file, "float64", "<f8", tensor.shape, true});
  auto at = ReaderOf(tensor.dtype);
  size_t wrong = 0, count = tensor.count();
  double worst = 0, allowed = kTolerance, typical = 0;
  for (size_t i = 0; i < count; ++i) typical += std::fabs(At<double>(expected, i)) / count;
  for (size_t i = 0; i < count; ++i) {
    double error = std::fabs(at(actual, i) - At<double>(expected, i));
    double limit = kTolerance + kRelative * (std::fabs(At<double>(expected, i)) + typical);
    wrong += !(error <= limit);  // Written so that NaN counts as wrong.
    if (error >= worst) worst = error, allowed = limit;
  }
  if (wrong) {
    std::printf("WRONG: %zu of %zu values of %s differ from @reference@", wrong, count,
                tensor.name.c_str());
  } else {
    std::printf("OK: %s matches @reference@", tensor.name.c_str());
  }
  std::printf(" (largest error %.3g, allowed %.3g)\n", worst, allowed);
  return !wrong;
}

// The seconds of one call, as tuning takes them: the mean of the faster half of nine samples.
template <typename Call, typename Wait>
double Seconds(Call call, Wait wait) {
  auto sample = [&](int calls) {
    auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  sample(1);
  int calls = 1;
  while (sample(calls) < 5e-3 && calls < 1 << 20) calls *= 2;
  std::vector<double> samples(9);
  for (double& one : samples) one = sample(calls) / calls;
  std::sort(samples.begin(), samples.end());
  return std::accumulate(samples.begin(), samples.begin() + 5, 0.0) / 5;
}

template <typename Call, typename Wait>
void Time(Call call, Wait wait) {
  std::printf("%.2f us a call here, by the wall clock\n", Seconds(call, wait) * 1e6);
}
@gpu@
}  // namespace sample
