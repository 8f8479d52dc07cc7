/* The steps run in reverse, a chunk at a time. Each chunk's gate gradients are turned into input
 * and weight gradients while they are still in cache, so they are never stored whole. */
#include <string.h>

#include "kernels/cells.h"
#include "kernels/gemm.h"
#include "kernels/recurrent_plan.h"
#include "kernels/step_product.h"

/* A chunk's rows are the terms of the weight gradients' sums. */
enum { CHUNK_ROWS = TILE_DEPTH };

typedef struct {
    const RecurrentBackward *call;
    Team *team;
    ptrdiff_t chunk_rows, gate_stride, h_stride;
    /* These have one row for each row of a chunk. The last two serve the projection. */
    real *d_from_x, *d_from_h, *h_before, *d_projected, *unprojected;
} Job;

typedef struct {
    const Job *job;
    const Recurrence *layer;
    Share share;
    Packed hh, hr;
    real *d_unprojected; /* This worker's units, for each row of a block. */
    ptrdiff_t chunk_start;
} Pass;

static void multiply_block(Pass *pass, real *out, ptrdiff_t out_stride, const real *chunk,
                           ptrdiff_t chunk_stride, Step step, Range block, Packed *weights,
                           bool accumulate) {
    const real *rows[BLOCK_ROWS];
    for (ptrdiff_t i = 0; i < length_of(block); i++) {
        ptrdiff_t row = step.first + sequence_at(&pass->share, block.begin + i);
        rows[i] = chunk + (row - pass->chunk_start) * chunk_stride;
    }
    step_product(out, out_stride, rows, length_of(block), weights, NULL, accumulate);
}

static void undo_projection(Pass *pass, Step step, Range block) {
    const Job *job = pass->job;
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    const real *d_h = job->call->d_h, *d_y = job->call->d_y;
    for (ptrdiff_t i = block.begin; i < block.end; i++) {
        ptrdiff_t b = sequence_at(share, i), row = step.first + b;
        real *total = job->d_projected + (row - pass->chunk_start) * job->h_stride;
        for (ptrdiff_t j = share->outputs.begin; j < share->outputs.end; j += LANES) {
            ptrdiff_t count = share->outputs.end - j;
            vec sum = vec_load_part(d_h + b * layer->outputs + j, count);
            if (d_y)
                sum += vec_load_part(d_y + row * layer->y_stride + j, count);
            vec_store_part(total + j, sum, count);
        }
    }
    barrier_wait(share->step_barrier, share->members);
    multiply_block(pass, pass->d_unprojected, length_of(share->units), job->d_projected,
                   job->h_stride, step, block, &pass->hr, false);
}

