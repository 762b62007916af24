// The matrix product that the other kernels are made of.
#pragma once

#include "vectors.h"

// A tile's sums, and one row of `right`, fill the registers.
enum { TILE_ROWS = 6, TILE_VECTORS = 4, TILE_COLUMNS = TILE_VECTORS * LANES };

// Rows of floats. The stride from one to the next may be 0, to repeat one.
typedef struct {
  const float* values;
  int64_t stride;
} Rows;

// result = left * right + added. Each element is summed in the same order whatever the other rows
// are, so an answer does not depend on its batch.
typedef struct {
  int64_t rows, depth;
  int64_t columns;  // A multiple of LANES, and at most TILE_COLUMNS.
  Rows left, right;
  Rows added;  // Optional. It may be the result itself.
  float* result;
  int64_t result_stride;
  bool applies_gelu;
  // Optional room for [depth, TILE_COLUMNS]. `right` is copied there as it is first read, as rows
  // that are far apart would push each other out of the cache.
  float* right_copy;
  // Optional. TILE_COLUMNS of each of these rows are brought into the cache meanwhile.
  Rows upcoming;
  int64_t upcoming_rows;
} Product;

void multiply(const Product* product);
