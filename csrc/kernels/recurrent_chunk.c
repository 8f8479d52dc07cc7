/* The products are cut into many tasks that workers claim in turn, so that a core that is slowed
 * by its neighbours does not hold up the others. */
#include "kernels/recurrent_chunk.h"

#include "kernels/transpose.h"

enum { TASK_ROWS = 8 * TILE_ROWS };

static void pack_input(const Packed *inputs, ptrdiff_t k, const real *row) {
    pack_row(inputs, k, row, (Range){0, inputs->cols});
    if (inputs->format == NARROW_INT16)
        weigh_terms(inputs->weights, row, (Range){k, k + 1}, inputs->cols, 0, 1);
}

void chunk_prepare(const Chunk *chunk) {
    const Recurrence *layer = &chunk->call->layer;
    const Packed x = as_deep_as(chunk, chunk->buffers->x);
    const Packed h_before = as_deep_as(chunk, chunk->buffers->h_before);
    if (chunk->crew.rank == 0)
        atomic_store_explicit(&chunk->buffers->next_task, 0, memory_order_relaxed);

    const Range own = crew_share(chunk->crew, chunk->rows, 1);
    for (ptrdiff_t turn = chunk->turns.begin, k = 0; turn < chunk->turns.end; turn++) {
        const Step before = step_at(layer, turn - 1), step = step_at(layer, turn);
        const Range running = running_in(step, chunk->sequences);
        for (ptrdiff_t b = running.begin; b < running.end; b++, k++) {
            chunk->places[k] = step.first + b;
            if (k < own.begin || k >= own.end)
                continue;
            if (x.panels)
                pack_input(&x, k, (const real *)layer->x + (step.first + b) * layer->inputs);
            if (h_before.panels)
                pack_input(&h_before, k, h_after(layer, before, b));
        }
    }
    if (IS_NARROW(x.format) || IS_NARROW(h_before.format)) {
        crew_meet(chunk->crew);
        narrow_packed(&x, chunk->crew);
        narrow_packed(&h_before, chunk->crew);
    }
}

static void multiply_input_rows(const Chunk *chunk, ptrdiff_t first) {
    const RecurrentBackward *call = chunk->call;
    const ChunkBuffers *buffers = chunk->buffers;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t k = first; k < min_size(first + TASK_ROWS, chunk->rows); k++)
        list_row(&rows, buffers->d_from_x + k * buffers->gate_stride,
                 (real *)call->d_x + chunk->places[k] * call->layer.inputs);
    Packed weight = chunk->weight_ih;
    step_product(&rows, &weight, NULL, call->add_to_d_x, chunk->room);
}

/* Some columns of a chunk's gradients, transposed, and the sum of each. */
typedef struct {
    const Chunk *chunk;
    Range cols;
    real *rows;
    ptrdiff_t stride;
    vec sums[STRIP_ROWS / LANES];
} Strip;

static void fill_strip(Strip *strip, const real *gradients, ptrdiff_t stride) {
    transpose_strip(strip->rows, strip->stride, gradients + strip->cols.begin, stride,
                    strip->chunk->rows, length_of(strip->cols), strip->sums);
}

/* Adds the strip's part to the gradients of a weight (..., inputs) and of its bias. */
static void add_strip(const Strip *strip, Packed inputs, real *d_weight, real *d_bias) {
    const Range cols = strip->cols;
    const bool add = !strip->chunk->is_first;
    for (ptrdiff_t j = cols.begin; d_bias && j < cols.end; j += LANES) {
        vec earlier = add ? vec_load_part(d_bias + j, cols.end - j) : vec_zero();
        vec_store_part(d_bias + j, earlier + strip->sums[(j - cols.begin) / LANES], cols.end - j);
    }
    if (!d_weight)
        return;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t i = 0; i < length_of(cols); i++)
        list_row(&rows, strip->rows + i * strip->stride, d_weight + (cols.begin + i) * inputs.cols);
    inputs = as_deep_as(strip->chunk, inputs);
    step_product(&rows, &inputs, NULL, add, strip->chunk->room);
}

static Range strip_at(ptrdiff_t index, ptrdiff_t width) {
    return (Range){index * STRIP_ROWS, min_size((index + 1) * STRIP_ROWS, width)};
}

void chunk_multiply(const Chunk *chunk) {
    ChunkBuffers *buffers = chunk->buffers;
    const Recurrence *layer = &chunk->call->layer;
    real *const *grads = chunk->grads;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden;
    const bool trains =
        grads[D_WEIGHT_IH] || grads[D_WEIGHT_HH] || grads[D_BIAS_IH] || grads[D_BIAS_HH];
    const ptrdiff_t input_end = chunk->call->d_x ? divide_up(chunk->rows, TASK_ROWS) : 0;
    const ptrdiff_t gates_end = input_end + (trains ? divide_up(width, STRIP_ROWS) : 0);
    const ptrdiff_t end =
        gates_end + (grads[D_WEIGHT_HR] ? divide_up(layer->outputs, STRIP_ROWS) : 0);

    Strip strip = {
        .chunk = chunk, .rows = chunk->strip, .stride = scratch_stride(buffers->capacity)};
    for (ptrdiff_t task;
         (task = atomic_fetch_add(&buffers->next_task, 1)) < end && !interrupted();) {
        if (task < input_end) {
            multiply_input_rows(chunk, task * TASK_ROWS);
        } else if (task < gates_end) {
            strip.cols = strip_at(task - input_end, width);
            fill_strip(&strip, buffers->d_from_x, buffers->gate_stride);
            add_strip(&strip, buffers->x, grads[D_WEIGHT_IH], grads[D_BIAS_IH]);
            /* A GRU's two gradients differ only in its third gate. */
            if (layer->cell == CELL_GRU && strip.cols.end > 2 * layer->hidden)
                fill_strip(&strip, buffers->d_from_h, buffers->gate_stride);
            add_strip(&strip, buffers->h_before, grads[D_WEIGHT_HH], grads[D_BIAS_HH]);
        } else {
            strip.cols = strip_at(task - gates_end, layer->outputs);
            fill_strip(&strip, buffers->d_projected, buffers->h_stride);
            add_strip(&strip, buffers->unprojected, grads[D_WEIGHT_HR], NULL);
        }
    }
}
