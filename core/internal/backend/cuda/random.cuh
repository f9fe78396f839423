// Counter-based noise. A draw depends only on the key, the stream and its place
// in the call, so a gradient program sees the draws of its value.

// philox encrypts x by Philox-4×32-10 (Salmon, Moraes, Dror and Shaw 2011).
INLINE void philox(unsigned (&x)[4], unsigned key0, unsigned key1) {
#pragma unroll
  for (int round = 0; round < 10; round++, key0 += 0x9E3779B9u, key1 += 0xBB67AE85u) {
    const unsigned long long a = 0xD2511F53ull * x[0], b = 0xCD9E8D57ull * x[2];
    x[0] = unsigned(b >> 32) ^ x[1] ^ key0;
    x[2] = unsigned(a >> 32) ^ x[3] ^ key1;
    x[1] = unsigned(b);
    x[3] = unsigned(a);
  }
}

// Draws are made four at a time: those of one point with four neighbouring columns.
struct Draws { T v[4]; };

// uniform returns odd multiples of 2⁻²⁴ or 2⁻⁵³, which lie strictly inside (0, 1).
// The two words of the key have 24 bits each.
INLINE Draws uniform(T key0, T key1, unsigned stream, Index point, Index group) {
  constexpr int WORDS = sizeof(T) / 4;
  Draws draws;
#pragma unroll
  for (int half = 0; half < WORDS; half++) {
    const Index counter = group * WORDS + half;
    unsigned x[4] = {unsigned(point), unsigned(point >> 32), unsigned(counter), unsigned(counter >> 32)};
    philox(x, unsigned(key0) ^ stream << 24, unsigned(key1));
#pragma unroll
    for (int k = 0; k < 4 / WORDS; k++) {
      if constexpr (WORDS == 1) {
        draws.v[k] = T(x[k] >> 8 | 1) * T(0x1p-24);
      } else {
        draws.v[2 * half + k] = T(((unsigned long long)x[2 * k] << 32 | x[2 * k + 1]) >> 11 | 1) * T(0x1p-53);
      }
    }
  }
  return draws;
}

// normal applies Box and Muller's transform to uniform draws.
INLINE Draws normal(T key0, T key1, unsigned stream, Index point, Index group) {
  Draws draws = uniform(key0, key1, stream, point, group);
#pragma unroll
  for (int k = 0; k < 4; k += 2) {
    const T radius = sqrt(T(-2) * log(draws.v[k]));
    T sine, cosine;
    sincospi(T(2) * draws.v[k + 1], &sine, &cosine);
    draws.v[k] = radius * cosine;
    draws.v[k + 1] = radius * sine;
  }
  return draws;
}
