// Normalises x + residual along the last axis, whose size is a multiple of LANES. The inputs are x,
// the residual, the scale, the bias and epsilon.

#include "vectors.h"
#include "views.h"

enum { BLOCK_ROWS = 16, LAST = RANK - 1 };

typedef struct {
  View x, residual;
  const float *scale, *bias;
  float *y, epsilon;
  int64_t rows, shape[RANK];
} LayerNorm;

static void layer_norm_task(void* work, size_t index) {
  const LayerNorm all = *(LayerNorm*)work;
  const int64_t start = (int64_t)index * BLOCK_ROWS, size = all.shape[LAST];
  for (int64_t row = start; row < least(all.rows, start + BLOCK_ROWS); row++) {
    const int64_t outer = row / all.shape[2], third = row % all.shape[2];
    const int64_t first = outer / all.shape[1], second = outer % all.shape[1];
    const float* x = line_of(&all.x, first, second, third);
    const float* residual = line_of(&all.residual, first, second, third);
    float* y = all.y + row * size;

    Vector sums = splat(0), squares = splat(0);
    for (int64_t at = 0; at < size; at += LANES) {
      Vector value = load(x + at) + load(residual + at);
      store(y + at, value);
      sums += value;
    }
    const float mean = sum_of_lanes(sums) / (float)size;
    for (int64_t at = 0; at < size; at += LANES) {
      Vector centred = load(y + at) - mean;
      squares += centred * centred;
    }
    const float factor = 1 / __builtin_sqrtf(sum_of_lanes(squares) / (float)size + all.epsilon);
    for (int64_t at = 0; at < size; at += LANES) {
      Vector normal = (load(y + at) - mean) * factor;
      store(y + at, multiply_add(normal, load(all.scale + at), load(all.bias + at)));
    }
  }
}

void layer_norm(Call* call, const Tensor* inputs) {
  LayerNorm work = {
      .x = view_of(&inputs[0]),
      .residual = view_of(&inputs[1]),
      .scale = inputs[2].values,
      .bias = inputs[3].values,
  };
  const size_t rank = inputs[0].rank > inputs[1].rank ? inputs[0].rank : inputs[1].rank;
  const int64_t size = work.x.shape[LAST];
  bool fits = rank <= RANK && size % LANES == 0 && work.residual.shape[LAST] == size &&
              is_vector(&inputs[2], size) && is_vector(&inputs[3], size) && is_scalar(&inputs[4]);
  for (int axis = 0; axis < RANK; axis++) {
    work.shape[axis] = broadcast(work.x.shape[axis], work.residual.shape[axis]);
    fits &= work.shape[axis] >= 0;
  }
  if (!fits) {
    fail(call, "The shapes of the input, the residual and the weights do not fit each other");
  } else if ((work.y = allocate_output(call, rank, work.shape + RANK - rank))) {
    work.epsilon = *inputs[4].values;
    work.rows = work.shape[0] * work.shape[1] * work.shape[2];
    run_tasks(call, layer_norm_task, &work, divide_up(work.rows, BLOCK_ROWS));
  }
}
