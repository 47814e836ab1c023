// Runs the CUDA of our attention and row templates on a processor, each thread as a coroutine.
// A test puts the kernel after this, less the helpers that are PTX and are defined here.
#undef _FORTIFY_SOURCE  // It forbids a jump to another stack.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __expf expf
using std::min;

template <class To, class From> To bits(From from) { To to; std::memcpy(&to, &from, sizeof to); return to; }
using half = _Float16;
struct nv_bfloat16 {
  unsigned short word;
  nv_bfloat16() = default;
  explicit nv_bfloat16(float x) : word((bits<unsigned>(x) + 0x7FFF + (bits<unsigned>(x) >> 16 & 1)) >> 16) {}
  operator float() const { return bits<float>(unsigned(word) << 16); }
};
struct half2 { half x, y; };
struct nv_bfloat162 { nv_bfloat16 x, y; };
struct alignas(16) float4 { float x, y, z, w; };
half2 __floats2half2_rn(float x, float y) { return {half(x), half(y)}; }
nv_bfloat162 __floats2bfloat162_rn(float x, float y) { return {nv_bfloat16(x), nv_bfloat16(y)}; }
float __int_as_float(unsigned word) { return bits<float>(word); }
float rsqrtf(float x) { return 1 / sqrtf(x); }
float power_of_two(float x) { return exp2f(x); }

struct { unsigned x; } threadIdx, blockIdx;
alignas(16) char shared[1 << 18];
struct Copy { char* to; const void* from; unsigned bytes; };
struct Thread {
  jmp_buf place;
  char stack[1 << 16];
  bool is_started, is_done;
  std::deque<std::vector<Copy>> copies;  // They land only when awaited, the latest that they may.
  const void* offered;
};
std::vector<Thread> threads;
jmp_buf scheduler;
unsigned arrived[33], rounds[33];  // For each warp, and last for the block.

// swapcontext would make a system call each time.
[[gnu::noinline]] void hand_over(jmp_buf from, jmp_buf to) { if (!_setjmp(from)) _longjmp(to, 1); }

void meet(unsigned group, unsigned size) {
  unsigned round = rounds[group];
  if (++arrived[group] == size) arrived[group] = 0, rounds[group]++;
  while (rounds[group] == round) hand_over(threads[threadIdx.x].place, scheduler);
}
void __syncthreads() { meet(32, threads.size()); }
// Each lane offers a pointer, and `use` may read those of the whole warp.
template <class T, class Use> void in_warp(const T* own, Use use) {
  threads[threadIdx.x].offered = own;
  meet(threadIdx.x / 32, 32);
  use([](unsigned lane) { return (const T*)threads[threadIdx.x / 32 * 32 + lane].offered; }, threadIdx.x % 32);
  meet(threadIdx.x / 32, 32);
}
float __shfl_sync(unsigned, float value, unsigned from) {
  float found;
  in_warp(&value, [&](auto of, unsigned) { found = *of(from); });
  return found;
}
float __shfl_xor_sync(unsigned mask, float value, int apart) { return __shfl_sync(mask, value, threadIdx.x % 32 ^ apart); }

