/* The inputs of a span of steps take one product. In each step, a task is then a block of rows and
 * a group of units. Threads keep their tasks, and so their weights, and meet after every step. */
#include "kernels/frozen_strip.h"

#if REAL_BITS == 32
#include <string.h>

#include "kernels/cells.h"

enum { SPAN_ROWS = 2 * OPERAND_ROWS, GROUP_COLS = 3 * FROZEN_STRIP };

typedef struct {
    const FrozenRecurrence *call;
    ptrdiff_t hidden, outputs;
    Range span;
    real *from_x;      /* (rows of the span, gates * hidden) */
    real *unprojected; /* (batch, hidden) */
    Team *team;
} Job;

/* One thread's scratch memory. */
typedef struct {
    Operand operand;
    real *sums, *from_h, *room;
} Desk;

static ptrdiff_t first_row(const FrozenRecurrence *call, ptrdiff_t step) {
    return call->offsets ? call->offsets[step] : step * call->batch;
}

static ptrdiff_t rows_in(const FrozenRecurrence *call, ptrdiff_t step) {
    return step < 0 || step >= call->steps ? 0 : first_row(call, step + 1) - first_row(call, step);
}

static real *y_at(const FrozenRecurrence *call, ptrdiff_t step, ptrdiff_t sequence) {
    return call->y + (first_row(call, step) + sequence) * call->y_stride;
}

static const real *h_before(const Job *job, ptrdiff_t step, ptrdiff_t sequence) {
    const FrozenRecurrence *call = job->call;
    const ptrdiff_t before = call->reverse ? step + 1 : step - 1;
    return sequence < rows_in(call, before) ? y_at(call, before, sequence)
                                            : call->h + sequence * job->outputs;
}

static void advance_group(const Job *job, Desk *desk, ptrdiff_t step, Range rows, ptrdiff_t unit,
                          bool fetch_next) {
    const FrozenRecurrence *call = job->call;
    const ptrdiff_t units = min_size(unit_group(call->cell), job->hidden - unit);
    const ptrdiff_t gates = gate_count(call->cell), first = gates * unit,
                    end = first + gates * units;
    for (ptrdiff_t col = first; col < end; col += FROZEN_STRIP) {
        const Finish finish = {call->bias_hh ? call->bias_hh + col : NULL,
                               .out = desk->from_h + col - first, .activation = NO_ACTIVATION};
        multiply_strip(&(Strip){call->weight_hh, &desk->operand, col / FROZEN_STRIP,
                                fetch_next || col + FROZEN_STRIP < end, desk->sums, finish,
                                GROUP_COLS});
    }
    const ptrdiff_t span_row = first_row(call, step) - first_row(call, job->span.begin);
    for (ptrdiff_t i = rows.begin; i < rows.end; i++) {
        real *h = call->weight_hr ? job->unprojected + i * job->hidden : y_at(call, step, i);
        cell_forward(call->cell,
                     &(CellForward){
                         .units = units,
                         .from_x = job->from_x + (span_row + i) * gates * job->hidden + first,
                         .from_h = desk->from_h + (i - rows.begin) * GROUP_COLS,
                         .h_before = call->cell == CELL_GRU ? h_before(job, step, i) + unit : NULL,
                         .c = call->c ? call->c + i * job->hidden + unit : NULL,
                         .h = h + unit});
    }
}

static void project_strip(const Job *job, Desk *desk, ptrdiff_t step, Range rows, ptrdiff_t strip,
                          bool fetch_next) {
    const FrozenRecurrence *call = job->call;
    const Finish finish = {.out = y_at(call, step, rows.begin) + strip * FROZEN_STRIP,
                           .activation = NO_ACTIVATION};
    multiply_strip(&(Strip){call->weight_hr, &desk->operand, strip, fetch_next, desk->sums, finish,
                            call->y_stride});
}

/* This thread's share of a step's gates, or of its projection. */
static void run_share(const Job *job, Desk *desk, Worker worker, ptrdiff_t step, bool projects) {
    const FrozenRecurrence *call = job->call;
    const FrozenMatrix *matrix = projects ? call->weight_hr : call->weight_hh;
    const ptrdiff_t count = rows_in(call, step), group = unit_group(call->cell);
    const ptrdiff_t parts = projects ? strip_count(matrix) : divide_up(job->hidden, group);
    const ptrdiff_t blocks = row_blocks(count, OPERAND_ROWS, parts, worker.size);
    const Range tasks = share_of(blocks * parts, 1, worker.rank, worker.size);
    for (ptrdiff_t task = tasks.begin; task < tasks.end; task++) {
        const Range rows = share_of(count, 1, task / parts, blocks);
        const ptrdiff_t part = task % parts;
        if (task == tasks.begin || part == 0) {
            desk->operand.count = length_of(rows);
            for (ptrdiff_t i = rows.begin; i < rows.end; i++)
                desk->operand.rows[i - rows.begin] =
                    projects ? job->unprojected + i * job->hidden : h_before(job, step, i);
            encode_operand(&desk->operand, matrix, desk->room);
        }
        const bool fetch_next = part + 1 < parts && task + 1 < tasks.end;
        if (projects)
            project_strip(job, desk, step, rows, part, fetch_next);
        else
            advance_group(job, desk, step, rows, part * group, fetch_next);
    }
}