static void undo_gates(Pass *pass, Step before, Step step, Range block) {
    const Job *job = pass->job;
    const RecurrentBackward *call = job->call;
    const Recurrence *layer = pass->layer;
    const Range outputs = pass->share.outputs;
    const ptrdiff_t hidden = layer->hidden, unit = pass->share.units.begin;
    const real *cells = layer->cells;
    CellBackward cell = {.units = length_of(pass->share.units), .gate_stride = hidden};
    for (ptrdiff_t i = block.begin; i < block.end; i++) {
        ptrdiff_t b = sequence_at(&pass->share, i), row = step.first + b;
        ptrdiff_t in_chunk = row - pass->chunk_start;
        const real *h_before = h_after(layer, before, b);
        memcpy(job->h_before + in_chunk * job->h_stride + outputs.begin, h_before + outputs.begin,
               (size_t)length_of(outputs) * sizeof(real));

        if (layer->weight_hr) {
            cell.d_h = pass->d_unprojected + (i - block.begin) * cell.units;
            cell.unprojected = job->unprojected + in_chunk * hidden + unit;
        } else {
            cell.d_h = (real *)call->d_h + b * hidden + unit;
            cell.d_y = call->d_y ? (const real *)call->d_y + row * layer->y_stride + unit : NULL;
            cell.h = h_after(layer, step, b) + unit;
            cell.h_before = h_before + unit;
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
        cell.d_from_x = job->d_from_x + in_chunk * job->gate_stride + unit;
        cell.d_from_h = job->d_from_h + in_chunk * job->gate_stride + unit;
        cell_backward(layer->cell, &cell);
    }
}

static void undo_step(Pass *pass, ptrdiff_t turn) {
    const Job *job = pass->job;
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    Step before = step_at(layer, turn - 1), step = step_at(layer, turn);
    ptrdiff_t count = own_count(share, step.count), size = even_block(count, BLOCK_ROWS);
    for (ptrdiff_t i = 0; i < count; i += size) {
        Range block = {i, min_size(i + size, count)};
        if (layer->weight_hr)
            undo_projection(pass, step, block);
        undo_gates(pass, before, step, block);
        barrier_wait(share->step_barrier, share->members);
        real *d_h = (real *)job->call->d_h + sequence_at(share, i) * layer->outputs;
        multiply_block(pass, d_h + share->outputs.begin, share->groups * layer->outputs,
                       job->d_from_h, job->gate_stride, step, block, &pass->hh,
                       layer->cell == CELL_GRU);
    }
}

/* This worker's share of the chunk's contribution to every gradient but those of the states. */
static void add_chunk(const Job *job, Range rows, bool is_first, Worker worker, void *scratch) {
    const RecurrentBackward *call = job->call;
    const Recurrence *layer = &call->layer;
    const ptrdiff_t count = length_of(rows), inputs = layer->inputs, outputs = layer->outputs;
    const ptrdiff_t hidden = layer->hidden, width = gate_count(layer->cell) * hidden;
    const ptrdiff_t stride = job->gate_stride;
    static const real one = 1;
    const Matrix ones = {&one, 0, 0}, x = {(const real *)layer->x + rows.begin * inputs, inputs, 1};
    const bool add = !is_first, own_bias_hh = job->d_from_h != job->d_from_x || !call->d_bias_ih;
    real *d_x = call->d_x ? (real *)call->d_x + rows.begin * inputs : NULL;

    const Gemm products[] = {
        {1, width, count, ones, {job->d_from_x, stride, 1}, NULL, call->d_bias_ih, width, add},
        {1,
         width,
         count,
         ones,
         {job->d_from_h, stride, 1},
         NULL,
         own_bias_hh ? call->d_bias_hh : NULL,
         width,
         add},
        {width,
         outputs,
         count,
         {job->d_from_h, 1, stride},
         {job->h_before, job->h_stride, 1},
         NULL,
         call->d_weight_hh,
         outputs,
         add},
        {width, inputs, count, {job->d_from_x, 1, stride}, x, NULL, call->d_weight_ih, inputs, add},
        {outputs,
         hidden,
         count,
         {job->d_projected, 1, job->h_stride},
         {job->unprojected, hidden, 1},
         NULL,
         call->d_weight_hr,
         hidden,
         add},
        {count,
         inputs,
         width,
         {job->d_from_x, stride, 1},
         {layer->weight_ih, inputs, 1},
         NULL,
         d_x,
         inputs,
         call->add_to_d_x},
    };
    for (size_t i = 0; i < sizeof products / sizeof *products; i++)
        if (products[i].c)
            gemm_share(&products[i], worker, scratch);
}

/* The rows of the steps that run in turns `first` to `last`, inclusive. */
static Range rows_of_turns(const Recurrence *layer, ptrdiff_t first, ptrdiff_t last) {
    Step low = step_at(layer, layer->reverse ? last : first);
    Step high = step_at(layer, layer->reverse ? first : last);
    return (Range){low.first, high.first + high.count};
}

static void run_chunks(Pass *pass, Worker worker, void *gemm_scratch) {
    const Job *job = pass->job;
    const Recurrence *layer = pass->layer;
    ptrdiff_t last = layer->steps - 1;
    do { /* At least once, so that a batch without steps still gets its zero gradients. */
        ptrdiff_t first = last;
        while (first > 0 && length_of(rows_of_turns(layer, first - 1, last)) <= job->chunk_rows)
            first--;
        Range rows = rows_of_turns(layer, first, last);
        pass->chunk_start = rows.begin;
        for (ptrdiff_t turn = last; turn >= first; turn--)
            undo_step(pass, turn);
        barrier_wait(&job->team->everyone, worker.size);
        add_chunk(job, rows, last == layer->steps - 1, worker, gemm_scratch);
        barrier_wait(&job->team->everyone, worker.size);
        last = first - 1;
    } while (last >= 0);
}

static Packed reserve_packed(Scratch *scratch, ptrdiff_t depth, Range cols) {
    real *panels = scratch_take(scratch, packed_size(depth, length_of(cols)));
    return (Packed){.panels = panels, .depth = depth, .cols = length_of(cols)};
}

static Status run_worker(const void *context, Worker worker) {
    const Job *job = context;
    const Recurrence *layer = &job->call->layer;
    Pass pass = {.job = job, .layer = layer, .share = recurrent_share(layer, job->team, worker)};
    Range units = pass.share.units, outputs = pass.share.outputs;
    ptrdiff_t sequences = own_count(&pass.share, layer->batch);

    Scratch scratch = {0};
    void *gemm_scratch = scratch_take(&scratch, (ptrdiff_t)(gemm_scratch_bytes() / sizeof(real)));
    if (sequences > 0)
        pass.hh = reserve_packed(&scratch, gate_count(layer->cell) * layer->hidden, outputs);
    if (sequences > 0 && layer->weight_hr) {
        pass.hr = reserve_packed(&scratch, layer->outputs, units);
        pass.d_unprojected = scratch_take(&scratch, BLOCK_ROWS * length_of(units));
    }
    bool ready = team_is_ready(job->team, worker, &scratch);
    if (ready) {
        if (pass.hh.panels)
            pack_panels(pass.hh.panels, (const real *)layer->weight_hh + outputs.begin,
                        pass.hh.depth, pass.hh.cols, layer->outputs, 1);
        if (pass.hr.panels)
            pack_panels(pass.hr.panels, (const real *)layer->weight_hr + units.begin, pass.hr.depth,
                        pass.hr.cols, layer->hidden, 1);
        run_chunks(&pass, worker, gemm_scratch);
    }
    scratch_give(&scratch);
    return ready ? STATUS_OK : STATUS_NO_MEMORY;
}

Status KERNEL(recurrent_backward)(const void *arguments) {
    const RecurrentBackward *call = arguments;
    const Recurrence *layer = &call->layer;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden;
    const ptrdiff_t rows = min_size(max_size(CHUNK_ROWS, layer->batch), total_rows(layer));
    Team team = {0};
    Job job = {.call = call,
               .team = &team,
               .chunk_rows = rows,
               .gate_stride = scratch_stride(width),
               .h_stride = scratch_stride(layer->outputs)};
    Scratch shared = {0};
    job.d_from_x = scratch_take(&shared, rows * job.gate_stride);
    job.d_from_h =
        layer->cell == CELL_GRU ? scratch_take(&shared, rows * job.gate_stride) : job.d_from_x;
    job.h_before = scratch_take(&shared, rows * job.h_stride);
    if (layer->weight_hr) {
        job.d_projected = scratch_take(&shared, rows * job.h_stride);
        job.unprojected = scratch_take(&shared, rows * layer->hidden);
    }

    FloatMode mode = flush_subnormals();
    Status status =
        shared.failed ? STATUS_NO_MEMORY : pool_run(recurrent_threads(layer), run_worker, &job);
    float_mode_set(mode);
    scratch_give(&shared);
    if (status == STATUS_OK && layer->cell != CELL_GRU && call->d_bias_ih && call->d_bias_hh)
        memcpy(call->d_bias_hh, call->d_bias_ih, (size_t)width * sizeof(real));
    return status;
}
