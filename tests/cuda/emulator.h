// Runs a CUDA kernel on the host. The threads of a block are coroutines, and each
// runs until its next barrier. Blocks run one after another.

#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

struct uint4 { unsigned x, y, z, w; };
static struct { unsigned x; } threadIdx, blockIdx, gridDim;

namespace emulator {
constexpr int MOST_THREADS = 256, STACK = 1 << 16;
static ucontext_t scheduler, contexts[MOST_THREADS];
static char stacks[MOST_THREADS][STACK];
static bool finished[MOST_THREADS];
static void (*body)();

static void start() {
  body();
  finished[threadIdx.x] = true;
}

// run returns whether all threads of each block met the same number of barriers. Odd
// blocks take their threads in reverse, so that a missing barrier shows either way.
static bool run(unsigned blocks, unsigned threads) {
  gridDim.x = blocks;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    for (unsigned k = 0; k < threads; k++) {
      getcontext(&contexts[k]);
      contexts[k].uc_stack = {stacks[k], 0, STACK};
      contexts[k].uc_link = &scheduler;
      makecontext(&contexts[k], start, 0);
      finished[k] = false;
    }
    for (unsigned done = 0; done < threads;) {
      for (unsigned k = 0; k < threads; k++) {
        threadIdx.x = blockIdx.x % 2 ? threads - 1 - k : k;
        swapcontext(&scheduler, &contexts[threadIdx.x]);
        done += finished[threadIdx.x];
      }
      if (done % threads != 0) return false;
    }
  }
  return true;
}
}  // namespace emulator

static void __syncthreads() { swapcontext(&emulator::contexts[threadIdx.x], &emulator::scheduler); }

// Shuffles alternate between two sets of slots, so that one barrier each is enough.
static double __shfl_xor_sync(unsigned, double value, int distance) {
  static double slots[2][emulator::MOST_THREADS];
  static unsigned char turns[emulator::MOST_THREADS];
  double* shared = slots[turns[threadIdx.x] ^= 1];
  shared[threadIdx.x] = value;
  __syncthreads();
  return shared[threadIdx.x ^ distance];
}

template <typename F> static F __ldg(const F* address) { return *address; }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

#define UNARY(name)                                        \
  static float name(float a) { return __builtin_##name##f(a); } \
  static double name(double a) { return __builtin_##name(a); }
namespace math {
UNARY(fabs) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(erfc)
static float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
static double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

static long double sin_half_turns(long double a) {
  const long double whole = __builtin_rintl(a);
  return __builtin_sinl(3.14159265358979323846264338327950288L * (a - whole)) * (__builtin_fmodl(whole, 2) ? -1 : 1);
}
template <typename F> static F sinpi(F a) { return sin_half_turns(a); }
template <typename F> static F cospi(F a) { return sin_half_turns(__builtin_fmodl(a, 2) + 0.5L); }
template <typename F> static void sincospi(F a, F* sine, F* cosine) { *sine = sinpi(a), *cosine = cospi(a); }
}  // namespace math
using namespace math;

// ENTRY follows a kernel's source.
#define ENTRY                                                                        \
  extern "C" int launch(unsigned blocks, unsigned threads, void** given) {          \
    static void** arguments;                                                         \
    arguments = given;                                                               \
    emulator::body = [] { mercer(*(Call*)arguments[0], *(Layout*)arguments[1]); };   \
    return emulator::run(blocks, threads);                                           \
  }
