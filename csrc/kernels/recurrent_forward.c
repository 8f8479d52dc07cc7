/* The team packs the weights once. Each worker then takes its steps a chunk at a time: one product
 * for the inputs of the whole chunk, then for each step a product and the gates. */
#include <string.h>

#include "kernels/cells.h"
#include "kernels/gemm.h"
#include "kernels/recurrent_plan.h"

/* Up to this many rows in all, the weights are read too few times to repay packing them. */
enum { UNPACKED_ROWS = 4 };

/* Some rows of each of a weight's `blocks`, which are `block_rows` high, as the columns of a
 * product. */
typedef struct {
    const real *source, *bias_source;
    ptrdiff_t blocks, block_rows;
    Range rows;
    Packed packed; /* Without panels if the weight is used in place. */
    real *bias;
} Slice;

enum { INPUT, HIDDEN, PROJECTION, WEIGHTS };

typedef struct {
    const RecurrentForward *call;
    Meetings *meetings;
    NarrowFormat format;
    int members; /* With the threads that were asked for; a smaller team takes no more. */
    Slice weights[WEIGHTS]; /* Whole, and without a source if the layer lacks one. */
    real *unprojected;      /* (batch, hidden): h before the projection. */
} Job;

typedef struct {
    const Job *job;
    const Recurrence *layer;
    Share share;
    Range sequences;
    Slice weights[WEIGHTS];
    real *from_x, *from_h; /* One row of this worker's gates for each row of a chunk; of a block. */
    ptrdiff_t stride, chunk_rows;
    real *room;
} Pass;

static Slice cut_weight(Arena *arena, const Job *job, const real *weight, const real *bias,
                        ptrdiff_t depth, ptrdiff_t blocks, ptrdiff_t block_rows) {
    const ptrdiff_t rows = total_rows(&job->call->layer), cols = blocks * block_rows;
    const ptrdiff_t spare = spare_cols(job->members);
    Slice whole = {weight, bias, blocks, block_rows, {0, block_rows}, {.depth = depth}, NULL};
    if (weight && rows > UNPACKED_ROWS) {
        whole.packed = cut_packed(arena, job->format, rows, depth, cols, spare);
        whole.bias = bias ? arena_cut(arena, cols + spare) : NULL;
    }
    return whole;
}

static void cut_shared_scratch(Arena *arena, Job *job) {
    const RecurrentForward *call = job->call;
    const Recurrence *layer = &call->layer;
    const ptrdiff_t gates = gate_count(layer->cell), hidden = layer->hidden;
    job->weights[INPUT] =
        cut_weight(arena, job, layer->weight_ih, call->bias_ih, layer->inputs, gates, hidden);
    job->weights[HIDDEN] =
        cut_weight(arena, job, layer->weight_hh, call->bias_hh, layer->outputs, gates, hidden);
    job->weights[PROJECTION] =
        cut_weight(arena, job, layer->weight_hr, NULL, hidden, 1, layer->outputs);
    job->unprojected = arena_cut(arena, layer->weight_hr ? layer->batch * hidden : 0);
}

static Slice slice_of(Slice whole, const Share *share, Range rows) {
    const ptrdiff_t first = first_packed_col(share, whole.blocks * rows.begin);
    whole.rows = rows;
    if (whole.packed.panels)
        whole.packed = packed_columns(whole.packed, first, whole.blocks * length_of(rows));
    if (whole.bias)
        whole.bias += first;
    return whole;
}

