// One pass over the pairs of a call.
//
// Threads are laid along one axis, and each keeps POINTS of that axis's points in
// registers: its own points. It loops over the points of the other axis, which the
// block prepares in shared memory a CHUNK at a time. Sums for own points thus need
// no atomics. With LANES = 32 a warp shares its own points, and each of its threads
// takes every 32nd of the others.
//
// A tile is a block's worth of own points with a span of the others. Where there
// are several spans, each writes its own share of the sums, for the host to add up.

// Layout describes the shapes of a call, in elements. layout.go writes it.
struct Layout {
  Index owns, others, batches;
  Index groups, spans, span_length, tiles;
  // Where this pass's blocks come among those of all passes.
  Index first_block, all_blocks;
  // Batch dimensions come last first.
  Index batch[ROOM(RANK)];
  struct { Index own, other, column, batch[ROOM(RANK)]; } strides[ARRAYS];
  // The first point of each segment, where the arrays come in several pieces.
  Index starts[ROOM(SEGMENTS)];
};

// Point says where an own point is.
struct Point {
  // index counts within the batch, and number across all batches.
  Index batch, index, number;
  // A thread past the end reads the last point, and writes nothing.
  bool exists;
  const T* arrays[ARRAYS];
};

// The values that one stage hands to later ones.
struct Fixed { T v[ROOM(FIXED)]; };
struct Own { T v[ROOM(OWN)]; };
union Other { T v[ROOM(OTHER)]; uint4 parts[ROOM(OTHER * sizeof(T) / 16)]; };  // Read 16 bytes at a time.
struct Pair { T v[ROOM(PAIR)], noise[ROOM(NOISES)]; };

// The stages, which are generated. Loads are stages of their own, so that several
// can be in flight before the first is used.
#define CONTEXT const Call& call, const Layout& layout, const Fixed& fixed, const Point& point
INLINE void fixed_stage(const Call& call, Fixed& fixed);
INLINE void own_loads(CONTEXT, Own& own);
INLINE void own_stage(CONTEXT, Own& own);
INLINE void other_stage(CONTEXT, Index j, Other& other);
INLINE void pair_loads(CONTEXT, Index j, Pair& pair);
INLINE void pair_draws(CONTEXT, Index group, Draws* draws);
INLINE void pair_stage(CONTEXT, Index j, const Own& own, const Other& other, const Pair& pair, T* sums, T* totals);
INLINE void sum_stage(CONTEXT, Index span, const Own& own, const T* sums, double* totals);

INLINE T load(const Layout& layout, const Point& point, int k, Index j, int column) {
  return __ldg(point.arrays[k] + j * layout.strides[k].other + column * layout.strides[k].column);
}

INLINE T load_pair(const Layout& layout, const Point& point, int k, Index j) {
#ifdef __CUDA_ARCH__
  // Prefetching beyond the end of an array is harmless.
  constexpr int AHEAD = 24;
  if (PREFETCHES) asm volatile("prefetch.global.L2 [%0];" ::"l"(point.arrays[k] + (j + AHEAD) * layout.strides[k].other));
#endif
  return load(layout, point, k, j, 0);
}

// Outputs are contiguous.
INLINE Index point_offset(const Layout& layout, const Point& point, Index span) {
  return span * layout.batches * layout.owns + point.number;
}

INLINE void store_pair(T* out, const Layout& layout, const Point& point, Index j, T value) {
  if (!point.exists || (MIRRORS && j > point.index)) return;
  if (OWN_ROWS || MIRRORS) out[point.number * layout.others + j] = value;
  if (!OWN_ROWS || MIRRORS) out[(point.batch * layout.others + j) * layout.owns + point.index] = value;
}

template <typename F> INLINE F join(F a, F b) { return GREATEST ? maximum(a, b) : a + b; }
INLINE T nothing() { return GREATEST ? -T(infinity()) : T(0); }

// locate finds an own point. Without values in shared memory, which belong to one
// batch, a tile runs on from one batch into the next.
INLINE Point locate(const Call& call, const Layout& layout, Index batch, Index index) {
  constexpr bool RUNS_ON = OTHER == 0 && RANK > 0;
  const Index count = RUNS_ON ? layout.batches * layout.owns : layout.owns;
  Point point;
  point.exists = index < count;
  point.number = batch * layout.owns + index;
  Index read = point.exists ? index : count - 1;
  if (RUNS_ON) {
    batch = read / layout.owns;
    index = read -= batch * layout.owns;
  }
  point.batch = batch;
  point.index = index;

  int segment = 0;
  if (SEGMENTS > 0) {
#pragma unroll
    for (int step = SEGMENTS / 2; step > 0; step /= 2) {
      if (layout.starts[segment + step] <= read) segment += step;
    }
    read -= layout.starts[segment];
  }
#pragma unroll
  for (int k = 0; k < ARRAYS; k++) point.arrays[k] = array(call, segment * ARRAYS + k) + read * layout.strides[k].own;
#pragma unroll
  for (int d = 0; d < RANK; d++) {
    const Index rest = d + 1 < RANK ? batch / layout.batch[d] : 0;
#pragma unroll
    for (int k = 0; k < ARRAYS; k++) point.arrays[k] += (batch - rest * layout.batch[d]) * layout.strides[k].batch[d];
    batch = rest;
  }
  return point;
}

// Thread is what a thread keeps in registers.
struct Thread {
  Fixed fixed;
  Point points[POINTS];
  Own own[POINTS];
  // A chunk is summed in the arrays' precision, and the chunks in double precision.
  T chunk_sums[POINTS][ROOM(SUMS)], chunk_totals[ROOM(TOTALS)];
  double sums[POINTS][ROOM(SUMS)], totals[ROOM(TOTALS)];
};

