/* The products are cut into many tasks that workers claim in turn, so that a core that is slowed
 * by its neighbours does not hold up the others. */
#include "kernels/recurrent_chunk.h"

enum { TASK_ROWS = 8 * TILE_ROWS };

static void pack_weight_ih(ChunkBuffers *buffers, Worker worker) {
    const Recurrence *layer = &buffers->call->layer;
    ptrdiff_t depth = gate_count(layer->cell) * layer->hidden;
    Range own = share_of(depth, 1, worker.rank, worker.size);
    for (ptrdiff_t k = own.begin; k < own.end; k++)
        pack_row(buffers->weight_ih, depth, k, (const real *)layer->weight_ih + k * layer->inputs,
                 (Range){0, layer->inputs});
}

void chunk_prepare(ChunkBuffers *buffers, const Chunk *chunk, Worker worker) {
    const RecurrentBackward *call = buffers->call;
    const Recurrence *layer = &call->layer;
    if (worker.rank == 0)
        atomic_store_explicit(&buffers->next_task, 0, memory_order_relaxed);
    if (chunk->is_first && call->d_x)
        pack_weight_ih(buffers, worker);

    const ptrdiff_t depth = length_of(chunk->rows);
    const Range own = share_of(depth, 1, worker.rank, worker.size);
    for (ptrdiff_t turn = chunk->turns.begin; turn < chunk->turns.end; turn++) {
        Step before = step_at(layer, turn - 1), step = step_at(layer, turn);
        ptrdiff_t first = step.first - chunk->rows.begin;
        for (ptrdiff_t k = max_size(first, own.begin); k < min_size(first + step.count, own.end);
             k++) {
            const real *x = (const real *)layer->x + (chunk->rows.begin + k) * layer->inputs;
            if (call->d_weight_ih)
                pack_row(buffers->x, depth, k, x, (Range){0, layer->inputs});
            if (call->d_weight_hh)
                pack_row(buffers->h_before, depth, k, h_after(layer, before, k - first),
                         (Range){0, layer->outputs});
        }
    }
}

static void multiply_input_rows(const ChunkBuffers *buffers, const Chunk *chunk, ptrdiff_t first) {
    const RecurrentBackward *call = buffers->call;
    const Recurrence *layer = &call->layer;
    ptrdiff_t count = min_size(TASK_ROWS, length_of(chunk->rows) - first);
    const real *rows[TASK_ROWS];
    for (ptrdiff_t i = 0; i < count; i++)
        rows[i] = buffers->d_from_x + (first + i) * buffers->gate_stride;
    Packed weight = {buffers->weight_ih, gate_count(layer->cell) * layer->hidden, layer->inputs,
                     false};
    real *d_x = (real *)call->d_x + (chunk->rows.begin + first) * layer->inputs;
    step_product(d_x, layer->inputs, rows, count, &weight, NULL, call->add_to_d_x);
}

/* Some columns of a chunk's gradients, transposed, and the sum of each. */
typedef struct {
    const Chunk *chunk;
    Range cols;
    real *rows;
    ptrdiff_t stride;
    vec sums[STRIP_COLS / LANES];
} Strip;

INLINE vec transpose_square(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride,
                            ptrdiff_t height, ptrdiff_t width) {
    vec square[LANES], sum = vec_zero();
    UNROLLED for (int i = 0; i < LANES; i++) {
        square[i] = i < height ? vec_load_part(from + i * from_stride, width) : vec_zero();
        sum += square[i];
    }
    vec_transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) {
        vec_store(to + i * to_stride, square[i]);
    }
    return sum;
}

static void fill_strip(Strip *strip, const real *gradients, ptrdiff_t stride) {
    const ptrdiff_t depth = length_of(strip->chunk->rows), width = length_of(strip->cols);
    for (ptrdiff_t j = 0; j < width; j += LANES)
        strip->sums[j / LANES] = vec_zero();
    for (ptrdiff_t k = 0; k < depth; k += LANES) {
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            const real *from = gradients + k * stride + strip->cols.begin + j;
            real *to = strip->rows + j * strip->stride + k;
            strip->sums[j / LANES] +=
                k + LANES <= depth && j + LANES <= width
                    ? transpose_square(to, strip->stride, from, stride, LANES, LANES)
                    : transpose_square(to, strip->stride, from, stride, depth - k, width - j);
        }
    }
}

/* Adds the strip's part to the gradients of a weight (..., inputs) and of its bias. */
static void add_strip(const Strip *strip, real *input_panels, ptrdiff_t inputs, real *d_weight,
                      real *d_bias) {
    const Range cols = strip->cols;
    const bool add = !strip->chunk->is_first;
    for (ptrdiff_t j = cols.begin; d_bias && j < cols.end; j += LANES) {
        vec earlier = add ? vec_load_part(d_bias + j, cols.end - j) : vec_zero();
        vec_store_part(d_bias + j, earlier + strip->sums[(j - cols.begin) / LANES], cols.end - j);
    }
    if (!d_weight)
        return;
    const real *rows[STRIP_COLS];
    for (ptrdiff_t i = 0; i < length_of(cols); i++)
        rows[i] = strip->rows + i * strip->stride;
    Packed packed = {input_panels, length_of(strip->chunk->rows), inputs, false};
    step_product(d_weight + cols.begin * inputs, inputs, rows, length_of(cols), &packed, NULL, add);
}

static Range strip_at(ptrdiff_t index, ptrdiff_t width) {
    return (Range){index * STRIP_COLS, min_size((index + 1) * STRIP_COLS, width)};
}

void chunk_multiply(ChunkBuffers *buffers, const Chunk *chunk, real *strip_rows) {
    const RecurrentBackward *call = buffers->call;
    const Recurrence *layer = &call->layer;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden;
    const bool trains =
        call->d_weight_ih || call->d_weight_hh || call->d_bias_ih || call->d_bias_hh;
    const ptrdiff_t input_end = call->d_x ? divide_up(length_of(chunk->rows), TASK_ROWS) : 0;
    const ptrdiff_t gates_end = input_end + (trains ? divide_up(width, STRIP_COLS) : 0);
    const ptrdiff_t end =
        gates_end + (call->d_weight_hr ? divide_up(layer->outputs, STRIP_COLS) : 0);

    Strip strip = {.chunk = chunk, .rows = strip_rows, .stride = scratch_stride(buffers->capacity)};
    for (ptrdiff_t task;
         (task = atomic_fetch_add(&buffers->next_task, 1)) < end && !interrupted();) {
        if (task < input_end) {
            multiply_input_rows(buffers, chunk, task * TASK_ROWS);
        } else if (task < gates_end) {
            strip.cols = strip_at(task - input_end, width);
            fill_strip(&strip, buffers->d_from_x, buffers->gate_stride);
            add_strip(&strip, buffers->x, layer->inputs, call->d_weight_ih, call->d_bias_ih);
            /* A GRU's two gradients differ only in its third gate. */
            if (layer->cell == CELL_GRU && strip.cols.end > 2 * layer->hidden)
                fill_strip(&strip, buffers->d_from_h, buffers->gate_stride);
            add_strip(&strip, buffers->h_before, layer->outputs, call->d_weight_hh,
                      call->d_bias_hh);
        } else {
            strip.cols = strip_at(task - gates_end, layer->outputs);
            fill_strip(&strip, buffers->d_projected, buffers->h_stride);
            add_strip(&strip, buffers->unprojected, layer->hidden, call->d_weight_hr, NULL);
        }
    }
}
