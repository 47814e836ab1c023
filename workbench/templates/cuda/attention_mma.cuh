//% set kind, pair = ("f16", "half2") if op.dtype == "float16" else ("bf16", "nv_bfloat162")
// Shared memory holds the queries, and then for each stage its keys and its values.
constexpr unsigned STAGES = ${ config.stages }, PADDED = (DEPTH + 15) / 16 * 16, PITCH = 2 * PADDED + ${ config.padding };
constexpr unsigned STRIPS = WARP_Q / 16;  // The instruction takes 16 queries.

DEVICE unsigned in_shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }
DEVICE void copy(char* to, const Element* from, unsigned bytes) {  // The rest of 16 bytes become zeros.
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" :: "r"(in_shared(to)), "l"(from), "r"(bytes) : "memory");
}
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int LEFT> DEVICE void await_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(LEFT) : "memory"); }
// Four 8 × 8 matrices. Each lane names one row, and gets two elements of each matrix.
DEVICE void load_matrices(unsigned* to, const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(in_shared(row)) : "memory");
}
DEVICE void load_transposed(unsigned* to, const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(in_shared(row)) : "memory");
}
DEVICE void mma(float* c, const unsigned* a, const unsigned* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.${ kind }.${ kind }.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
DEVICE unsigned paired(float low, float high) {
  ${ pair } both = __floats2${ pair.removeprefix("nv_") }_rn(low, high);
  return *(unsigned*)&both;
}

template <unsigned COUNT, class Line> DEVICE void fetch(char* tile, const Element* tensor, Line line) {
  constexpr unsigned RUNS = PADDED / 8;
  #pragma unroll
  for (unsigned i = 0; i < COUNT * RUNS; i += THREADS) {
    unsigned row = (i + threadIdx.x) / RUNS, run = (i + threadIdx.x) % RUNS;
    if (i + THREADS <= COUNT * RUNS || row < COUNT)
      copy(tile + row * PITCH + run * 16, tensor + line(row) * DEPTH + min(run * 8, DEPTH - 8), run * 8 < DEPTH ? 16 : 0);
  }
}

// Of each 16 × 8 piece, a lane has two neighbouring columns of the rows lane / 4 and lane / 4 + 8.
struct RowOfScores {
  float (*pieces)[4];
  unsigned place, first_key;

  template <class Visit> DEVICE void each(Visit visit) {
    #pragma unroll
    for (unsigned n = 0; n < BLOCK_K / 4; n++) visit(pieces[n / 2][place + n % 2], first_key + n / 2 * 8 + n % 2);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL {
  const Place place = place_of_block();
  const unsigned lane = threadIdx.x % 32, first_row = threadIdx.x / 32 * WARP_Q;
  auto stage_of = [](unsigned step) { return shared + (BLOCK_Q + step % STAGES * 2 * BLOCK_K) * PITCH; };
  auto advance = [&](unsigned step) {
    auto key_line = [&](unsigned row) { return place.head * KEYS + (KEYS % BLOCK_K ? min(step * BLOCK_K + row, KEYS - 1) : step * BLOCK_K + row); };
    if (step < place.last) {
      fetch<BLOCK_K>(stage_of(step), key, key_line);
      fetch<BLOCK_K>(stage_of(step) + BLOCK_K * PITCH, value, key_line);
    }
    commit_copies();
  };
  fetch<BLOCK_Q>(shared, query, [&](unsigned row) { return place.line(row); });
  #pragma unroll
  for (unsigned ahead = 0; ahead < STAGES - 1; ahead++) advance(place.first + ahead);

  float tops[2 * STRIPS], totals[2 * STRIPS] = {}, sums[STRIPS][PADDED / 8][4] = {};
  #pragma unroll
  for (unsigned r = 0; r < 2 * STRIPS; r++) tops[r] = LEAST;

  #pragma unroll 1
  for (unsigned step = place.first; step < place.last; step++) {
    await_copies<STAGES - 2>();
    __syncthreads();  // This step's tiles have landed, and the last step's have been read.
    advance(step + STAGES - 1);
    const char *keys = stage_of(step), *values = keys + BLOCK_K * PITCH;

    float scores[STRIPS][BLOCK_K / 8][4] = {};
    #pragma unroll
    for (unsigned byte = 0; byte < 2 * PADDED; byte += 32) {
      unsigned a[STRIPS][4], b[4];
      #pragma unroll
      for (unsigned i = 0; i < STRIPS; i++) load_matrices(a[i], shared + (first_row + i * 16 + lane % 16) * PITCH + byte + lane / 16 * 16);
      #pragma unroll
      for (unsigned j = 0; j < BLOCK_K / 8; j += 2) {
        load_matrices(b, keys + (j * 8 + lane / 16 * 8 + lane % 8) * PITCH + byte + lane / 8 % 2 * 16);
        #pragma unroll
        for (unsigned i = 0; i < STRIPS; i++) mma(scores[i][j], a[i], b), mma(scores[i][j + 1], a[i], b + 2);
      }
    }

    #pragma unroll
    for (unsigned r = 0; r < 2 * STRIPS; r++) {
      RowOfScores own = {scores[r / 2], r % 2 * 2, step * BLOCK_K + lane % 4 * 2};
      unsigned row = first_row + r * 8 + lane / 4;
//% if op.mask != "none"
      own.each([&](float& score, unsigned at) { score = masked(score, mask, place.line(row), at); });
//% endif
//% if op.causal or op.key[2] % config.block_k
      if ((step + 1) * BLOCK_K > place.keys_seen(0))  // Only the last steps reach an edge.
        own.each([&](float& score, unsigned at) { score = at < place.keys_seen(row) ? score : hidden(); });
//% endif
      float top = tops[r];
      own.each([&](float score, unsigned) { top = fmaxf(top, score); });
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 1));
      top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
      float fading = weight(tops[r], top);
      tops[r] = top;
      totals[r] *= fading;
      own.each([&](float& score, unsigned) { totals[r] += score = weight(score, top); });
      #pragma unroll
      for (unsigned n = 0; n < PADDED / 4; n++) sums[r / 2][n / 2][r % 2 * 2 + n % 2] *= fading;
    }

    // Two pieces of the weights lie in the lanes just as the next product wants its first factor.
    #pragma unroll
    for (unsigned j = 0; j < BLOCK_K / 8; j += 2) {
      unsigned a[STRIPS][4], b[4];
      #pragma unroll
      for (unsigned n = 0; n < 4 * STRIPS; n++) {
        const float* two = scores[n / 4][j + n % 4 / 2] + n % 2 * 2;
        a[n / 4][n % 4] = paired(two[0], two[1]);
      }
      #pragma unroll
      for (unsigned c = 0; c < PADDED / 8; c += 2) {
        load_transposed(b, values + (j * 8 + lane % 16) * PITCH + c * 16 + lane / 16 * 16);
        #pragma unroll
        for (unsigned i = 0; i < STRIPS; i++) mma(sums[i][c], a[i], b), mma(sums[i][c + 1], a[i], b + 2);
      }
    }
  }
  await_copies<0>();  // A block with no steps has still asked for its queries.

  #pragma unroll
  for (unsigned r = 0; r < 2 * STRIPS; r++) {
    totals[r] += __shfl_xor_sync(~0u, totals[r], 1);
    totals[r] += __shfl_xor_sync(~0u, totals[r], 2);
    unsigned row = first_row + r * 8 + lane / 4, line = place.line(row);
    if (place.top + row >= ROWS) continue;
//% if config.split > 1
    Part& part = ((Part*)parts)[line * SPLIT + blockIdx.x % SPLIT];
    if (lane % 4 == 0) part.top = tops[r], part.total = totals[r];
//% else
    float scale = totals[r] == 0 ? 0 : 1 / totals[r];
//% endif
    #pragma unroll
    for (unsigned c = 0; c < DEPTH / 8; c++) {
      const float* two = sums[r / 2][c] + r % 2 * 2;
      unsigned column = c * 8 + lane % 4 * 2;
//% if config.split > 1
      part.sums[column] = two[0], part.sums[column + 1] = two[1];
//% else
      *(unsigned*)(output + line * DEPTH + column) = paired(two[0] * scale, two[1] * scale);
//% endif
    }
  }
}
