/* winograd.h explains the method. Here the filters come transformed, so larger patches pay too. A
 * task is a block of patches and a strip of target channels. */
#include "kernels/frozen_strip.h"

#if REAL_BITS == 32
#include <string.h>

enum { MOST_SIDE = 4, MOST_SPAN = MOST_SIDE + 2 };

/* One thread's patches and scratch memory: a matrix for each point, with a row for each patch. */
typedef struct {
    const FrozenWinograd *call;
    ptrdiff_t down, across; /* Patches in an image. */
    Range patches;
    real *sources, *sums;
    const real *zeros;
    ptrdiff_t row_step, source_step, sum_step;
} Block;

/* A patch's image and first target pixel. */
typedef struct {
    ptrdiff_t image, y, x;
} Corner;

INLINE Corner corner_of(const Block *block, ptrdiff_t patch, int side) {
    const ptrdiff_t row = patch / block->across;
    return (Corner){row / block->down, row % block->down * side, patch % block->across * side};
}

/* The points of side + 2 source values along one axis (Lavin and Gray, 2016). */
INLINE void to_points(vec *d, int side) {
    const vec d0 = d[0], d1 = d[1], d2 = d[2], d3 = d[3];
    if (side == 2) {
        d[0] = d0 - d2, d[1] = d1 + d2, d[2] = d2 - d1, d[3] = d1 - d3;
        return;
    }
    const vec d4 = d[4], even = d4 - 4 * d2, odd = d3 - 4 * d1, far = d4 - d2, near = d3 - d1;
    d[0] = 4 * (d0 - d2) + far;
    d[1] = even + odd, d[2] = even - odd;
    d[3] = far + 2 * near, d[4] = far - 2 * near;
    d[5] = d[5] - d3 - 4 * near;
}

/* The first `side` become the target values. */
INLINE void from_points(vec *m, int side) {
    const vec sum = m[1] + m[2], difference = m[1] - m[2];
    if (side == 2) {
        m[0] += sum, m[1] = difference - m[3];
        return;
    }
    const vec far_sum = m[3] + m[4], far_difference = m[3] - m[4];
    m[0] += sum + far_sum;
    m[1] = difference + 2 * far_difference;
    m[2] = sum + 4 * far_sum;
    m[3] = difference + 8 * far_difference + m[5];
}

INLINE void transform_patch(const Block *block, ptrdiff_t patch, real *to, int side) {
    const WindowAxis down = block->call->windows.axes[1], across = block->call->windows.axes[2];
    const ptrdiff_t channels = block->call->matrix->inputs, step = block->source_step;
    const Corner corner = corner_of(block, patch, side);
    const int span = side + 2;
    const real *pixels[MOST_SPAN][MOST_SPAN];
    for (int i = 0; i < span; i++)
        for (int j = 0; j < span; j++) {
            const ptrdiff_t y = corner.y - down.padding + i, x = corner.x - across.padding + j;
            const ptrdiff_t pixel = (corner.image * down.input + y) * across.input + x;
            const bool inside = (size_t)y < (size_t)down.input && (size_t)x < (size_t)across.input;
            pixels[j][i] = inside ? block->call->x + pixel * channels : block->zeros;
        }
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        vec grid[MOST_SPAN][MOST_SPAN], line[MOST_SPAN];
        for (int j = 0; j < span; j++) {
            UNROLLED for (int i = 0; i < span; i++) {
                line[i] = vec_load_part(pixels[j][i] + c, channels - c);
            }
            to_points(line, side);
            UNROLLED for (int i = 0; i < span; i++) {
                grid[i][j] = line[i];
            }
        }
        for (int i = 0; i < span; i++) {
            UNROLLED for (int j = 0; j < span; j++) {
                line[j] = grid[i][j];
            }
            to_points(line, side);
            UNROLLED for (int j = 0; j < span; j++) {
                vec_store(to + (i * span + j) * step + c, line[j]);
            }
        }
    }
}

INLINE void finish_patch(const Block *block, ptrdiff_t patch, const real *sums, Range cols,
                         int side) {
    const WindowAxis down = block->call->windows.axes[1], across = block->call->windows.axes[2];
    const ptrdiff_t channels = block->call->channels, step = block->sum_step;
    const Corner corner = corner_of(block, patch, side);
    const ptrdiff_t height = min_size(side, down.output - corner.y);
    const ptrdiff_t width = min_size(side, across.output - corner.x);
    const ptrdiff_t pixel = (corner.image * down.output + corner.y) * across.output + corner.x;
    const Finish finish = finish_from(block->call->finish, pixel, cols.begin, channels);
    const vec floor = vec_splat(finish.activation == ACTIVATION_RELU ? 0 : -INFINITY);
    const int span = side + 2;
    for (ptrdiff_t c = 0; c < length_of(cols); c += LANES) {
        const ptrdiff_t count = length_of(cols) - c;
        const vec bias = finish.bias ? vec_load_part(finish.bias + c, count) : vec_zero();
        vec grid[MOST_SIDE][MOST_SPAN], line[MOST_SPAN];
        for (int j = 0; j < span; j++) {
            UNROLLED for (int i = 0; i < span; i++) {
                line[i] = vec_load(sums + (i * span + j) * step + c);
            }
            from_points(line, side);
            UNROLLED for (int i = 0; i < side; i++) {
                grid[i][j] = line[i];
            }
        }
        for (ptrdiff_t i = 0; i < height; i++) {
            UNROLLED for (int j = 0; j < span; j++) {
                line[j] = grid[i][j];
            }
            from_points(line, side);
            UNROLLED for (int j = 0; j < side; j++) {
                const ptrdiff_t at = (i * across.output + j) * channels + c;
                if (j >= width)
                    continue;
                vec y = line[j] + bias;
                if (finish.residual)
                    y += vec_load_part(finish.residual + at, count);
                vec_store_part(finish.out + at, vec_max(floor, y), count);
            }
        }
    }
    if (finish.activation > ACTIVATION_RELU)
        for (ptrdiff_t i = 0; i < height; i++)
            for (ptrdiff_t j = 0; j < width; j++)
                activate_finished(&finish, finish.out + (i * across.output + j) * channels,
                                  length_of(cols));
}

