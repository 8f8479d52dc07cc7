/* Each worker packs its own rows of the weights once. It then takes the steps a chunk at a time:
 * one product for the inputs of the whole chunk, then for each step a product and the gates. */
#include <string.h>

#include "kernels/cells.h"
#include "kernels/gemm.h"
#include "kernels/recurrent_plan.h"
#include "kernels/step_product.h"

enum {
    CHUNK_ROWS = 48 * TILE_ROWS,
    /* Up to this many rows in all, the weights are read too few times to repay packing them. */
    UNPACKED_ROWS = 4,
};

/* Some rows of each of a weight's `blocks`, which are `block_rows` high, as the columns of a
 * product. */
typedef struct {
    const real *source, *bias_source;
    ptrdiff_t blocks, block_rows;
    Range rows;
    Packed packed; /* Without panels if the weight is used in place. */
    real *bias;
} Slice;

typedef struct {
    const RecurrentForward *call;
    Team *team;
    real *unprojected; /* (batch, hidden): h before the projection. */
} Job;

typedef struct {
    const Job *job;
    const Recurrence *layer;
    Share share;
    Slice ih, hh, hr;
    real *from_x, *from_h; /* One row of this worker's gates for each row of a chunk; of a block. */
    ptrdiff_t stride, chunk_rows;
} Pass;

static Slice reserve_slice(Scratch *scratch, const Recurrence *layer, const real *weight,
                           const real *bias, ptrdiff_t depth, ptrdiff_t blocks, Range rows) {
    ptrdiff_t cols = blocks * length_of(rows);
    Slice slice = {weight, bias, blocks, layer->hidden, rows, {.depth = depth, .cols = cols}, NULL};
    if (total_rows(layer) > UNPACKED_ROWS) {
        slice.packed.panels = scratch_take(scratch, packed_size(depth, cols));
        slice.bias = bias ? scratch_take(scratch, cols) : NULL;
    }
    return slice;
}

static void pack_slice(Slice *slice) {
    const Packed *packed = &slice->packed;
    if (!packed->panels)
        return;
    const real *columns[TILE_COLS];
    ptrdiff_t col = 0;
    for (ptrdiff_t block = 0; block < slice->blocks; block++) {
        for (ptrdiff_t i = slice->rows.begin; i < slice->rows.end; i++, col++) {
            ptrdiff_t row = block * slice->block_rows + i, in_panel = col % TILE_COLS;
            columns[in_panel] = slice->source + row * packed->depth;
            if (slice->bias)
                slice->bias[col] = slice->bias_source[row];
            if (in_panel == TILE_COLS - 1 || col == packed->cols - 1)
                pack_columns(packed->panels + (col - in_panel) * packed->depth, columns,
                             packed->depth, in_panel + 1);
        }
    }
}

static void multiply_slice(real *out, ptrdiff_t out_stride, const real *const *rows,
                           ptrdiff_t count, Slice *slice) {
    if (slice->packed.panels) {
        step_product(out, out_stride, rows, count, &slice->packed, slice->bias, false);
        return;
    }
    ptrdiff_t depth = slice->packed.depth, width = length_of(slice->rows);
    for (ptrdiff_t block = 0; block < slice->blocks; block++) {
        ptrdiff_t first = block * slice->block_rows + slice->rows.begin;
        for (ptrdiff_t i = 0; i < count; i++) {
            Gemm product = {.m = 1,
                            .n = width,
                            .k = depth,
                            .a = {rows[i], depth, 1},
                            .b = {slice->source + first * depth, 1, depth},
                            .bias = slice->bias_source ? slice->bias_source + first : NULL,
                            .c = out + i * out_stride + block * width};
            gemm_by_dots(&product, (Range){0, width});
        }
    }
}

/* Fills `from_x` for as many steps from `turn` on as it holds. Returns the turn after them. */
static ptrdiff_t project_inputs(Pass *pass, ptrdiff_t turn) {
    const Recurrence *layer = pass->layer;
    const real *rows[CHUNK_ROWS];
    ptrdiff_t done = 0, gathered = 0;
    for (; turn < layer->steps; turn++) {
        Step step = step_at(layer, turn);
        ptrdiff_t count = own_count(&pass->share, step.count);
        if (done + gathered + count > pass->chunk_rows)
            break;
        for (ptrdiff_t i = 0; i < count; i++) {
            ptrdiff_t row = step.first + sequence_at(&pass->share, i);
            rows[gathered++] = (const real *)layer->x + row * layer->inputs;
            if (gathered == CHUNK_ROWS) {
                multiply_slice(pass->from_x + done * pass->stride, pass->stride, rows, gathered,
                               &pass->ih);
                done += gathered;
                gathered = 0;
            }
        }
    }
    multiply_slice(pass->from_x + done * pass->stride, pass->stride, rows, gathered, &pass->ih);
    return turn;
}

