// Arithmetic on AVX-512's vectors of 16 floats.
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

typedef __m512 Vector;
enum { LANES = 16 };

#define load _mm512_loadu_ps
#define store _mm512_storeu_ps
#define splat _mm512_set1_ps
#define multiply_add _mm512_fmadd_ps
#define sum_of_lanes _mm512_reduce_add_ps
#define largest_lane _mm512_reduce_max_ps
// Each gives its second operand if either is NaN.
#define larger _mm512_max_ps
#define smaller _mm512_min_ps

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// The count may be more than there are.
INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1u << least(count, LANES)) - 1); }

INLINE Vector load_first(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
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

// For a finite x, or NaN. The polynomial is a minimax fit from -1/2 to 1/2, good to 8e-8.
INLINE void two_to_the(Vector x[GROUP]) {
  static const float fit[] = {1.32764546e-3f, 9.67554037e-3f, 5.55071331e-2f,
                              0.240221197f,   0.693146967f,   1.00000007f};
  Vector whole[GROUP];
  EACH (i) whole[i] = _mm512_roundscale_ps(x[i], _MM_FROUND_TO_NEAREST_INT);
  EACH (i) x[i] -= whole[i];
  polynomial(x, fit, 6);
  EACH (i) x[i] = _mm512_scalef_ps(x[i], whole[i]);
}

// The erf form. The polynomial is a minimax fit to log2 of the normal distribution's tail, with
// which the result is good to 7e-8 before rounding. The tail is 1e-9 at 6.
INLINE void gelu(Vector x[GROUP]) {
  static const float fit[] = {6.11659522e-6f,  -3.24558184e-5f, -4.94781933e-4f, 7.50838916e-3f,
                              -5.27847638e-2f, -0.459120275f,   -1.15111497f,    -0.999999822f};
  Vector distances[GROUP], tails[GROUP];
  EACH (i) tails[i] = distances[i] = smaller(splat(6), _mm512_abs_ps(x[i]));
  polynomial(tails, fit, 8);
  two_to_the(tails);
  // Not the larger of x and 0, as minus infinity must give NaN.
  EACH (i) x[i] = multiply_add(-distances[i], tails[i], x[i] - smaller(splat(0), x[i]));
}