static Status run_span(const void *context, Worker worker) {
    const Job *job = context;
    const FrozenRecurrence *call = job->call;
    const ptrdiff_t height = min_size(call->batch, OPERAND_ROWS), steps = length_of(job->span);
    const ptrdiff_t room = max_size(operand_room(call->weight_hh, height),
                                    call->weight_hr ? operand_room(call->weight_hr, height) : 0);
    Desk desk;
    desk.operand.high_gap = 0;
    desk.sums = buffer_take((size_t)(height * (FROZEN_STRIP + GROUP_COLS) + room) * sizeof(real));
    /* A single step has no meeting at which to miss a thread. */
    const bool meets = steps > 1 || call->weight_hr;
    if (meets ? !team_is_ready(job->team, worker, desk.sums) : !desk.sums) {
        buffer_give(desk.sums);
        return STATUS_NO_MEMORY;
    }
    desk.from_h = desk.sums + height * FROZEN_STRIP;
    desk.room = desk.from_h + height * GROUP_COLS;
    const Crew crew = whole_team(job->team, worker);
    for (ptrdiff_t done = 0; done < steps; done++) {
        const ptrdiff_t step = call->reverse ? job->span.end - 1 - done : job->span.begin + done;
        if (done > 0 && crew_meet(crew))
            break;
        run_share(job, &desk, worker, step, false);
        if (call->weight_hr && crew_meet(crew))
            break;
        if (call->weight_hr)
            run_share(job, &desk, worker, step, true);
    }
    buffer_give(desk.sums);
    return STATUS_OK;
}

/* The next steps after `done` of them: one, or as many as have SPAN_ROWS rows. */
static Range next_span(const FrozenRecurrence *call, ptrdiff_t done) {
    ptrdiff_t count = 0, rows = 0;
    for (; done + count < call->steps; count++) {
        rows += rows_in(call, call->reverse ? call->steps - 1 - done - count : done + count);
        if (count > 0 && rows > SPAN_ROWS)
            break;
    }
    const ptrdiff_t begin = call->reverse ? call->steps - done - count : done;
    return (Range){begin, begin + count};
}

static void keep_last_states(const Job *job) {
    const FrozenRecurrence *call = job->call;
    for (ptrdiff_t step = 0; step < (call->reverse ? 1 : call->steps); step++)
        for (ptrdiff_t i = call->reverse ? 0 : rows_in(call, step + 1); i < rows_in(call, step);
             i++)
            memcpy(call->h + i * job->outputs, y_at(call, step, i),
                   (size_t)job->outputs * sizeof(real));
}

Status KERNEL(frozen_recurrence)(const void *arguments) {
    const FrozenRecurrence *call = arguments;
    const ptrdiff_t cols = call->weight_hh->outputs, hidden = cols / gate_count(call->cell);
    const ptrdiff_t most_rows =
        min_size(max_size(SPAN_ROWS, call->batch), first_row(call, call->steps));
    Job job = {call, hidden, call->weight_hh->inputs, .span = {0, 0}};
    job.from_x = buffer_take((size_t)(most_rows * cols + call->batch * hidden) * sizeof(real));
    if (!job.from_x)
        return STATUS_NO_MEMORY;
    job.unprojected = job.from_x + most_rows * cols;
    const FloatMode mode = flush_subnormals();
    Status status = STATUS_OK;
    for (ptrdiff_t done = 0; done < call->steps && status == STATUS_OK && !interrupted();
         done += length_of(job.span)) {
        job.span = next_span(call, done);
        const ptrdiff_t first = first_row(call, job.span.begin);
        const ptrdiff_t rows = first_row(call, job.span.end) - first;
        status = KERNEL(frozen_product)(&(FrozenProduct){
            call->weight_ih, rows, call->x + first * call->weight_ih->inputs,
            .finish = {call->bias_ih, .out = job.from_x, .activation = NO_ACTIVATION}});
        Team team = {0};
        job.team = &team;
        if (status == STATUS_OK)
            status = pool_run(threads_for_product(call->weight_hh, rows / length_of(job.span)),
                              run_span, &job);
    }
    keep_last_states(&job);
    float_mode_set(mode);
    buffer_give(job.from_x);
    return status;
}
#endif