void copy(char* to, const void* from, unsigned bytes) {
  if ((size_t(to) | size_t(from)) % 16) abort();
  threads[threadIdx.x].copies.back().push_back({to, from, bytes});
  std::memset(to, 0xFF, 16);  // What was there may be gone at any moment.
}
void commit_copies() { threads[threadIdx.x].copies.emplace_back(); }
template <int LEFT> void await_copies() {
  for (auto& groups = threads[threadIdx.x].copies; groups.size() > LEFT + 1; groups.pop_front())
    for (Copy one : groups.front()) std::memset(one.to, 0, 16), std::memcpy(one.to, one.from, one.bytes);
}
// The layouts are those of NVIDIA's PTX manual, for ldmatrix and for mma.m16n8k16.
void load_any(unsigned* to, const char* row, bool transposed) {
  if (size_t(row) % 16) abort();
  in_warp((const unsigned short*)row, [&](auto of, unsigned lane) {
    for (unsigned m = 0; m < 4; m++) {
      auto at = [&](unsigned i, unsigned j) -> unsigned { return transposed ? of(8 * m + j)[i] : of(8 * m + i)[j]; };
      to[m] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  });
}
void load_matrices(unsigned* to, const char* row) { load_any(to, row, false); }
void load_transposed(unsigned* to, const char* row) { load_any(to, row, true); }
void mma(float* c, const unsigned* a, const unsigned* b) {
  unsigned own[] = {a[0], a[1], a[2], a[3], b[0], b[1]};
  in_warp(own, [&](auto of, unsigned lane) {
    auto at = [](unsigned word, unsigned k) { return float(bits<NARROW>((unsigned short)(word >> k % 2 * 16))); };
    for (unsigned n = 0; n < 4; n++)
      for (unsigned k = 0; k < 16; k++)
        c[n] += at(of(lane / 4 * 4 + k % 8 / 2)[n / 2 + k / 8 * 2], k) * at(of((lane % 4 * 2 + n % 2) * 4 + k % 8 / 2)[4 + k / 8], k);
  });
}
// wgmma reads shared memory through descriptors, with the swizzle of 128 bytes. Here it ends at once.
unsigned in_shared(const char* pointer) { return pointer - shared; }
float described(unsigned long long matrix, unsigned row, unsigned column) {
  unsigned byte = 16 * (matrix % 0x4000 + column / 64 * ((matrix >> 16) % 0x4000) + row / 8 * ((matrix >> 32) % 0x4000)) + row % 8 * 128 + column % 64 * 2;
  return float(*(NARROW*)(shared + (byte ^ byte / 128 % 8 * 16)));
}
template <class A, class B> void wgmma(float* c, unsigned columns, bool keep, A a, B b) {
  for (unsigned n = 0, lane = threadIdx.x % 32; n < columns / 2; n++) {
    c[n] = keep ? c[n] : 0;
    for (unsigned k = 0; k < 16; k++) c[n] += a(lane / 4 + n / 2 % 2 * 8, k) * b(k, n / 4 * 8 + lane % 4 * 2 + n % 2);
  }
}
void from_shared(float* c, unsigned columns, unsigned long long a, unsigned long long b, bool keep) {
  wgmma(c, columns, keep, [&](unsigned i, unsigned k) { return described(a, threadIdx.x / 32 % 4 * 16 + i, k); },
        [&](unsigned k, unsigned j) { return described(b, j, k); });
}
void from_registers(float* c, unsigned columns, const unsigned* a, unsigned long long b) {
  in_warp(a, [&](auto of, unsigned) {
    wgmma(c, columns, true, [&](unsigned i, unsigned k) { return float(bits<NARROW>((unsigned short)(of(i % 8 * 4 + k % 8 / 2)[i / 8 + k / 8 * 2] >> k % 2 * 16))); },
          [&](unsigned k, unsigned j) { return described(b, k, j); });
  });
}
#define start_scores(c, a, b, keep) from_shared(c, BLOCK_K, descriptor(a), descriptor(b), keep)
#define start_sums(c, a, b) from_registers(c, PADDED, a, descriptor(b))
#define meet_block __syncthreads
void show_copies() {}
void open_products() {}
void await_products() {}
void pin(float&) {}

std::function<void()> body;
[[gnu::noinline]] void resume(Thread& one) {
  if (std::exchange(one.is_started, true)) return hand_over(scheduler, one.place);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {one.stack, 0, sizeof one.stack};
  makecontext(&start, [] { body(), threads[threadIdx.x].is_done = true, _longjmp(scheduler, 1); }, 0);
  if (!_setjmp(scheduler)) setcontext(&start);
}
void launch(unsigned blocks, unsigned count, unsigned shared_bytes, std::function<void()> kernel) {
  body = kernel;
  threads.resize(count);
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    std::memset(shared, 0xFF, shared_bytes + 1024);
    for (Thread& one : threads) one.is_started = one.is_done = false, one.copies = {{}};
    // A warp runs as far ahead of the others as the block's barriers let it.
    for (bool is_left = true; std::exchange(is_left, false);)
      for (unsigned warp = 0; warp < count / 32; warp++)
        for (unsigned before = ~rounds[warp]; before != rounds[warp];) {
          before = rounds[warp];
          for (threadIdx.x = warp * 32; threadIdx.x < warp * 32 + 32; threadIdx.x++)
            if (!threads[threadIdx.x].is_done) is_left = true, resume(threads[threadIdx.x]);
        }
    if (std::count(shared + shared_bytes, shared + shared_bytes + 1024, '\xFF') < 1024) abort();
  }
}
