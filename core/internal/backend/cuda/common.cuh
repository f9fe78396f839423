// What all kernels share. The generated constants come before this file. It
// includes no header, so that NVRTC needs no toolkit.

#define INLINE __device__ __forceinline__

typedef long long Index;

// C++ has no empty arrays.
#define ROOM(n) ((n) > 0 ? (n) : 1)

// Call is what changes from one call to the next.
struct Call {
  // The outputs, the blocks' totals, the tensor parameters, and each segment's arrays.
  void* pointers[OUTPUTS + 1 + TENSORS + ROOM(SEGMENTS) * ARRAYS];
  // The results of the program's host part.
  double numbers[ROOM(NUMBERS)];
};

INLINE T* output(const Call& call, int k) { return (T*)call.pointers[k]; }
INLINE double* block_totals(const Call& call) { return (double*)call.pointers[OUTPUTS]; }
INLINE const T* tensor(const Call& call, int k) { return (const T*)call.pointers[OUTPUTS + 1 + k]; }
INLINE const T* array(const Call& call, int k) { return tensor(call, TENSORS + k); }

INLINE double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
INLINE double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }

// These three propagate NaN.
template <typename F> INLINE F minimum(F a, F b) { return b < a || b != b ? b : a; }
template <typename F> INLINE F maximum(F a, F b) { return a < b || b != b ? b : a; }
template <typename F> INLINE F sign(F a) { return a > 0 ? F(1) : a < 0 ? F(-1) : a; }

// bounded_sqrt returns the lesser of √a and bound. It takes the same Newton step as
// sqrtf. The bound spares it sqrtf's branch, which keeps pairs from overlapping.
// An a below 10⁻³⁴ has an absolute error of up to 10⁻¹⁹.
INLINE float bounded_sqrt(float a, float bound) {
  a = minimum(a, bound * bound);
  float inverse = a + 0x1p-126f;
#ifdef __CUDA_ARCH__
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(inverse));
#else
  inverse = 1 / sqrt(inverse);
#endif
  const float root = a * inverse;
  return fma(fma(-root, root, a), 0.5f * inverse, root);
}

// exp4 returns 4^a. The hardware's 2^a is accurate to 2 ulp but has no subnormal
// results. Its square has them, in fewer instructions than exp2f takes.
INLINE float exp4(float a) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
#else
  a = exp2(a);
#endif
  return a * a;
}

[[maybe_unused]] constexpr int WARP = 32;

// sum_over_block adds up each of the threads' values in a fixed order, and leaves
// the results in thread 0.
template <int N> INLINE void sum_over_block(double (&values)[N]) {
  __shared__ double by_warp[N][THREADS / WARP];
#pragma unroll
  for (int k = 0; k < N; k++) {
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
      values[k] += __shfl_xor_sync(~0u, values[k], distance);
    }
    if (threadIdx.x % WARP == 0) by_warp[k][threadIdx.x / WARP] = values[k];
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll
  for (int k = 0; k < N; k++) {
    for (int warp = 1; warp < THREADS / WARP; warp++) values[k] += by_warp[k][warp];
  }
}
