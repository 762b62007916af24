// softmax(scale * query * key + bias) * value. The inputs are query, key, value, bias and scale.
//
// The first three, and the result, are [rows, tokens, heads, size of a head]. The bias is [rows,
// heads, queries, keys]. Only a few queries' scores exist at a time, so memory grows with the
// length of a text, and not with its square.

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "product.h"
#include "views.h"

enum { BLOCK_QUERIES = 8 * GROUP };
enum { ROW, TOKEN, HEAD, ELEMENT };
enum { BIAS_HEAD = 1, BIAS_QUERY, BIAS_KEY };

// A call cannot be interrupted, and more would keep it for minutes. The standard operators would
// need 64 GiB for these.
static const double MOST_SCORES = 0x1p34;

typedef struct {
  View query, key, value, bias;
  float scale, *result;
  int64_t heads, queries, keys;
  atomic_bool lacks_memory;
} Attention;

// One head of one row, with its working memory.
typedef struct {
  int64_t row, index;
  int64_t key_room, value_room;  // The keys, and a value's elements, rounded up.
  float* keys;                   // Transposed: [strips, size of a key, TILE_COLUMNS].
  float* values;                 // [keys, value_room]
  float* scores;                 // [BLOCK_QUERIES, key_room]
  float* sums;                   // [BLOCK_QUERIES, value_room]
} Head;

// The last key fills up the last vector.
static void copy_keys(const Attention* all, const Head* head) {
  const int64_t depth = all->key.shape[ELEMENT];
  for (int64_t token = 0; token < round_up(all->keys, LANES); token += 4) {
    float* to = head->keys + token / TILE_COLUMNS * TILE_COLUMNS * depth + token % TILE_COLUMNS;
    const float* from[4];
    for (int i = 0; i < 4; i++) {
      from[i] = line_of(&all->key, head->row, least(token + i, all->keys - 1), head->index);
    }
    int64_t at = 0;
    for (; at + 4 <= depth; at += 4) {
      __m128 square[4];
      for (int i = 0; i < 4; i++) square[i] = _mm_loadu_ps(from[i] + at);
      _MM_TRANSPOSE4_PS(square[0], square[1], square[2], square[3]);
      for (int i = 0; i < 4; i++) _mm_storeu_ps(to + (at + i) * TILE_COLUMNS, square[i]);
    }
    for (; at < depth; at++) {
      for (int i = 0; i < 4; i++) to[at * TILE_COLUMNS + i] = from[i][at];
    }
  }
}

static void copy_values(const Attention* all, const Head* head) {
  const int64_t size = all->value.shape[ELEMENT];
  for (int64_t token = 0; token < all->keys; token++) {
    const float* from = line_of(&all->value, head->row, token, head->index);
    float* to = head->values + token * head->value_room;
    for (int64_t at = 0; at < size; at += LANES) store(to + at, load_first(from + at, size - at));
  }
}

// Turns a group of queries' scores into weights, and gives the factors that make their sums 1.
static void weigh(const Attention* all, float* scores[GROUP], const float* bias[GROUP],
                  float factors[GROUP]) {
  const int64_t keys = all->keys;
  const bool has_key_bias = all->bias.strides[BIAS_KEY];
  const Vector scale = splat(all->scale), nothing = splat(-__builtin_inff());
  Vector tops[GROUP], sums[GROUP], x[GROUP];
  EACH (i) tops[i] = nothing, sums[i] = splat(0);
  for (int64_t at = 0; at < keys; at += LANES) {
    EACH (i) {
      Vector added = has_key_bias ? load_first(bias[i] + at, keys - at) : splat(*bias[i]);
      Vector score = multiply_add(load(scores[i] + at), scale, added);
      x[i] = _mm512_mask_blend_ps(first_lanes(keys - at), nothing, score);
      tops[i] = larger(tops[i], x[i]);
    }
    EACH (i) store(scores[i] + at, x[i]);
  }
  EACH (i) tops[i] = splat(largest_lane(tops[i]));
  for (int64_t at = 0; at < keys; at += LANES) {
    // A masked key weighs exactly nothing, and no weight is so small as to slow the product.
    const float log2_of_e = 1.44269504f, least_power = -100;
    __mmask16 is_kept[GROUP];
    EACH (i) {
      Vector power = (load(scores[i] + at) - tops[i]) * log2_of_e;
      is_kept[i] = _mm512_cmp_ps_mask(power, splat(least_power), _CMP_NLT_UQ);
      x[i] = larger(splat(least_power), power);
    }
    two_to_the(x);
    EACH (i) {
      Vector weight = _mm512_maskz_mov_ps(is_kept[i], x[i]);
      store(scores[i] + at, weight);
      sums[i] += weight;
    }
  }
  EACH (i) factors[i] = 1 / sum_of_lanes(sums[i]);
}

