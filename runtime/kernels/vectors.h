// What differs between AVX-512 and AVX2. The library is compiled once for each.
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

// A tile's sums, and one row of its second operand, fill the registers.
#ifdef __AVX512F__
typedef __m512 Vector;
#define PACKED(operation) _mm512_##operation##_ps
enum { LANES = 16, TILE_ROWS = 6, TILE_VECTORS = 4 };
#else
typedef __m256 Vector;
#define PACKED(operation) _mm256_##operation##_ps
enum { LANES = 8, TILE_ROWS = 6, TILE_VECTORS = 2 };
#endif
enum { TILE_COLUMNS = TILE_VECTORS * LANES };

typedef int32_t Mask __attribute__((vector_size(sizeof(Vector))));
typedef uint32_t Bits __attribute__((vector_size(sizeof(Vector))));

#define load PACKED(loadu)
#define store PACKED(storeu)
#define splat PACKED(set1)
#define multiply_add PACKED(fmadd)
// Each gives its second operand if either is NaN.
#define larger PACKED(max)
#define smaller PACKED(min)

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// These touch only the first `count` lanes, which may be more than there are.
#ifdef __AVX512F__
INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1u << least(count, LANES)) - 1); }
INLINE Vector load_first(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
INLINE Vector keep_first(Vector x, int64_t count, Vector rest) {
  return _mm512_mask_blend_ps(first_lanes(count), rest, x);
}
#else
INLINE __m256i first_lanes(int64_t count) {
  return (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)least(count, LANES));
}
INLINE Vector load_first(const float* from, int64_t count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}
INLINE Vector keep_first(Vector x, int64_t count, Vector rest) {
  return _mm256_blendv_ps(rest, x, (Vector)first_lanes(count));
}
#endif

// The lanes of `x`, as four.
#ifdef __AVX512F__
#define FOLDED(operation, x)                                                            \
  _mm_##operation##_ps(                                                                 \
      _mm_##operation##_ps(_mm512_extractf32x4_ps(x, 0), _mm512_extractf32x4_ps(x, 1)), \
      _mm_##operation##_ps(_mm512_extractf32x4_ps(x, 2), _mm512_extractf32x4_ps(x, 3)))
#else
#define FOLDED(operation, x) \
  _mm_##operation##_ps(_mm256_extractf128_ps(x, 0), _mm256_extractf128_ps(x, 1))
#endif

INLINE float sum_of_lanes(Vector x) {
  __m128 four = FOLDED(add, x), two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return two[0] + two[1];
}

INLINE float largest_lane(Vector x) {
  __m128 four = FOLDED(max, x), two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

// The functions below work on several vectors in step. Each is a long chain of operations, and the
// processor would spend most of its time waiting if it had only one.
enum { GROUP = 6 };
#define EACH(member) UNROLLED for (int member = 0; member < GROUP; member++)

// The coefficients start with the highest power's.
INLINE void polynomial(Vector x[GROUP], const float* coefficients, int count) {
  Vector sums[GROUP];
  EACH (i) sums[i] = splat(coefficients[0]);
  UNROLLED for (int at = 1; at < count; at++) {
    EACH (i) sums[i] = multiply_add(sums[i], x[i], splat(coefficients[at]));
  }
  EACH (i) x[i] = sums[i];
}

// For x from -126 to 0, or NaN. The polynomial is a minimax fit from -1/2 to 1/2, good to 8e-8.
INLINE void two_to_the(Vector x[GROUP]) {
  static const float fit[] = {1.32764546e-3f, 9.67554037e-3f, 5.55071331e-2f,
                              0.240221197f,   0.693146967f,   1.00000007f};
  // Adding this rounds x to a whole number, and leaves that, as an exponent, in the lowest bits.
  const float rounder = 0x1.8p23f + 127;
  Vector rounded[GROUP];
  EACH (i) rounded[i] = x[i] + rounder;
  EACH (i) x[i] -= rounded[i] - rounder;
  polynomial(x, fit, 6);
  EACH (i) x[i] *= (Vector)((Bits)rounded[i] << 23);
}

// The erf form. The polynomial is a minimax fit to log2 of the normal distribution's tail, with
// which the result is good to 7e-8 before rounding. The tail is 1e-9 at 6.
INLINE void gelu(Vector x[GROUP]) {
  static const float fit[] = {6.11659522e-6f,  -3.24558184e-5f, -4.94781933e-4f, 7.50838916e-3f,
                              -5.27847638e-2f, -0.459120275f,   -1.15111497f,    -0.999999822f};
  Vector distances[GROUP], tails[GROUP];
  EACH (i) tails[i] = distances[i] = smaller(splat(6), (Vector)((Bits)x[i] & 0x7fffffff));
  polynomial(tails, fit, 8);
  two_to_the(tails);
  EACH (i) x[i] = multiply_add(-distances[i], tails[i], larger(splat(0), x[i]));
}
