/* The steps run in reverse, a chunk at a time. Each chunk's gate gradients are turned into input
 * and weight gradients while they are still in cache, so they are never stored whole.
 *
 * The shapes alone cut the batch into parts, whose weight gradients are added up at the end. Each
 * part is run by a crew of threads that shares nothing but the weights with other crews. */
#include "kernels/cells.h"
#include "kernels/recurrent_chunk.h"

enum {
    /* A chunk's rows are the terms of the weight gradients' sums. More of them save passes over
     * those gradients, as long as the chunk's inputs still fit a second-level cache. */
    LEAST_CHUNK_ROWS = TILE_DEPTH / 2,
    CHUNK_INPUT_BYTES = 768 << 10,
    MOST_PARTS = 8,
    /* The rows that repay a part's own weight gradients, and the most memory that all may take. */
    PART_ROWS = 192,
    PARTS_BYTES = 48 << 20,
};

typedef struct {
    ChunkBuffers buffers[MOST_PARTS]; /* One for each crew. */
    const RecurrentBackward *call;
    Meetings *meetings;
    Barrier *crew_barriers;
    NarrowFormat format;
    /* Crews and members are those of the threads that were asked for. A smaller team has no more.
     */
    int parts, crews, members;
    Packed ih, hh, hr;
    real *grads[MOST_PARTS][WEIGHT_GRADS];
    ptrdiff_t grad_sizes[WEIGHT_GRADS];
} Job;

typedef struct {
    const Recurrence *layer;
    Share share;
    Range sequences; /* Those of the worker's group. */
    Packed hh, hr;
    real *d_unprojected; /* This worker's units, for each row of a block. */
    real *unprojected;   /* The same for one row. */
    Chunk chunk;
} Pass;

/* Some sequences in one step. Sequence b has row `in_chunk + b` of the chunk's buffers. */
typedef struct {
    Step before, step;
    Range sequences;
    ptrdiff_t in_chunk;
} Block;

static void undo_projection(Pass *pass, const Block *block) {
    const ChunkBuffers *buffers = pass->chunk.buffers;
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    const real *d_h = pass->chunk.call->d_h, *d_y = pass->chunk.call->d_y;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t b = block->sequences.begin; b < block->sequences.end; b++) {
        real *total = buffers->d_projected + (block->in_chunk + b) * buffers->h_stride;
        for (ptrdiff_t j = share->outputs.begin; j < share->outputs.end; j += LANES) {
            ptrdiff_t count = share->outputs.end - j;
            vec sum = vec_load_part(d_h + b * layer->outputs + j, count);
            if (d_y)
                sum += vec_load_part(d_y + (block->step.first + b) * layer->y_stride + j, count);
            vec_store_part(total + j, sum, count);
        }
        list_row(&rows, total, pass->d_unprojected + rows.count * length_of(share->units));
    }
    crew_meet(share->group);
    step_product(&rows, &pass->hr, NULL, false, pass->chunk.room);
}

