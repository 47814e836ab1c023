// ${ op }
//% if header
#include <${ header }>
//% endif
#define DEVICE __device__ __forceinline__

using Element = ${ c_type };
constexpr int ROWS = ${ op.rows }, COLUMNS = ${ op.sum_length }, THREADS = ${ threads };
// TEAM threads share a row. Each takes up to RUNS runs of VECTOR neighbours.
constexpr int TEAM = ${ config.team }, VECTOR = ${ config.vector }, RUNS = (COLUMNS / VECTOR + TEAM - 1) / TEAM;

struct alignas(sizeof(Element) * VECTOR) Stored { Element at[VECTOR]; };
struct Run { float at[VECTOR]; };

DEVICE Run load(const Element* from) {
  Stored stored = *(const Stored*)from;
  Run run;
  #pragma unroll
  for (int i = 0; i < VECTOR; i++) run.at[i] = float(stored.at[i]);
  return run;
}

// Neighbouring threads take neighbouring runs, so a warp's loads are coalesced.
template <class Visit> DEVICE void each_run(Visit visit) {
  #pragma unroll${ "" if config.keep else " 4" }
  for (int run = 0; run < RUNS; run++) {
    int column = (run * TEAM + threadIdx.x % TEAM) * VECTOR;
    if (COLUMNS % (TEAM * VECTOR) == 0 || column < COLUMNS) visit(run, column);
  }
}

// Every thread of a team gets what the values of all of them combine to.
template <class Combine> DEVICE float across_team(float value, Combine combine) {
  #pragma unroll
  for (int apart = ${ "16" if config.team > 32 else "TEAM / 2" }; apart; apart /= 2) value = combine(value, __shfl_xor_sync(~0u, value, apart));
//% if config.team > 32
  __shared__ float of_warps[THREADS / 32];
  __syncthreads();  // The last sum has been read.
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warps[threadIdx.x / TEAM * (TEAM / 32) + threadIdx.x % (TEAM / 32)];
  #pragma unroll
  for (int apart = TEAM / 64; apart; apart /= 2) value = combine(value, __shfl_xor_sync(~0u, value, apart));
//% endif
  return value;
}

struct Row {
  const Element* first;
//% if config.keep
  Run held[RUNS];

  DEVICE Run& read(int run, int) { return held[run]; }
//% else

  DEVICE Run read(int, int column) { return load(first + column); }
//% endif
  template <class Combine, class Term> DEVICE float reduced(float total, Combine combine, Term term) {
    each_run([&](int run, int column) {
      auto&& x = read(run, column);
      #pragma unroll
      for (int i = 0; i < VECTOR; i++) total = combine(total, term(x.at[i]));
    });
    return across_team(total, combine);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL {
  unsigned number = blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM;
  unsigned start = min(number, ROWS - 1u) * COLUMNS;  // A team past the last row still joins in.
  Row row = {data + start};
//% if config.keep
  each_run([&](int run, int column) { row.held[run] = load(row.first + column); });
//% endif
  auto add = [](float a, float b) { return a + b; };

//% if op.name == "softmax"
  // The largest is taken off, so that nothing overflows. It is finite even for a row of -inf.
  float top = row.reduced(-3.402823466e38f, [](float a, float b) { return fmaxf(a, b); }, [](float x) { return x; });
  float total = row.reduced(0.0f, add, [&](float& x) { return x = __expf(x - top); });
  float scale = total == 0 ? 0 : 1 / total;
//% set result = "x.at[i] * scale" if config.keep else "__expf(x.at[i] - top) * scale"
//% elif op.name == "layer_norm"
  // Two passes. The mean of the squares less the square of the mean would cancel.
  float mean = row.reduced(0.0f, add, [](float x) { return x; }) / COLUMNS;
  float variance = row.reduced(0.0f, add, [&](float x) { return (x - mean) * (x - mean); }) / COLUMNS;
  float scale = rsqrtf(variance + ${ op.epsilon }f);
//% set result = "(x.at[i] - mean) * scale * weights.at[i] + biases.at[i]"
//% else
  float scale = rsqrtf(row.reduced(0.0f, add, [](float x) { return x * x; }) / COLUMNS + ${ op.epsilon }f);
//% set result = "x.at[i] * scale * weights.at[i]"
//% endif

  if (number >= ROWS) return;
  each_run([&](int run, int column) {
    Run x = row.read(run, column)${ ", weights = load(weight + column)" if op.vectors else "" }${ ", biases = load(bias + column)" if "bias" in op.vectors else "" };
    Stored result;
    #pragma unroll
    for (int i = 0; i < VECTOR; i++) result.at[i] = Element(${ result });
    *(Stored*)(output + start + column) = result;
  });
}
