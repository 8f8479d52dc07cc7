/* The steps run in reverse, a chunk at a time. Each chunk's gate gradients are turned into input
 * and weight gradients while they are still in cache, so they are never stored whole. */
#include "kernels/cells.h"
#include "kernels/recurrent_chunk.h"

/* A chunk's rows are the terms of the weight gradients' sums. More of them save passes over those
 * gradients, as long as the chunk's inputs still fit a second-level cache. */
enum { LEAST_CHUNK_ROWS = TILE_DEPTH / 2, CHUNK_INPUT_BYTES = 768 << 10 };

typedef struct {
    ChunkBuffers *buffers;
    Team *team;
} Job;

typedef struct {
    ChunkBuffers *buffers;
    const Recurrence *layer;
    Share share;
    Packed hh, hr;
    real *d_unprojected; /* This worker's units, for each row of a block. */
    real *unprojected;   /* The same for one row. */
    Chunk chunk;
} Pass;

static void multiply_block(Pass *pass, real *out, ptrdiff_t out_stride, const real *chunk,
                           ptrdiff_t chunk_stride, Step step, Range block, Packed *weights,
                           bool accumulate) {
    const real *rows[BLOCK_ROWS];
    for (ptrdiff_t i = 0; i < length_of(block); i++) {
        ptrdiff_t row = step.first + sequence_at(&pass->share, block.begin + i);
        rows[i] = chunk + (row - pass->chunk.rows.begin) * chunk_stride;
    }
    step_product(out, out_stride, rows, length_of(block), weights, NULL, accumulate);
}

static void undo_projection(Pass *pass, Step step, Range block) {
    const ChunkBuffers *buffers = pass->buffers;
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    const real *d_h = buffers->call->d_h, *d_y = buffers->call->d_y;
    for (ptrdiff_t i = block.begin; i < block.end; i++) {
        ptrdiff_t b = sequence_at(share, i), row = step.first + b;
        real *total = buffers->d_projected + (row - pass->chunk.rows.begin) * buffers->h_stride;
        for (ptrdiff_t j = share->outputs.begin; j < share->outputs.end; j += LANES) {
            ptrdiff_t count = share->outputs.end - j;
            vec sum = vec_load_part(d_h + b * layer->outputs + j, count);
            if (d_y)
                sum += vec_load_part(d_y + row * layer->y_stride + j, count);
            vec_store_part(total + j, sum, count);
        }
    }
    barrier_wait(share->step_barrier, share->members);
    multiply_block(pass, pass->d_unprojected, length_of(share->units), buffers->d_projected,
                   buffers->h_stride, step, block, &pass->hr, false);
}

static void undo_gates(Pass *pass, Step before, Step step, Range block) {
    const ChunkBuffers *buffers = pass->buffers;
    const RecurrentBackward *call = buffers->call;
    const Recurrence *layer = pass->layer;
    const ptrdiff_t hidden = layer->hidden, unit = pass->share.units.begin;
    const real *cells = layer->cells;
    CellBackward cell = {.units = length_of(pass->share.units), .gate_stride = hidden};
    for (ptrdiff_t i = block.begin; i < block.end; i++) {
        ptrdiff_t b = sequence_at(&pass->share, i), row = step.first + b;
        ptrdiff_t in_chunk = row - pass->chunk.rows.begin;
        if (layer->weight_hr) {
            cell.d_h = pass->d_unprojected + (i - block.begin) * cell.units;
            cell.unprojected = pass->unprojected;
        } else {
            cell.d_h = (real *)call->d_h + b * hidden + unit;
            cell.d_y = call->d_y ? (const real *)call->d_y + row * layer->y_stride + unit : NULL;
            cell.h = h_after(layer, step, b) + unit;
            cell.h_before = h_after(layer, before, b) + unit;
        }
        if (layer->gates) {
            cell.gates = (const real *)layer->gates + row * gate_count(layer->cell) * hidden + unit;
            cell.cell = cells + row * hidden + unit;
        }
        if (layer->cell == CELL_LSTM) {
            cell.d_c = (real *)call->d_c + b * hidden + unit;
            cell.c_before = b < before.count ? cells + (before.first + b) * hidden + unit
                                             : (const real *)layer->c0 + b * hidden + unit;
        }
        cell.d_from_x = buffers->d_from_x + in_chunk * buffers->gate_stride + unit;
        cell.d_from_h = buffers->d_from_h + in_chunk * buffers->gate_stride + unit;
        cell_backward(layer->cell, &cell);
        if (layer->weight_hr)
            pack_row(buffers->unprojected, length_of(pass->chunk.rows), in_chunk, pass->unprojected,
                     pass->share.units);
    }
}

static void undo_step(Pass *pass, ptrdiff_t turn) {
    const ChunkBuffers *buffers = pass->buffers;
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    Step before = step_at(layer, turn - 1), step = step_at(layer, turn);
    ptrdiff_t count = own_count(share, step.count), size = even_block(count, BLOCK_ROWS);
    for (ptrdiff_t i = 0; i < count; i += size) {
        Range block = {i, min_size(i + size, count)};
        if (layer->weight_hr)
            undo_projection(pass, step, block);
        undo_gates(pass, before, step, block);
        if (barrier_wait(share->step_barrier, share->members))
            return;
        real *d_h = (real *)buffers->call->d_h + sequence_at(share, i) * layer->outputs;
        multiply_block(pass, d_h + share->outputs.begin, share->groups * layer->outputs,
                       buffers->d_from_h, buffers->gate_stride, step, block, &pass->hh,
                       layer->cell == CELL_GRU);
    }
}