static void undo_gates(Pass *pass, const Block *block) {
    const ChunkBuffers *buffers = pass->chunk.buffers;
    const RecurrentBackward *call = pass->chunk.call;
    const Recurrence *layer = pass->layer;
    const Step before = block->before, step = block->step;
    const ptrdiff_t hidden = layer->hidden, unit = pass->share.units.begin;
    const real *cells = layer->cells;
    const Packed unprojected = as_deep_as(&pass->chunk, buffers->unprojected);
    CellBackward cell = {
        .units = length_of(pass->share.units), .gate_stride = hidden, .y_stride = layer->y_stride};
    for (ptrdiff_t b = block->sequences.begin; b < block->sequences.end; b++) {
        const ptrdiff_t row = step.first + b, in_chunk = block->in_chunk + b;
        if (layer->weight_hr) {
            cell.d_h = pass->d_unprojected + (b - block->sequences.begin) * cell.units;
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
        const bool fetch_next = cell.units == hidden && b + 1 < block->sequences.end;
        cell.d_gate_stride = fetch_next ? buffers->gate_stride : 0;
        cell_backward(layer->cell, &cell);
        if (layer->weight_hr)
            pack_row(&unprojected, in_chunk, pass->unprojected, pass->share.units);
    }
}

static void undo_hidden_product(Pass *pass, const Block *block) {
    const ChunkBuffers *buffers = pass->chunk.buffers;
    const Recurrence *layer = pass->layer;
    real *d_h = (real *)pass->chunk.call->d_h + pass->share.outputs.begin;
    RowList rows;
    rows.count = 0;
    for (ptrdiff_t b = block->sequences.begin; b < block->sequences.end; b++)
        list_row(&rows, buffers->d_from_h + (block->in_chunk + b) * buffers->gate_stride,
                 d_h + b * layer->outputs);
    step_product(&rows, &pass->hh, NULL, layer->cell == CELL_GRU, pass->chunk.room);
}

static void undo_steps(Pass *pass) {
    const Chunk *chunk = &pass->chunk;
    ptrdiff_t rows_before = chunk->rows;
    for (ptrdiff_t turn = chunk->turns.end - 1; turn >= chunk->turns.begin; turn--) {
        Block block = {step_at(pass->layer, turn - 1), .step = step_at(pass->layer, turn)};
        rows_before -= length_of(running_in(block.step, chunk->sequences));
        block.in_chunk = rows_before - chunk->sequences.begin;
        const Range running = running_in(block.step, pass->sequences);
        const ptrdiff_t size = even_block(length_of(running), BLOCK_ROWS);
        for (ptrdiff_t b = running.begin; b < running.end; b += size) {
            block.sequences = (Range){b, min_size(b + size, running.end)};
            if (pass->layer->weight_hr)
                undo_projection(pass, &block);
            undo_gates(pass, &block);
            if (crew_meet(pass->share.group))
                return;
            undo_hidden_product(pass, &block);
        }
    }
}

/* Moves on to the turns before the present ones, as many as the buffers hold. */
static void next_chunk(Chunk *chunk) {
    const Recurrence *layer = &chunk->call->layer;
    chunk->is_first = chunk->turns.begin == layer->steps;
    chunk->turns.end = chunk->turns.begin;
    for (chunk->rows = 0; chunk->turns.begin > 0; chunk->turns.begin--) {
        const Step step = step_at(layer, chunk->turns.begin - 1);
        const ptrdiff_t more = length_of(running_in(step, chunk->sequences));
        if (chunk->rows + more > chunk->buffers->capacity)
            break;
        chunk->rows += more;
    }
}

static void run_part(Pass *pass) {
    Chunk *chunk = &pass->chunk;
    const int members = pass->share.group.size;
    pass->sequences = share_of_sequences(pass->layer, chunk->sequences, chunk->crew.rank / members,
                                         chunk->crew.size / members);
    chunk->turns.begin = pass->layer->steps;
    do { /* At least once, so that a batch without steps still gets its zero gradients. */
        next_chunk(chunk);
        chunk_prepare(chunk);
        undo_steps(pass);
        if (crew_meet(chunk->crew))
            return;
        chunk_multiply(chunk);
        crew_meet(chunk->crew);
    } while (chunk->turns.begin > 0);
}

static void add_up_parts(const Job *job, Crew team) {
    for (int i = 0; i < WEIGHT_GRADS; i++) {
        const Range own = crew_share(team, job->grads[0][i] ? job->grad_sizes[i] : 0, LANES);
        for (ptrdiff_t j = own.begin; j < own.end; j += LANES) {
            vec sum = vec_zero();
            for (int part = 0; part < job->parts; part++)
                sum += vec_load_part(job->grads[part][i] + j, own.end - j);
            vec_store_part(job->grads[0][i] + j, sum, own.end - j);
        }
    }
}

/* Packs a share of the columns `cols` of a weight that has `whole.cols`. Returns those columns. */
static Packed pack_weight(Packed whole, const real *weight, Range cols, ptrdiff_t first_packed,
                          Crew packers, Crew team) {
    if (!whole.panels)
        return whole;
    weigh_packed(&whole, team, weight, whole.cols, whole.cols, 1);
    Packed slice = packed_columns(whole, first_packed, length_of(cols));
    if (cols.end < whole.cols || slice.cols == 0)
        slice.tail_cols = 0;
    const Range own = crew_share(packers, slice.depth, 1);
    for (ptrdiff_t k = own.begin; k < own.end; k++)
        pack_row(&slice, k, weight + k * whole.cols + cols.begin, (Range){0, slice.cols});
    return slice;
}

static void pack_weights(Pass *pass, const Job *job, Crew team) {
    const Recurrence *layer = pass->layer;
    const Share *share = &pass->share;
    pass->chunk.weight_ih =
        pack_weight(job->ih, layer->weight_ih, (Range){0, layer->inputs}, 0, team, team);
    pass->hr = pack_weight(job->hr, layer->weight_hr, share->units,
                           first_packed_col(share, share->units.begin), share->packers, team);
    pass->hh = pack_weight(job->hh, layer->weight_hh, share->outputs,
                           first_packed_col(share, share->outputs.begin), share->packers, team);
}

static void cut_own_scratch(Arena *arena, Pass *pass) {
    Chunk *chunk = &pass->chunk;
    const ChunkBuffers *buffers = chunk->buffers;
    const ptrdiff_t units = pass->layer->weight_hr ? length_of(pass->share.units) : 0;
    const Packed *matrices[] = {&pass->hh, &pass->hr, &chunk->weight_ih, &buffers->x,
                                &buffers->h_before};
    ptrdiff_t room = 0;
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++)
        room = max_size(room, room_for(matrices[i]));
    chunk->room = arena_cut(arena, room);
    chunk->places = (ptrdiff_t *)arena_cut(
        arena, divide_up(buffers->capacity * (ptrdiff_t)sizeof(ptrdiff_t), sizeof(real)));
    chunk->strip = arena_cut(arena, STRIP_ROWS * scratch_stride(buffers->capacity));
    pass->d_unprojected = arena_cut(arena, BLOCK_ROWS * units);
    pass->unprojected = arena_cut(arena, units);
}