static void pack_slice(const Slice *slice, Crew packers, Crew team) {
    const Packed *packed = &slice->packed;
    if (!packed->panels)
        return;
    weigh_packed(packed, team, slice->source, slice->blocks * slice->block_rows, 1, packed->depth);
    const Range own = crew_share(packers, packed->cols, TILE_COLS);
    const real *columns[TILE_COLS];
    for (ptrdiff_t block = 0, first = 0; block < slice->blocks; block++) {
        const ptrdiff_t end = first + length_of(slice->rows);
        for (ptrdiff_t col = max_size(first, own.begin); col < min_size(end, own.end); col++) {
            const ptrdiff_t row = block * slice->block_rows + slice->rows.begin + col - first;
            const ptrdiff_t in_panel = col % TILE_COLS;
            columns[in_panel] = slice->source + row * packed->depth;
            if (slice->bias)
                slice->bias[col] = slice->bias_source[row];
            if (in_panel == TILE_COLS - 1 || col == packed->cols - 1)
                pack_columns(packed->panels + (col - in_panel) * packed->depth, columns,
                             packed->depth, in_panel + 1);
        }
        first = end;
    }
}

static void multiply_slice(Pass *pass, const RowList *rows, int weight) {
    Slice *slice = &pass->weights[weight];
    if (slice->packed.panels) {
        step_product(rows, &slice->packed, slice->bias, false, pass->room);
        return;
    }
    ptrdiff_t depth = slice->packed.depth, width = length_of(slice->rows);
    for (ptrdiff_t block = 0; block < slice->blocks; block++) {
        ptrdiff_t first = block * slice->block_rows + slice->rows.begin;
        for (ptrdiff_t i = 0; i < rows->count; i++) {
            Gemm product = {.m = 1,
                            .n = width,
                            .k = depth,
                            .a = {rows->in[i], depth, 1},
                            .b = {slice->source + first * depth, 1, depth},
                            .bias = slice->bias_source ? slice->bias_source + first : NULL,
                            .c = rows->out[i] + block * width};
            gemm_by_dots(&product, (Range){0, width});
        }
    }
}

/* Fills `from_x` for as many steps from `turn` on as it holds. Returns the turn after them. */
static ptrdiff_t project_inputs(Pass *pass, ptrdiff_t turn) {
    const Recurrence *layer = pass->layer;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t done = 0; turn < layer->steps; turn++) {
        const Step step = step_at(layer, turn);
        const Range running = running_in(step, pass->sequences);
        if (done + length_of(running) > pass->chunk_rows)
            break;
        for (ptrdiff_t b = running.begin; b < running.end; b++, done++) {
            list_row(&rows, (const real *)layer->x + (step.first + b) * layer->inputs,
                     pass->from_x + done * pass->stride);
            if (rows.count == BLOCK_ROWS) {
                multiply_slice(pass, &rows, INPUT);
                rows.count = 0;
            }
        }
    }
    multiply_slice(pass, &rows, INPUT);
    return turn;
}

/* Advances a block of sequences by one step. `from_x` is that of the first. */
static void run_gates(Pass *pass, Step before, Step step, Range block, const real *from_x) {
    const Recurrence *layer = pass->layer;
    const ptrdiff_t hidden = layer->hidden, unit = pass->share.units.begin;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t b = block.begin; b < block.end; b++)
        list_row(&rows, h_after(layer, before, b), pass->from_h + rows.count * pass->stride);
    multiply_slice(pass, &rows, HIDDEN);

    CellForward cell = {.units = length_of(pass->share.units), .gate_stride = hidden};
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        ptrdiff_t b = block.begin + i, row = step.first + b;
        cell.from_x = from_x + i * pass->stride;
        cell.from_h = rows.out[i];
        cell.h = layer->weight_hr ? pass->job->unprojected + b * hidden + unit
                                  : (real *)layer->y + row * layer->y_stride + unit;
        if (layer->cell == CELL_LSTM)
            cell.c = (real *)pass->job->call->c_n + b * hidden + unit;
        else
            cell.h_before = rows.in[i] + unit;
        if (layer->gates) {
            cell.gates = (real *)layer->gates + row * gate_count(layer->cell) * hidden + unit;
            cell.cell = (real *)layer->cells + row * hidden + unit;
        }
        /* The row after the last may be another thread's. */
        cell.fetch_next = layer->gates && cell.units == hidden && i + 1 < rows.count;
        cell_forward(layer->cell, &cell);
    }
}

