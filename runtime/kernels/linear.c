// x * weights + bias, for weights of [depth, columns]. The columns are a multiple of LANES.
//
// The weights stay where they were loaded. Each block of them is fetched from memory while the one
// before it is multiplied. The fourth input is the weights of the product that runs next, so that
// their first block can be fetched too. The fifth is the number of threads that share the work.

#include "operators.h"
#include "product.h"

// A block of weights stays in the second-level cache while all its rows are multiplied.
enum { BLOCK_DEPTH = 384, BLOCK_ROWS = 512 };
enum { MOST_THREADS = 1024 };

typedef struct {
  const float *x, *bias;
  const Tensor *weights, *next_weights;
  float* y;
  int64_t rows, task_rows, task_columns;
  bool applies_gelu;
} Linear;

static Rows block_of(const Tensor* weights, int64_t step, int64_t column) {
  return (Rows){weights->values + step * weights->shape[1] + column, weights->shape[1]};
}

static void linear_task(void* work, size_t index) {
  const Linear* all = work;
  const int64_t depth = all->weights->shape[0], width = all->weights->shape[1];
  const int64_t strips = divide_up(width, all->task_columns);
  const int64_t row = (int64_t)index / strips * all->task_rows;
  const int64_t column = (int64_t)index % strips * all->task_columns;
  _Alignas(Vector) float copy[BLOCK_DEPTH * TILE_COLUMNS];
  Product product = {
      .rows = least(all->task_rows, all->rows - row),
      .columns = least(all->task_columns, width - column),
      .result = all->y + row * width + column,
      .result_stride = width,
      .right_copy = copy,
  };
  const int64_t next_column = (column + product.columns) % width;
  const bool is_last_task = !next_column && row + product.rows == all->rows;

  for (int64_t step = 0; step < depth; step += BLOCK_DEPTH) {
    product.depth = least(BLOCK_DEPTH, depth - step);
    product.left = (Rows){all->x + row * depth + step, depth};
    product.right = block_of(all->weights, step, column);
    product.added = step ? (Rows){product.result, width} : (Rows){all->bias + column, 0};
    const int64_t next_step = (step + product.depth) % depth;
    product.applies_gelu = all->applies_gelu && !next_step;
    const Tensor* upcoming = is_last_task && !next_step ? all->next_weights : all->weights;
    product.upcoming = block_of(upcoming, next_step, next_step ? column : next_column);
    product.upcoming_rows = least(BLOCK_DEPTH, upcoming->shape[0] - next_step);
    multiply(&product);
  }
}

// The largest tasks that keep all the threads busy to the end.
static void size_tasks(Linear* work, int64_t threads) {
  const int64_t fewest_blocks = divide_up(work->rows, BLOCK_ROWS);
  int64_t best = INT64_MAX;
  for (int64_t columns = TILE_COLUMNS; columns >= TILE_COLUMNS / 2; columns -= LANES) {
    for (int64_t blocks = fewest_blocks; blocks < fewest_blocks + threads; blocks++) {
      const int64_t rows = divide_up(work->rows, blocks);
      const int64_t tasks =
          divide_up(work->rows, rows) * divide_up(work->weights->shape[1], columns);
      // Copying the weights costs as much as one more tile, and reading x as a few more columns.
      const int64_t time = divide_up(tasks, threads) * (rows + TILE_ROWS) * (columns + LANES / 2);
      if (time < best) best = time, work->task_rows = rows, work->task_columns = columns;
    }
  }
}

static void run_linear(Call* call, const Tensor* inputs, bool applies_gelu) {
  const Tensor *x = &inputs[0], *weights = &inputs[1], *bias = &inputs[2], *threads = &inputs[4];
  Linear work = {
      .x = x->values,
      .weights = weights,
      .bias = bias->values,
      .next_weights = &inputs[3],
      .rows = 1,
      .applies_gelu = applies_gelu,
  };
  if (weights->rank != 2 || !weights->shape[0] || weights->shape[1] % LANES || !x->rank ||
      x->shape[x->rank - 1] != weights->shape[0] || !is_vector(bias, weights->shape[1]) ||
      work.next_weights->rank != 2 || !is_scalar(threads)) {
    fail(call, "The shapes of the input and the weights do not fit each other");
    return;
  }
  int64_t shape[x->rank];
  for (size_t axis = 0; axis + 1 < x->rank; axis++) work.rows *= shape[axis] = x->shape[axis];
  shape[x->rank - 1] = weights->shape[1];
  if (!(work.y = allocate_output(call, x->rank, shape))) return;
  const float count = *threads->values;
  size_tasks(&work, count >= MOST_THREADS ? MOST_THREADS : count >= 1 ? (int64_t)count : 1);
  const int64_t strips = divide_up(weights->shape[1], work.task_columns);
  run_tasks(call, linear_task, &work, divide_up(work.rows, work.task_rows) * strips);
}

void linear(Call* call, const Tensor* inputs) { run_linear(call, inputs, false); }
void linear_gelu(Call* call, const Tensor* inputs) { run_linear(call, inputs, true); }