/* The largest power of two that divides `threads`, up to `most`, which is one too. */
static int crew_count(int threads, int most) {
    return (int)min_size(threads & -threads, most);
}

static Status run_worker(const void *context, Worker worker) {
    Job *job = (Job *)context;
    const Recurrence *layer = &job->call->layer;
    const Crew team = whole_team(&job->meetings->team, worker);
    const int crews = crew_count(worker.size, job->crews), size = worker.size / crews;
    const int number = worker.rank / size;
    Pass pass = {.layer = layer,
                 .share = share_in_group(layer, job->meetings, worker,
                                         members_per_group(layer, job->parts, size, job->members)),
                 .chunk = {.call = job->call,
                           .buffers = &job->buffers[number],
                           .crew = {worker.rank % size, size, &job->crew_barriers[number]}}};
    pack_weights(&pass, job, team);
    Arena arena = {0};
    cut_own_scratch(&arena, &pass);
    const bool ready = team_is_ready(&job->meetings->team, worker, arena_open(&arena));
    if (ready) {
        cut_own_scratch(&arena, &pass);
        if (IS_NARROW(job->format)) {
            narrow_packed(&pass.chunk.weight_ih, team);
            narrow_packed(&pass.hr, pass.share.packers);
            narrow_packed(&pass.hh, pass.share.packers);
            crew_meet(team);
        }
        for (int part = number; part < job->parts; part += crews) {
            pass.chunk.sequences =
                share_of_sequences(layer, (Range){0, layer->batch}, part, job->parts);
            pass.chunk.grads = job->grads[part];
            run_part(&pass);
        }
        if (job->parts > 1) {
            crew_meet(team);
            add_up_parts(job, team);
        }
    }
    buffer_give(arena.memory);
    return ready ? STATUS_OK : STATUS_NO_MEMORY;
}

/* A power of two. Parts after the second serve only many threads, so they must cost a few almost
 * nothing. */
static int part_count(const Recurrence *layer) {
    const double bytes = weight_bytes(layer);
    const ptrdiff_t rows = total_rows(layer), step_rows = rows / max_size(layer->steps, 1);
    if (rows < 2 * PART_ROWS || 2 * bytes > PARTS_BYTES || step_rows < (bytes < (1 << 20) ? 8 : 16))
        return 1;
    int parts = 2;
    while (parts < MOST_PARTS && step_rows >= 2 * parts * 4 * TILE_ROWS &&
           rows >= 2 * parts * 8 * PART_ROWS && 2 * parts * bytes <= PARTS_BYTES)
        parts *= 2;
    return parts;
}

