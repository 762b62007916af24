// What an operator sees of onnxruntime. All tensors are float32, and each operator has one output.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  size_t rank;
  const int64_t* shape;
  const float* values;
} Tensor;

typedef struct Call Call;

// These three note a failure in the call, and onnxruntime raises it once the operator returns.
float* allocate_output(Call* call, size_t rank, const int64_t* shape);  // NULL if empty or failed.
void run_tasks(Call* call, void (*task)(void* work, size_t index), void* work, int64_t count);
void fail(Call* call, const char* message);

static inline bool is_vector(const Tensor* tensor, int64_t size) {
  return tensor->rank == 1 && tensor->shape[0] == size;
}

static inline bool is_scalar(const Tensor* tensor) { return !tensor->rank || is_vector(tensor, 1); }

// Each checks the shapes of all its inputs, whatever the graph has declared.
void attention(Call* call, const Tensor* inputs);
void layer_norm(Call* call, const Tensor* inputs);
void linear(Call* call, const Tensor* inputs);
void linear_gelu(Call* call, const Tensor* inputs);
