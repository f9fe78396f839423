// The last launch of a call, of one block: it adds up the totals of the passes'
// blocks in a fixed order, and computes the outputs that vary with no point.

struct Layout { Index all_blocks; };

// This is generated.
INLINE void total_stage(const Call& call, const double* totals);

extern "C" __global__ void __launch_bounds__(THREADS)
mercer(const __grid_constant__ Call call, const __grid_constant__ Layout layout) {
  double totals[ROOM(TOTALS)] = {};
  for (Index block = threadIdx.x; block < layout.all_blocks; block += THREADS) {
#pragma unroll
    for (int k = 0; k < TOTALS; k++) totals[k] += block_totals(call)[k * layout.all_blocks + block];
  }
  sum_over_block(totals);
  if (threadIdx.x == 0) total_stage(call, totals);
}