static void transform_block(const Block *block) {
    real *to = block->sources;
    for (ptrdiff_t i = block->patches.begin; i < block->patches.end; i++, to += block->row_step)
        if (block->call->side == 2)
            transform_patch(block, i, to, 2);
        else
            transform_patch(block, i, to, MOST_SIDE);
}

static void convolve_strip(const Block *block, ptrdiff_t number, bool fetch_next) {
    const FrozenWinograd *call = block->call;
    const int points = (call->side + 2) * (call->side + 2);
    Operand operand;
    operand.count = length_of(block->patches);
    operand.high_gap = 0;
    for (int point = 0; point < points; point++) {
        for (ptrdiff_t i = 0; i < operand.count; i++)
            operand.rows[i] = block->sources + point * block->source_step + i * block->row_step;
        multiply_strip(&(Strip){call->matrix, &operand, number * points + point,
                                fetch_next || point + 1 < points,
                                .sums = block->sums + point * block->sum_step});
    }
    const Range cols = {number * FROZEN_STRIP,
                        min_size((number + 1) * FROZEN_STRIP, call->channels)};
    const real *sums = block->sums;
    for (ptrdiff_t i = block->patches.begin; i < block->patches.end; i++, sums += FROZEN_STRIP)
        if (call->side == 2)
            finish_patch(block, i, sums, cols, 2);
        else
            finish_patch(block, i, sums, cols, MOST_SIDE);
}

static ptrdiff_t patches_along(const FrozenWinograd *call, int axis) {
    return divide_up(call->windows.axes[axis].output, call->side);
}

static ptrdiff_t patch_count(const FrozenWinograd *call) {
    return call->windows.batch * patches_along(call, 1) * patches_along(call, 2);
}

/* Few enough that a block stays in the second-level cache, unless the filters do not: reading
 * those once for each block is then the larger cost. */
static ptrdiff_t most_patches(const FrozenMatrix *matrix) {
    return strip_count(matrix) * strip_bytes(matrix) <= l2_cache_bytes() ? 3 * TILE_ROWS
                                                                         : 9 * TILE_ROWS;
}

static Status run_tasks(const void *context, Worker worker) {
    const FrozenWinograd *call = context;
    const ptrdiff_t points = (call->side + 2) * (call->side + 2), patches = patch_count(call);
    const ptrdiff_t strips = divide_up(call->channels, FROZEN_STRIP);
    const ptrdiff_t most = most_patches(call->matrix);
    const ptrdiff_t blocks = patches <= most && strips % worker.size == 0
                                 ? 1
                                 : row_blocks(patches, most, strips, worker.size);
    const ptrdiff_t height = divide_up(patches, blocks);
    Block block = {call, patches_along(call, 1), patches_along(call, 2),
                   .row_step = scratch_stride(call->matrix->inputs),
                   .sum_step = scratch_stride(height * FROZEN_STRIP)};
    block.source_step = scratch_stride(height * block.row_step);
    real *zeros = buffer_take(
        (size_t)(block.row_step + points * (block.source_step + block.sum_step)) * sizeof(real));
    if (!zeros)
        return STATUS_NO_MEMORY;
    block.zeros = memset(zeros, 0, (size_t)block.row_step * sizeof(real));
    block.sources = zeros + block.row_step;
    block.sums = block.sources + points * block.source_step;

    ptrdiff_t prepared = -1;
    for (Claims claims = claims_of(worker, blocks * strips); claim_task(&claims);) {
        if (claims.task / strips != prepared) {
            prepared = claims.task / strips;
            block.patches = share_of(patches, 1, prepared, blocks);
            transform_block(&block);
        }
        convolve_strip(&block, claims.task % strips, claims.task % strips + 1 < strips);
    }
    buffer_give(zeros);
    return STATUS_OK;
}

Status KERNEL(frozen_winograd)(const void *arguments) {
    const FrozenWinograd *call = arguments;
    const FloatMode mode = flush_subnormals();
    const Status status =
        pool_run(threads_for_product(call->matrix, patch_count(call)), run_tasks, call);
    float_mode_set(mode);
    return status;
}
#endif