static void attend(const Attention* all, const Head* head, int64_t first, int64_t queries) {
  const int64_t depth = all->key.shape[ELEMENT], size = all->value.shape[ELEMENT];
  for (int64_t token = 0; token < all->keys; token += TILE_COLUMNS) {
    multiply(&(Product){
        .rows = queries,
        .depth = depth,
        .columns = least(TILE_COLUMNS, round_up(all->keys - token, LANES)),
        .left = {line_of(&all->query, head->row, first, head->index), all->query.strides[TOKEN]},
        .right = {head->keys + token * depth, TILE_COLUMNS},
        .result = head->scores + token,
        .result_stride = head->key_room,
    });
  }

  float factors[BLOCK_QUERIES];
  for (int64_t group = 0; group < queries; group += GROUP) {
    float* scores[GROUP];
    const float* bias[GROUP];
    EACH (i) {
      const int64_t query = least(group + i, queries - 1);  // The last fills up its group.
      scores[i] = head->scores + query * head->key_room;
      bias[i] = line_of(&all->bias, head->row, head->index, first + query);
    }
    weigh(all, scores, bias, factors + group);
  }

  for (int64_t column = 0; column < size; column += TILE_COLUMNS) {
    multiply(&(Product){
        .rows = queries,
        .depth = all->keys,
        .columns = least(TILE_COLUMNS, head->value_room - column),
        .left = {head->scores, head->key_room},
        .right = {head->values + column, head->value_room},
        .result = head->sums + column,
        .result_stride = head->value_room,
    });
  }
  for (int64_t query = 0; query < queries; query++) {
    const int64_t token = head->row * all->queries + first + query;
    float* result = all->result + (token * all->heads + head->index) * size;
    const float *sums = head->sums + query * head->value_room, factor = factors[query];
    for (int64_t at = 0; at < size; at++) result[at] = sums[at] * factor;
  }
}

static void attention_task(void* work, size_t index) {
  Attention* all = work;
  Head head = {
      .row = (int64_t)index / all->heads,
      .index = (int64_t)index % all->heads,
      .key_room = round_up(all->keys, TILE_COLUMNS),
      .value_room = round_up(all->value.shape[ELEMENT], LANES),
  };
  const int64_t key_floats = all->key.shape[ELEMENT] * head.key_room;
  const int64_t value_floats = all->keys * head.value_room;
  const int64_t floats =
      key_floats + value_floats + BLOCK_QUERIES * (head.key_room + head.value_room);
  if (!(head.keys = aligned_alloc(sizeof(Vector), (size_t)floats * sizeof(float)))) {
    all->lacks_memory = true;
    return;
  }
  head.values = head.keys + key_floats;
  head.scores = head.values + value_floats;
  head.sums = head.scores + BLOCK_QUERIES * head.key_room;
  copy_keys(all, &head);
  copy_values(all, &head);
  for (int64_t first = 0; first < all->queries; first += BLOCK_QUERIES) {
    attend(all, &head, first, least(BLOCK_QUERIES, all->queries - first));
  }
  free(head.keys);
}

void attention(Call* call, const Tensor* inputs) {
  Attention work = {
      .query = view_of(&inputs[0]),
      .key = view_of(&inputs[1]),
      .value = view_of(&inputs[2]),
      .bias = view_of(&inputs[3]),
  };
  const int64_t *query = work.query.shape, *key = work.key.shape, *value = work.value.shape;
  const int64_t* bias = work.bias.shape;
  const int64_t rows = broadcast(broadcast(query[ROW], key[ROW]), broadcast(value[ROW], bias[ROW]));
  work.heads =
      broadcast(broadcast(query[HEAD], key[HEAD]), broadcast(value[HEAD], bias[BIAS_HEAD]));
  work.queries = broadcast(query[TOKEN], bias[BIAS_QUERY]);
  work.keys = broadcast(key[TOKEN], bias[BIAS_KEY]);
  const bool has_ranks = inputs[0].rank == RANK && inputs[1].rank == RANK &&
                         inputs[2].rank == RANK && inputs[3].rank <= RANK && is_scalar(&inputs[4]);
  if (!has_ranks || rows < 0 || work.heads < 0 || work.queries < 0 || work.keys != value[TOKEN] ||
      query[ELEMENT] != key[ELEMENT]) {
    fail(call, "The shapes of the queries, keys, values and mask do not fit each other");
    return;
  }
  if ((double)rows * work.heads * work.queries * work.keys > MOST_SCORES) {
    fail(call, "There are too many tokens for attention. Send fewer texts, or shorter ones");
    return;
  }
  const int64_t shape[RANK] = {rows, work.queries, work.heads, value[ELEMENT]};
  if (!(work.result = allocate_output(call, RANK, shape))) return;
  if (!work.keys) {
    memset(work.result, 0, (size_t)(shape[0] * shape[1] * shape[2] * shape[3]) * sizeof(float));
    return;
  }
  work.scale = *inputs[4].values;
  run_tasks(call, attention_task, &work, rows * work.heads);
  // The server knows a lack of memory by these words, which are onnxruntime's.
  if (work.lacks_memory) fail(call, "Failed to allocate memory for attention");
}