/* The rows of the steps that run in turns `first` to `last`, inclusive. */
static Range rows_of_turns(const Recurrence *layer, ptrdiff_t first, ptrdiff_t last) {
    Step low = step_at(layer, layer->reverse ? last : first);
    Step high = step_at(layer, layer->reverse ? first : last);
    return (Range){low.first, high.first + high.count};
}

/* As many turns before `end` as the buffers hold. */
static Chunk chunk_before(const Pass *pass, ptrdiff_t end) {
    const Recurrence *layer = pass->layer;
    ptrdiff_t first = end - 1;
    while (first > 0 &&
           length_of(rows_of_turns(layer, first - 1, end - 1)) <= pass->buffers->capacity)
        first--;
    return (Chunk){{first, end}, rows_of_turns(layer, first, end - 1), end == layer->steps};
}

static void run_chunks(Pass *pass, Team *team, Worker worker, real *strip) {
    ptrdiff_t end = pass->layer->steps;
    do { /* At least once, so that a batch without steps still gets its zero gradients. */
        pass->chunk = chunk_before(pass, end);
        chunk_prepare(pass->buffers, &pass->chunk, worker);
        for (; end > pass->chunk.turns.begin; end--)
            undo_step(pass, end - 1);
        if (barrier_wait(&team->everyone, worker.size))
            return;
        chunk_multiply(pass->buffers, &pass->chunk, strip);
        barrier_wait(&team->everyone, worker.size);
    } while (end > 0);
}

static Packed reserve_packed(Scratch *scratch, ptrdiff_t depth, Range cols) {
    real *panels = scratch_take(scratch, packed_size(depth, length_of(cols)));
    return (Packed){.panels = panels, .depth = depth, .cols = length_of(cols)};
}

static Status run_worker(const void *context, Worker worker) {
    const Job *job = context;
    const Recurrence *layer = &job->buffers->call->layer;
    Pass pass = {.buffers = job->buffers,
                 .layer = layer,
                 .share = recurrent_share(layer, job->team, worker)};
    Range units = pass.share.units, outputs = pass.share.outputs;
    ptrdiff_t sequences = own_count(&pass.share, layer->batch);

    Scratch scratch = {0};
    real *strip = scratch_take(&scratch, STRIP_COLS * scratch_stride(job->buffers->capacity));
    if (sequences > 0)
        pass.hh = reserve_packed(&scratch, gate_count(layer->cell) * layer->hidden, outputs);
    if (sequences > 0 && layer->weight_hr) {
        pass.hr = reserve_packed(&scratch, layer->outputs, units);
        pass.d_unprojected = scratch_take(&scratch, BLOCK_ROWS * length_of(units));
        pass.unprojected = scratch_take(&scratch, length_of(units));
    }
    bool ready = team_is_ready(job->team, worker, &scratch);
    if (ready) {
        if (pass.hh.panels)
            pack_panels(pass.hh.panels, (const real *)layer->weight_hh + outputs.begin,
                        pass.hh.depth, pass.hh.cols, layer->outputs, 1);
        if (pass.hr.panels)
            pack_panels(pass.hr.panels, (const real *)layer->weight_hr + units.begin, pass.hr.depth,
                        pass.hr.cols, layer->hidden, 1);
        run_chunks(&pass, job->team, worker, strip);
    }
    scratch_give(&scratch);
    return ready ? STATUS_OK : STATUS_NO_MEMORY;
}

static void reserve_buffers(ChunkBuffers *buffers, Scratch *scratch) {
    const Recurrence *layer = &buffers->call->layer;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden;
    ptrdiff_t rows = CHUNK_INPUT_BYTES / (ptrdiff_t)sizeof(real) / (layer->inputs + layer->outputs);
    rows = max_size(min_size(rows, TILE_DEPTH), max_size(LEAST_CHUNK_ROWS, layer->batch));
    rows = min_size(rows, total_rows(layer));
    buffers->capacity = rows;
    buffers->gate_stride = scratch_stride(width);
    buffers->h_stride = scratch_stride(layer->outputs);
    buffers->d_from_x = buffers->d_from_h = scratch_take(scratch, rows * buffers->gate_stride);
    if (layer->cell == CELL_GRU)
        buffers->d_from_h = scratch_take(scratch, rows * buffers->gate_stride);
    buffers->x = scratch_take(scratch, packed_size(rows, layer->inputs));
    buffers->h_before = scratch_take(scratch, packed_size(rows, layer->outputs));
    if (buffers->call->d_x)
        buffers->weight_ih = scratch_take(scratch, packed_size(width, layer->inputs));
    if (layer->weight_hr) {
        buffers->d_projected = scratch_take(scratch, rows * buffers->h_stride);
        buffers->unprojected = scratch_take(scratch, packed_size(rows, layer->hidden));
    }
}

Status KERNEL(recurrent_backward)(const void *arguments) {
    ChunkBuffers buffers = {.call = arguments};
    Team team = {0};
    Scratch shared = {0};
    reserve_buffers(&buffers, &shared);
    Status status = STATUS_NO_MEMORY;
    if (!shared.failed) {
        FloatMode mode = flush_subnormals();
        status =
            pool_run(recurrent_threads(&buffers.call->layer), run_worker, &(Job){&buffers, &team});
        float_mode_set(mode);
    }
    scratch_give(&shared);
    return status;
}
