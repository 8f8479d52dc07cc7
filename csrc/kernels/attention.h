/* Scaled dot-product attention in tiles, so that no matrix of scores is ever stored. */
#pragma once

#include <stdint.h>

#include "runtime/pool.h"

/* A matrix with contiguous rows for each sample and head. Row i of sample n and head h starts at
 * element n * sample_stride + h / group * head_stride + i * row_stride. */
typedef struct {
    void *data;
    ptrdiff_t sample_stride, head_stride, row_stride;
    ptrdiff_t group; /* How many neighbouring heads share a matrix; at least 1. */
} HeadMatrices;

/* A mask is (queries, keys). It holds `real`s to add to the scores, or bytes that are true or 0. */
typedef enum { MASK_ABSENT, MASK_ADDED, MASK_TRUE_ATTENDS, MASK_TRUE_IGNORES } MaskKind;

typedef struct {
    MaskKind kind;
    HeadMatrices values;
    bool one_column; /* Then a row holds a single value, which counts for every key. */
} AttentionMask;

enum { ATTENTION_MASKS = 3 };

/* out = dropout(softmax(scale q k^T + masks)) v, for each sample and head.
 *
 *   q            in   (queries, width)
 *   k            in   (keys, width)
 *   v            in   (keys, value_width)
 *   out          out  (queries, value_width)
 *   normalizers  out  (samples, heads, queries, 2), C order: a weight is exp(score - [0]) * [1]
 *
 * All sizes but `width` are at least 1. With `causal`, query i sees keys 0 to i. A query that sees
 * no key gives zeros. `dropout`, from 0 to 1, drops the weights that `key` picks. Scratch memory is
 * linear in `keys`. Subnormal numbers count as zero. The thread count cannot change the result.
 *
 * A weight of zero does not cancel an infinity or a NaN, and products can overflow. Both kernels
 * set `*spoiled` if either may have touched their results, and otherwise leave it. */
typedef struct {
    ptrdiff_t samples, heads, queries, keys, width, value_width;
    HeadMatrices q, k, v, out;
    AttentionMask masks[ATTENTION_MASKS];
    bool causal;
    double scale, dropout;
    uint64_t key;
    void *normalizers;
    int *spoiled;
} Attention;
DECLARE_KERNEL(attention)

/* The gradients of a finished `forward`, given `grad` for its result.
 *
 * It covers `samples` samples from `first_sample` on, and of each `heads` heads from `first_head`
 * on. The four results hold only those; `grad` holds all.
 *
 * So that few heads can occupy many threads, the queries are dealt out to `parts` parts. Part p
 * writes its share of `grad_k` and `grad_v` as sample p * samples + n, and the caller adds them.
 * `grad_scores` may have NULL data. If not, it is (queries, keys) and must start as zeros. */
typedef struct {
    Attention forward;
    ptrdiff_t first_sample, samples, first_head, heads, parts;
    HeadMatrices grad, grad_q, grad_k, grad_v, grad_scores;
} AttentionGrad;
DECLARE_KERNEL(attention_grad)

enum { GRAD_QUERY_BLOCK = 144 };

static inline ptrdiff_t attention_grad_parts(const AttentionGrad *job) {
    ptrdiff_t for_threads = 8 / max_size(job->samples * job->heads, 1);
    return max_size(1, min_size(for_threads, job->forward.queries / GRAD_QUERY_BLOCK));
}