static void cut_chunk_buffers(Arena *arena, ChunkBuffers *buffers, const Job *job, ptrdiff_t rows) {
    const RecurrentBackward *call = job->call;
    const Recurrence *layer = &call->layer;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden;
    buffers->capacity = rows;
    buffers->gate_stride = scratch_stride(width);
    buffers->h_stride = scratch_stride(layer->outputs);
    buffers->d_from_x = buffers->d_from_h = arena_cut(arena, rows * buffers->gate_stride);
    if (layer->cell == CELL_GRU)
        buffers->d_from_h = arena_cut(arena, rows * buffers->gate_stride);
    if (call->d_weight_ih)
        buffers->x = cut_packed_by_rows(arena, job->format, width, rows, layer->inputs, 0);
    if (call->d_weight_hh)
        buffers->h_before = cut_packed_by_rows(arena, job->format, width, rows, layer->outputs, 0);
    if (layer->weight_hr) {
        buffers->d_projected = arena_cut(arena, rows * buffers->h_stride);
        buffers->unprojected = cut_packed(arena, NARROW_NONE, 0, rows, layer->hidden, 0);
    }
}

static ptrdiff_t chunk_capacity(const Recurrence *layer, int parts) {
    ptrdiff_t sequences = 0, rows = 0;
    for (int part = 0; part < parts; part++) {
        const Range own = share_of_sequences(layer, (Range){0, layer->batch}, part, parts);
        sequences = max_size(sequences, length_of(own));
        rows = max_size(rows, rows_of_sequences(layer, own));
    }
    ptrdiff_t most = CHUNK_INPUT_BYTES / (ptrdiff_t)sizeof(real) / (layer->inputs + layer->outputs);
    most = max_size(min_size(most, TILE_DEPTH), LEAST_CHUNK_ROWS);
    return min_size(max_size(most, sequences), rows);
}

static void cut_shared_scratch(Arena *arena, Job *job, ptrdiff_t capacity) {
    const Recurrence *layer = &job->call->layer;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden, rows = total_rows(layer);
    const ptrdiff_t spare = spare_cols(job->members);
    job->hh = cut_packed_by_rows(arena, job->format, rows, width, layer->outputs, spare);
    if (job->call->d_x)
        job->ih = cut_packed_by_rows(arena, job->format, rows, width, layer->inputs, 0);
    if (layer->weight_hr)
        job->hr =
            cut_packed_by_rows(arena, job->format, rows, layer->outputs, layer->hidden, spare);
    for (int crew = 0; crew < job->crews; crew++)
        cut_chunk_buffers(arena, &job->buffers[crew], job, capacity);
    for (int part = 1; part < job->parts; part++)
        for (int i = 0; i < WEIGHT_GRADS; i++)
            job->grads[part][i] = job->grads[0][i] ? arena_cut(arena, job->grad_sizes[i]) : NULL;
}

Status KERNEL(recurrent_backward)(const void *arguments) {
    const RecurrentBackward *call = arguments;
    const Recurrence *layer = &call->layer;
    const ptrdiff_t width = gate_count(layer->cell) * layer->hidden;
    const int threads = recurrent_threads(layer), parts = part_count(layer);
    const int crews = crew_count(threads, parts);
    Meetings meetings = {0};
    Barrier crew_barriers[MOST_PARTS] = {0};
    Job job = {.call = call,
               .meetings = &meetings,
               .crew_barriers = crew_barriers,
               .format = narrow_format(),
               .parts = parts,
               .crews = crews,
               .members = members_per_group(layer, parts, threads / crews, threads),
               .grads = {{call->d_weight_ih, call->d_weight_hh, call->d_weight_hr, call->d_bias_ih,
                          call->d_bias_hh}},
               .grad_sizes = {width * layer->inputs, width * layer->outputs,
                              layer->outputs * layer->hidden, width, width}};
    const ptrdiff_t capacity = chunk_capacity(layer, parts);
    Arena shared = {0};
    cut_shared_scratch(&shared, &job, capacity);
    if (!arena_open(&shared))
        return STATUS_NO_MEMORY;
    cut_shared_scratch(&shared, &job, capacity);
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads, run_worker, &job);
    float_mode_set(mode);
    buffer_give(shared.memory);
    return status;
}
