/* A task is a block of rows and a run of strips. A thread keeps its block prepared for as long as
 * its tasks are of that block. */
#include "kernels/frozen_strip.h"

#if REAL_BITS == 32
#include <string.h>

/* Vector multiply-adds that make claiming a task cheap. */
enum { TASK_WORK = 16000 };

typedef struct {
    const FrozenProduct *call;
    bool gathers; /* Whether a window's values have to be copied together. */
} Job;

static bool is_one_pixel(const Windows *windows) {
    for (const WindowAxis *axis = windows->axes; axis < windows->axes + SPATIAL_AXES; axis++)
        if (axis->kernel > 1 || axis->padding > 0 ||
            (axis->output - 1) * axis->stride >= axis->input)
            return false;
    return true;
}

/* Appends `count` values, or zeros for NULL. It may write a vector beyond them. */
INLINE real *append(real *to, const real *from, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i += LANES)
        vec_store(to + i, from ? vec_load_part(from + i, count - i) : vec_zero());
    return to + count;
}

static void gather_window(real *to, const FrozenProduct *call, const real *image,
                          const ptrdiff_t start[SPATIAL_AXES]) {
    const WindowAxis *axes = call->windows->axes, across = axes[2];
    const ptrdiff_t channels = call->channels;
    const Range inside = taps_inside(start[2], across.dilation, across.kernel, across.input);
    const ptrdiff_t run = across.dilation == 1 ? length_of(inside) : 1;
    for (ptrdiff_t i = 0; i < axes[0].kernel; i++)
        for (ptrdiff_t j = 0; j < axes[1].kernel; j++) {
            const ptrdiff_t z = start[0] + i * axes[0].dilation,
                            y = start[1] + j * axes[1].dilation;
            if ((size_t)z >= (size_t)axes[0].input || (size_t)y >= (size_t)axes[1].input) {
                to = append(to, NULL, across.kernel * channels);
                continue;
            }
            const ptrdiff_t pixel = (z * axes[1].input + y) * across.input + start[2];
            to = append(to, NULL, inside.begin * channels);
            for (ptrdiff_t tap = inside.begin; tap < inside.end; tap += run)
                to = append(to, image + (pixel + tap * across.dilation) * channels, run * channels);
            to = append(to, NULL, (across.kernel - inside.end) * channels);
        }
}

static ptrdiff_t window_stride(const FrozenMatrix *matrix) {
    return scratch_stride(matrix->inputs + LANES);
}

static void list_windows(Operand *operand, const Job *job, ptrdiff_t first, real *room) {
    const FrozenProduct *call = job->call;
    const WindowAxis *axes = call->windows->axes;
    const ptrdiff_t image_size = axes[0].input * axes[1].input * axes[2].input * call->channels;
    ptrdiff_t position[SPATIAL_AXES], start[SPATIAL_AXES];
    for (int a = SPATIAL_AXES - 1; a >= 0; a--) {
        position[a] = first % axes[a].output;
        first /= axes[a].output;
    }
    const real *image = call->x + first * image_size;
    for (ptrdiff_t i = 0; i < operand->count; i++) {
        for (int a = 0; a < SPATIAL_AXES; a++)
            start[a] = position[a] * axes[a].stride - axes[a].padding;
        if (job->gathers) {
            gather_window(room, call, image, start);
            operand->rows[i] = room;
            room += window_stride(call->matrix);
        } else {
            const ptrdiff_t pixel =
                (start[0] * axes[1].input + start[1]) * axes[2].input + start[2];
            operand->rows[i] = image + pixel * call->channels;
        }
        int a = SPATIAL_AXES - 1;
        for (; a >= 0 && ++position[a] == axes[a].output; a--)
            position[a] = 0;
        if (a < 0)
            image += image_size;
    }
}

static void prepare(Operand *operand, const Job *job, Range rows, real *room) {
    const FrozenProduct *call = job->call;
    operand->count = length_of(rows);
    if (call->windows) {
        list_windows(operand, job, rows.begin, room);
        return;
    }
    for (ptrdiff_t i = 0; i < operand->count; i++)
        operand->rows[i] = call->x + (rows.begin + i) * call->matrix->inputs;
    encode_operand(operand, call->matrix, room);
}

/* A short last strip can leave the threads' shares of the columns uneven. They then share rows. */
static ptrdiff_t block_count(const FrozenProduct *call, int threads) {
    const ptrdiff_t strips = strip_count(call->matrix), outputs = call->matrix->outputs;
    const ptrdiff_t blocks = row_blocks(call->rows, OPERAND_ROWS, strips, threads);
    const bool is_uneven = round_up(strips, threads) * FROZEN_STRIP > outputs + outputs / 5;
    return is_uneven && call->rows >= 4 * threads ? round_up(blocks, threads) : blocks;
}

static Status run_tasks(const void *context, Worker worker) {
    const Job *job = context;
    const FrozenProduct *call = job->call;
    const FrozenMatrix *matrix = call->matrix;
    const ptrdiff_t strips = strip_count(matrix);
    const ptrdiff_t blocks = block_count(call, worker.size);
    const ptrdiff_t height = divide_up(call->rows, blocks);
    const ptrdiff_t work = (height + 3) * strips * term_count(matrix) * (FROZEN_STRIP / LANES);
    const ptrdiff_t runs = min_size(strips, round_up(divide_up(work, TASK_WORK), worker.size));
    const ptrdiff_t room =
        job->gathers ? height * window_stride(matrix) : operand_room(matrix, height);
    real *sums = buffer_take((size_t)(height * FROZEN_STRIP + room) * sizeof(real));
    if (!sums)
        return STATUS_NO_MEMORY;

    Operand operand;
    operand.high_gap = 0;
    Strip strip = {matrix, &operand, .sums = sums, .stride = matrix->outputs};
    const ptrdiff_t last_own = share_of(blocks * runs, 1, worker.rank, worker.size).end - 1;
    ptrdiff_t prepared = -1;
    for (Claims claims = claims_of(worker, blocks * runs); claim_task(&claims);) {
        const ptrdiff_t block = claims.task / runs;
        const Range rows = share_of(call->rows, 1, block, blocks);
        const Range run = share_of(strips, 1, claims.task % runs, runs);
        if (block != prepared)
            prepare(&operand, job, rows, sums + height * FROZEN_STRIP);
        prepared = block;
        for (strip.strip = run.begin; strip.strip < run.end; strip.strip++) {
            strip.fetch_next = strip.strip + 1 < (claims.task < last_own ? strips : run.end);
            strip.finish =
                finish_from(call->finish, rows.begin, strip.strip * FROZEN_STRIP, strip.stride);
            multiply_strip(&strip);
        }
    }
    buffer_give(sums);
    return STATUS_OK;
}

Status KERNEL(frozen_product)(const void *arguments) {
    const FrozenProduct *call = arguments;
    const Job job = {call, call->windows && !is_one_pixel(call->windows)};
    const FloatMode mode = flush_subnormals();
    const Status status = pool_run(threads_for_product(call->matrix, call->rows), run_tasks, &job);
    float_mode_set(mode);
    return status;
}
#endif
