// A product is made in tiles of a few rows, whose sums stay in registers.

#include "product.h"

// With more steps to a turn of the loop, GCC runs out of registers.
enum { STEPS_PER_PREFETCH = 2, COPY_LOOKAHEAD = 8, FRACTION_BITS = 16 };
enum { SECOND_LEVEL = 2, FIRST_LEVEL = 3 };

typedef struct {
  int64_t first_row;
  Rows right;
  float* result;
  int64_t result_stride;
  // Which of the upcoming rows is fetched first, and how far that moves each time, in fixed point.
  int64_t upcoming_row, pace;
} Tile;

typedef Vector Sums[TILE_ROWS][TILE_VECTORS];

// A prefetch never faults, so the row may lie beyond the end of its tensor.
#define PREFETCH_ROW(row, cache)                                    \
  UNROLLED for (int line = 0; line < TILE_COLUMNS; line += LANES) { \
    __builtin_prefetch((row) + line, 0, cache);                     \
  }

// Adds the product of one column of `left` and one row of `right`, and moves on to the next.
INLINE void take_step(Sums sums, Rows* left, Rows* right, float** copy, int rows, int vectors) {
  Vector factors[TILE_VECTORS];
  UNROLLED for (int at = 0; at < vectors; at++)
    factors[at] = load(right->values + at * LANES);
  if (copy) {
    UNROLLED for (int at = 0; at < vectors; at++)
      store(*copy + at * LANES, factors[at]);
    *copy += TILE_COLUMNS;
    PREFETCH_ROW(right->values + COPY_LOOKAHEAD * right->stride, FIRST_LEVEL)
  }
  UNROLLED for (int row = 0; row < rows; row++) {
    Vector factor = splat(left->values[row * left->stride]);
    UNROLLED for (int at = 0; at < vectors; at++) {
      sums[row][at] = multiply_add(factor, factors[at], sums[row][at]);
    }
  }
  left->values++;
  right->values += right->stride;
}

// The last three arguments are constants wherever this is inlined.
INLINE void multiply_tile(const Product* product, const Tile* tile, int rows, int vectors,
                          bool copies) {
  Rows left = product->left, right = tile->right, upcoming = product->upcoming;
  left.values += tile->first_row * left.stride;
  float* copy = product->right_copy;
  Sums sums;
  UNROLLED for (int row = 0; row < rows; row++) {
    UNROLLED for (int at = 0; at < vectors; at++)
      sums[row][at] = splat(0);
  }

  int64_t steps = product->depth, upcoming_row = tile->upcoming_row, pace = tile->pace;
  for (; steps >= STEPS_PER_PREFETCH; steps -= STEPS_PER_PREFETCH, upcoming_row += pace) {
    if (pace) {
      PREFETCH_ROW(upcoming.values + (upcoming_row >> FRACTION_BITS) * upcoming.stride,
                   SECOND_LEVEL)
    }
    UNROLLED for (int step = 0; step < STEPS_PER_PREFETCH; step++) {
      take_step(sums, &left, &right, copies ? &copy : NULL, rows, vectors);
    }
  }
  for (; steps; steps--) take_step(sums, &left, &right, copies ? &copy : NULL, rows, vectors);

  if (product->added.values) {
    UNROLLED for (int row = 0; row < rows; row++) {
      const float* added = product->added.values + (tile->first_row + row) * product->added.stride;
      UNROLLED for (int at = 0; at < vectors; at++)
        sums[row][at] += load(added + at * LANES);
    }
  }
  float* result = tile->result;
  const int64_t stride = tile->result_stride;
  UNROLLED for (int row = 0; row < rows; row++) {
    UNROLLED for (int at = 0; at < vectors; at++)
      store(result + row * stride + at * LANES, sums[row][at]);
  }
}

// Each size has functions of its own, as a compiler that sees all at once runs out of registers.
// clang-format off
#define EACH_HEIGHT(apply, vectors) \
  apply(1, vectors) apply(2, vectors) apply(3, vectors) \
  apply(4, vectors) apply(5, vectors) apply(6, vectors)
#define EACH_SIZE(apply) \
  EACH_HEIGHT(apply, 1) EACH_HEIGHT(apply, 2) EACH_HEIGHT(apply, 3) EACH_HEIGHT(apply, 4)
// clang-format on

#define DEFINE_TILES(rows, vectors)                                                       \
  static void tile_##rows##_##vectors(const Product* product, const Tile* tile) {         \
    multiply_tile(product, tile, rows, vectors, false);                                   \
  }                                                                                       \
  static void copying_tile_##rows##_##vectors(const Product* product, const Tile* tile) { \
    multiply_tile(product, tile, rows, vectors, true);                                    \
  }
EACH_SIZE(DEFINE_TILES)

typedef void (*TileFunction)(const Product*, const Tile*);
#define LIST_TILES(rows, vectors) \
  [rows][vectors] = {tile_##rows##_##vectors, copying_tile_##rows##_##vectors},
static const TileFunction tile_functions[TILE_ROWS + 1][TILE_VECTORS + 1][2] = {
    EACH_SIZE(LIST_TILES)};

static void write_gelu(const Product* product, const float* sums, float* result, int64_t rows) {
  _Static_assert(TILE_ROWS == (int)GROUP, "A tile's rows make one group");
  const int64_t stride = product->result_stride, columns = product->columns;
  for (int64_t column = 0; column < columns; column += LANES) {
    Vector x[GROUP];  // In a lower tile, the last row stands in for the rest.
    EACH (i) x[i] = load(sums + least(i, rows - 1) * TILE_COLUMNS + column);
    gelu(x);
    EACH (i) store(result + least(i, rows - 1) * stride + column, x[i]);
  }
}

void multiply(const Product* product) {
  // The rows are dealt out evenly, as a tile of one or two would leave the processor waiting.
  const int64_t tiles = divide_up(product->rows, TILE_ROWS);
  const int64_t fewest_rows = product->rows / tiles, taller_tiles = product->rows % tiles;
  const int64_t prefetches = product->depth / STEPS_PER_PREFETCH;
  Tile tile = {.right = product->right};
  // A lone tile only waits for memory, and copying or fetching ahead would make that longer.
  if (tiles > 1 && product->upcoming_rows && prefetches) {
    const int64_t even_pace = (product->upcoming_rows << FRACTION_BITS) / (tiles * prefetches);
    tile.pace = least(even_pace, 1 << FRACTION_BITS);
  }
  _Alignas(Vector) float sums[TILE_ROWS * TILE_COLUMNS];
  tile.result_stride = product->applies_gelu ? TILE_COLUMNS : product->result_stride;

  for (int64_t index = 0; index < tiles; index++) {
    const int64_t rows = fewest_rows + (index < taller_tiles);
    const bool copies = tiles > 1 && product->right_copy && !index;
    float* result = product->result + tile.first_row * product->result_stride;
    tile.result = product->applies_gelu ? sums : result;
    tile_functions[rows][product->columns / LANES][copies](product, &tile);
    if (product->applies_gelu) write_gelu(product, sums, result, rows);
    if (copies) tile.right = (Rows){product->right_copy, TILE_COLUMNS};
    tile.first_row += rows;
    tile.upcoming_row += prefetches * tile.pace;
  }
}