// visit runs the pairs of a thread's own points with N others, from j on.
template <int N> INLINE void visit(const Call& call, const Layout& layout, Thread& t, Index j, const Other* others) {
  Pair pairs[N][POINTS];
#pragma unroll
  for (int p = 0; p < POINTS; p++) {
#pragma unroll
    for (int u = 0; u < N; u++) pair_loads(call, layout, t.fixed, t.points[p], j + u * LANES, pairs[u][p]);
    if constexpr (NOISES > 0) {
      static_assert(LANES == 1 && (N == 1 || N == 4), "a thread uses a whole group of draws, or one");
      Draws draws[ROOM(NOISES)];
      pair_draws(call, layout, t.fixed, t.points[p], j >> 2, draws);
#pragma unroll
      for (int k = 0; k < NOISES * 4; k++) {
        if (N == 4 || k % 4 == (j & 3)) pairs[k % N][p].noise[k / 4] = draws[k / 4].v[k % 4];
      }
    }
  }
#pragma unroll
  for (int u = 0; u < N; u++) {
    Other other;
#pragma unroll
    for (int k = 0; k < int(OTHER * sizeof(T) / 16); k++) other.parts[k] = others[u * LANES].parts[k];
#pragma unroll
    for (int p = 0; p < POINTS; p++) {
      pair_stage(call, layout, t.fixed, t.points[p], j + u * LANES, t.own[p], other, pairs[u][p], t.chunk_sums[p], t.chunk_totals);
    }
  }
}

// sweep runs the pairs of a thread's own points with the others from begin to end.
INLINE void sweep(const Call& call, const Layout& layout, Thread& t, Index begin, Index end) {
  __shared__ Other staged[OTHER > 0 ? CHUNK : 1];
  for (Index first = begin; first < end; first += CHUNK) {
    const int count = end - first < CHUNK ? int(end - first) : CHUNK;
    if (OTHER > 0) {
      __syncthreads();
#pragma unroll 1
      for (int k = threadIdx.x; k < count; k += THREADS) other_stage(call, layout, t.fixed, t.points[0], first + k, staged[k]);
      __syncthreads();
    }
#pragma unroll
    for (int k = 0; k < POINTS * SUMS; k++) t.chunk_sums[k % POINTS][k / POINTS] = nothing();
#pragma unroll
    for (int k = 0; k < TOTALS; k++) t.chunk_totals[k] = 0;

    int k = threadIdx.x % LANES;
#pragma unroll 1
    for (; k + (UNROLL - 1) * LANES < count; k += UNROLL * LANES) {
      visit<UNROLL>(call, layout, t, first + k, &staged[OTHER > 0 ? k : 0]);
    }
#pragma unroll 1
    for (; UNROLL > 1 && k < count; k += LANES) visit<1>(call, layout, t, first + k, &staged[OTHER > 0 ? k : 0]);

#pragma unroll
    for (int k = 0; k < POINTS * SUMS; k++) {
      double& sum = t.sums[k % POINTS][k / POINTS];
      sum = join(sum, double(t.chunk_sums[k % POINTS][k / POINTS]));
    }
#pragma unroll
    for (int k = 0; k < TOTALS; k++) t.totals[k] += t.chunk_totals[k];
  }
}

INLINE void run_tile(const Call& call, const Layout& layout, Thread& t, Index tile) {
  constexpr int ACROSS = THREADS / LANES;
  constexpr bool BATCHED = OTHER > 0 && RANK > 0;
  const Index rest = LOOPS ? tile / layout.groups : 0, first = (tile - rest * layout.groups) * ACROSS * POINTS;
  const Index batch = BATCHED ? rest / layout.spans : 0, span = rest - batch * layout.spans;
#pragma unroll
  for (int p = 0; p < POINTS; p++) {
    t.points[p] = locate(call, layout, batch, first + p * ACROSS + threadIdx.x / LANES);
    own_loads(call, layout, t.fixed, t.points[p], t.own[p]);
  }
#pragma unroll
  for (int p = 0; p < POINTS; p++) {
    own_stage(call, layout, t.fixed, t.points[p], t.own[p]);
#pragma unroll
    for (int k = 0; k < SUMS; k++) t.sums[p][k] = nothing();
  }
  if constexpr (LOOPS) {
    Index end = minimum((span + 1) * layout.span_length, layout.others);
    if (MIRRORS) end = minimum(end, first + ACROSS * POINTS);
    sweep(call, layout, t, span * layout.span_length, end);
  }
#pragma unroll
  for (int p = 0; p < POINTS; p++) {
    T sums[ROOM(SUMS)];
#pragma unroll
    for (int k = 0; k < SUMS; k++) {
      double sum = t.sums[p][k];
      for (int distance = LANES / 2; distance > 0; distance /= 2) sum = join(sum, __shfl_xor_sync(~0u, sum, distance));
      sums[k] = T(sum);
    }
    if (t.points[p].exists && threadIdx.x % LANES == 0) {
      sum_stage(call, layout, t.fixed, t.points[p], span, t.own[p], sums, t.totals);
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
mercer(const __grid_constant__ Call call, const __grid_constant__ Layout layout) {
  Thread t;
  fixed_stage(call, t.fixed);
#pragma unroll
  for (int k = 0; k < TOTALS; k++) t.totals[k] = 0;
  for (Index tile = blockIdx.x; tile < layout.tiles; tile += gridDim.x) run_tile(call, layout, t, tile);
  if constexpr (TOTALS > 0) {
    sum_over_block(t.totals);
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int k = 0; k < TOTALS; k++) block_totals(call)[k * layout.all_blocks + layout.first_block + blockIdx.x] = t.totals[k];
  }
}
