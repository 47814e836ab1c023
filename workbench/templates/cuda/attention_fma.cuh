// Tiles hold floats. For the scores each lane has its own keys, and for the sums its own columns.
constexpr unsigned PADDED = (DEPTH + 3) / 4 * 4, PITCH = PADDED + ${ config.padding };
constexpr unsigned OWN_KEYS = BLOCK_K / 32, OWN_COLUMNS = (DEPTH + 31) / 32;

template <unsigned COUNT, class Line> DEVICE void fetch(float* tile, const Element* tensor, Line line) {
  #pragma unroll 8
  for (unsigned at = threadIdx.x; at < COUNT * PADDED; at += THREADS) {
    unsigned row = at / PADDED, column = at % PADDED;
    tile[row * PITCH + column] = column < DEPTH ? float(tensor[line(row) * DEPTH + column]) : 0.0f;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL {
  float *queries = (float*)shared, *keys = queries + BLOCK_Q * PITCH, *values = keys + BLOCK_K * PITCH;
  const Place place = place_of_block();
  const unsigned lane = threadIdx.x % 32, first_row = threadIdx.x / 32 * WARP_Q;
  fetch<BLOCK_Q>(queries, query, [&](unsigned row) { return place.line(row); });

  float tops[WARP_Q], totals[WARP_Q] = {}, sums[WARP_Q][OWN_COLUMNS] = {};
  #pragma unroll
  for (unsigned i = 0; i < WARP_Q; i++) tops[i] = LEAST;

  for (unsigned step = place.first; step < place.last; step++) {
    auto key_line = [&](unsigned row) { return place.head * KEYS + min(step * BLOCK_K + row, KEYS - 1); };
    __syncthreads();  // The last step's tiles have been read.
    fetch<BLOCK_K>(keys, key, key_line);
    fetch<BLOCK_K>(values, value, key_line);
    __syncthreads();

    float scores[WARP_Q][OWN_KEYS] = {};
    #pragma unroll 4
    for (unsigned d = 0; d < PADDED; d += 4)
      #pragma unroll
      for (unsigned j = 0; j < OWN_KEYS; j++) {
        float4 k = *(const float4*)(keys + (j * 32 + lane) * PITCH + d);
        #pragma unroll
        for (unsigned i = 0; i < WARP_Q; i++) {
          float4 q = *(const float4*)(queries + (first_row + i) * PITCH + d);
          scores[i][j] = scores[i][j] + q.x * k.x + q.y * k.y + q.z * k.z + q.w * k.w;
        }
      }

    #pragma unroll
    for (unsigned i = 0; i < WARP_Q; i++) {
      float top = tops[i];
      #pragma unroll
      for (unsigned j = 0; j < OWN_KEYS; j++) {
        unsigned at = step * BLOCK_K + j * 32 + lane;
//% if op.mask != "none"
        scores[i][j] = masked(scores[i][j], mask, place.line(first_row + i), at);
//% endif
        if (at >= place.keys_seen(first_row + i)) scores[i][j] = hidden();
        top = fmaxf(top, scores[i][j]);
      }
      #pragma unroll
      for (int apart = 16; apart; apart /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, apart));
      float fading = weight(tops[i], top);
      tops[i] = top;
      totals[i] *= fading;
      #pragma unroll
      for (unsigned c = 0; c < OWN_COLUMNS; c++) sums[i][c] *= fading;
      #pragma unroll
      for (unsigned j = 0; j < OWN_KEYS; j++) totals[i] += scores[i][j] = weight(scores[i][j], top);
    }

    #pragma unroll
    for (unsigned j = 0; j < OWN_KEYS; j++)
      #pragma unroll 4
      for (unsigned owner = 0; owner < 32; owner++)
        #pragma unroll
        for (unsigned i = 0; i < WARP_Q; i++) {
          float share = __shfl_sync(~0u, scores[i][j], owner);
          #pragma unroll
          for (unsigned c = 0; c < OWN_COLUMNS; c++)
            sums[i][c] += share * values[(j * 32 + owner) * PITCH + min(c * 32 + lane, DEPTH - 1)];
        }
  }

  #pragma unroll
  for (unsigned i = 0; i < WARP_Q; i++) {
    #pragma unroll
    for (int apart = 16; apart; apart /= 2) totals[i] += __shfl_xor_sync(~0u, totals[i], apart);
    if (place.top + first_row + i >= ROWS) continue;
    unsigned line = place.line(first_row + i);
//% if config.split > 1
    Part& part = ((Part*)parts)[line * SPLIT + blockIdx.x % SPLIT];
    if (lane == 0) part.top = tops[i], part.total = totals[i];
//% else
    float scale = totals[i] == 0 ? 0 : 1 / totals[i];
//% endif
    #pragma unroll
    for (unsigned c = 0; c < OWN_COLUMNS; c++)
      if (c * 32 + lane < DEPTH) ${ "part.sums[c * 32 + lane] = sums[i][c]" if config.split > 1 else "output[line * DEPTH + c * 32 + lane] = Element(sums[i][c] * scale)" };
  }
}