/* Advances the worker's sequences number `block.begin` to `block.end` by one step. */
static void run_gates(Pass *pass, Step before, Step step, Range block, const real *from_x) {
    const Recurrence *layer = pass->layer;
    const ptrdiff_t hidden = layer->hidden, unit = pass->share.units.begin;
    const real *rows[BLOCK_ROWS];
    for (ptrdiff_t i = 0; i < length_of(block); i++)
        rows[i] = h_after(layer, before, sequence_at(&pass->share, block.begin + i));
    multiply_slice(pass->from_h, pass->stride, rows, length_of(block), &pass->hh);

    CellForward cell = {.units = length_of(pass->share.units), .gate_stride = hidden};
    for (ptrdiff_t i = 0; i < length_of(block); i++) {
        ptrdiff_t b = sequence_at(&pass->share, block.begin + i), row = step.first + b;
        cell.from_x = from_x + (block.begin + i) * pass->stride;
        cell.from_h = pass->from_h + i * pass->stride;
        cell.h = layer->weight_hr ? pass->job->unprojected + b * hidden + unit
                                  : (real *)layer->y + row * layer->y_stride + unit;
        if (layer->cell == CELL_LSTM)
            cell.c = (real *)pass->job->call->c_n + b * hidden + unit;
        else
            cell.h_before = rows[i] + unit;
        if (layer->gates) {
            cell.gates = (real *)layer->gates + row * gate_count(layer->cell) * hidden + unit;
            cell.cell = (real *)layer->cells + row * hidden + unit;
        }
        cell_forward(layer->cell, &cell);
    }
}

static void run_projection(Pass *pass, Step step, Range block) {
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    const real *rows[BLOCK_ROWS];
    for (ptrdiff_t i = 0; i < length_of(block); i++)
        rows[i] = pass->job->unprojected + sequence_at(share, block.begin + i) * layer->hidden;
    real *y = (real *)layer->y + (step.first + sequence_at(share, block.begin)) * layer->y_stride;
    multiply_slice(y + share->outputs.begin, share->groups * layer->y_stride, rows,
                   length_of(block), &pass->hr);
}

static void run_steps(Pass *pass) {
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    const real *from_x = NULL;
    for (ptrdiff_t turn = 0, projected = 0; turn < layer->steps; turn++) {
        if (turn == projected) {
            projected = project_inputs(pass, turn);
            from_x = pass->from_x;
        }
        Step before = step_at(layer, turn - 1), step = step_at(layer, turn);
        ptrdiff_t count = own_count(share, step.count), size = even_block(count, BLOCK_ROWS);
        for (ptrdiff_t i = 0; i < count; i += size) {
            Range block = {i, min_size(i + size, count)};
            run_gates(pass, before, step, block, from_x);
            if (barrier_wait(share->step_barrier, share->members))
                return;
            if (layer->weight_hr) {
                run_projection(pass, step, block);
                barrier_wait(share->step_barrier, share->members);
            }
        }
        from_x += count * pass->stride;
    }
}

static Status run_worker(const void *context, Worker worker) {
    const Job *job = context;
    const RecurrentForward *call = job->call;
    const Recurrence *layer = &call->layer;
    Pass pass = {.job = job, .layer = layer, .share = recurrent_share(layer, job->team, worker)};
    Range units = pass.share.units;
    ptrdiff_t gates = gate_count(layer->cell), sequences = own_count(&pass.share, layer->batch);

    Scratch scratch = {0};
    if (sequences > 0) {
        pass.stride = scratch_stride(gates * length_of(units));
        pass.chunk_rows = min_size(max_size(CHUNK_ROWS, sequences), total_rows(layer));
        pass.from_x = scratch_take(&scratch, pass.chunk_rows * pass.stride);
        pass.from_h = scratch_take(&scratch, min_size(BLOCK_ROWS, sequences) * pass.stride);
        pass.ih = reserve_slice(&scratch, layer, layer->weight_ih, call->bias_ih, layer->inputs,
                                gates, units);
        pass.hh = reserve_slice(&scratch, layer, layer->weight_hh, call->bias_hh, layer->outputs,
                                gates, units);
        if (layer->weight_hr)
            pass.hr = reserve_slice(&scratch, layer, layer->weight_hr, NULL, layer->hidden, 1,
                                    pass.share.outputs);
    }
    bool ready = team_is_ready(job->team, worker, &scratch);
    if (ready && sequences > 0) {
        pack_slice(&pass.hr);
        pack_slice(&pass.hh);
        pack_slice(&pass.ih);
        run_steps(&pass);
    }
    scratch_give(&scratch);
    return ready ? STATUS_OK : STATUS_NO_MEMORY;
}

static void collect_final_h(const Recurrence *layer, real *h_n) {
    /* Going back from the last turn, each sequence turns up first in its own last step. */
    ptrdiff_t b = 0;
    for (ptrdiff_t turn = layer->steps - 1; b < layer->batch; turn--) {
        Step step = step_at(layer, turn);
        for (; b < (turn < 0 ? layer->batch : step.count); b++)
            memcpy(h_n + b * layer->outputs, h_after(layer, step, b),
                   (size_t)layer->outputs * sizeof(real));
    }
}

Status KERNEL(recurrent_forward)(const void *arguments) {
    const RecurrentForward *call = arguments;
    const Recurrence *layer = &call->layer;
    if (layer->cell == CELL_LSTM)
        memcpy(call->c_n, layer->c0, (size_t)(layer->batch * layer->hidden) * sizeof(real));

    Team team = {0};
    Scratch shared = {0};
    Job job = {call, &team,
               layer->weight_hr ? scratch_take(&shared, layer->batch * layer->hidden) : NULL};
    FloatMode mode = flush_subnormals();
    Status status =
        shared.failed ? STATUS_NO_MEMORY : pool_run(recurrent_threads(layer), run_worker, &job);
    float_mode_set(mode);
    scratch_give(&shared);
    if (status == STATUS_OK)
        collect_final_h(layer, call->h_n);
    return status;
}