static void run_projection(Pass *pass, Step step, Range block) {
    const Recurrence *layer = pass->layer;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t b = block.begin; b < block.end; b++)
        list_row(&rows, pass->job->unprojected + b * layer->hidden,
                 (real *)layer->y + (step.first + b) * layer->y_stride + pass->share.outputs.begin);
    multiply_slice(pass, &rows, PROJECTION);
}

static void run_steps(Pass *pass) {
    const Recurrence *layer = pass->layer;
    const real *from_x = NULL;
    for (ptrdiff_t turn = 0, projected = 0; turn < layer->steps; turn++) {
        if (turn == projected) {
            projected = project_inputs(pass, turn);
            from_x = pass->from_x;
        }
        const Step before = step_at(layer, turn - 1), step = step_at(layer, turn);
        const Range running = running_in(step, pass->sequences);
        const ptrdiff_t size = even_block(length_of(running), BLOCK_ROWS);
        for (ptrdiff_t b = running.begin; b < running.end; b += size) {
            Range block = {b, min_size(b + size, running.end)};
            run_gates(pass, before, step, block, from_x);
            from_x += length_of(block) * pass->stride;
            if (crew_meet(pass->share.group))
                return;
            if (layer->weight_hr) {
                run_projection(pass, step, block);
                crew_meet(pass->share.group);
            }
        }
    }
}

static void cut_own_scratch(Arena *arena, Pass *pass) {
    const ptrdiff_t sequences = length_of(pass->sequences);
    pass->stride = scratch_stride(gate_count(pass->layer->cell) * length_of(pass->share.units));
    pass->chunk_rows = min_size(max_size(BLOCK_ROWS, sequences), sequences * pass->layer->steps);
    pass->from_x = arena_cut(arena, pass->chunk_rows * pass->stride);
    pass->from_h = arena_cut(arena, min_size(BLOCK_ROWS, sequences) * pass->stride);
    ptrdiff_t room = 0;
    for (int i = 0; i < WEIGHTS; i++)
        room = max_size(room, room_for(&pass->weights[i].packed));
    pass->room = arena_cut(arena, room);
}

static Status run_worker(const void *context, Worker worker) {
    const Job *job = context;
    const Recurrence *layer = &job->call->layer;
    const Crew team = whole_team(&job->meetings->team, worker);
    const Share share = share_in_group(layer, job->meetings, worker,
                                       members_per_group(layer, 1, worker.size, job->members));
    Pass pass = {.job = job,
                 .layer = layer,
                 .share = share,
                 .sequences =
                     share_of_sequences(layer, (Range){0, layer->batch}, share.packers.rank,
                                        worker.size / share.group.size)};
    for (int i = 0; i < WEIGHTS; i++) {
        pass.weights[i] =
            slice_of(job->weights[i], &share, i == PROJECTION ? share.outputs : share.units);
        pack_slice(&pass.weights[i], share.packers, team);
    }
    Arena arena = {0};
    cut_own_scratch(&arena, &pass);
    const bool ready = team_is_ready(&job->meetings->team, worker, arena_open(&arena));
    if (ready) {
        cut_own_scratch(&arena, &pass);
        if (IS_NARROW(job->format)) {
            for (int i = 0; i < WEIGHTS; i++)
                narrow_packed(&pass.weights[i].packed, share.packers);
            crew_meet(team);
        }
        run_steps(&pass);
    }
    buffer_give(arena.memory);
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

    const int wanted = recurrent_threads(layer);
    const int members = members_per_group(layer, 1, wanted, wanted);
    const int threads = (int)min_size(wanted, members * max_size(layer->batch, 1));
    Meetings meetings = {0};
    Job job = {call, &meetings, narrow_format(), .members = members};
    Arena shared = {0};
    cut_shared_scratch(&shared, &job);
    if (!arena_open(&shared))
        return STATUS_NO_MEMORY;
    cut_shared_scratch(&shared, &job);
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads, run_worker, &job);
    float_mode_set(mode);
    buffer_give(shared.memory);
    if (status == STATUS_OK)
        collect_final_h(layer, call->h_n);
    return status;
}
