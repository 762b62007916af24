// Tensors as four axes that broadcast, as those of the standard operators do.
#pragma once

#include "operators.h"

enum { RANK = 4 };

// An axis of size 1 has the stride 0.
typedef struct {
  const float* values;
  int64_t shape[RANK], strides[RANK];
} View;

// Of its last four axes.
static inline View view_of(const Tensor* tensor) {
  View view = {.values = tensor->values};
  for (int64_t axis = RANK - 1, at = (int64_t)tensor->rank - 1, stride = 1; axis >= 0; axis--) {
    view.shape[axis] = at >= 0 ? tensor->shape[at--] : 1;
    view.strides[axis] = view.shape[axis] == 1 ? 0 : stride;
    stride *= view.shape[axis];
  }
  return view;
}

// The values along its last axis.
static inline const float* line_of(const View* view, int64_t first, int64_t second, int64_t third) {
  return view->values + first * view->strides[0] + second * view->strides[1] +
         third * view->strides[2];
}

// The size that both stretch to, or -1.
static inline int64_t broadcast(int64_t a, int64_t b) {
  return a == 1 ? b : b == 1 || a == b ? a : -1;
}
