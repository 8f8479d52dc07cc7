#include "kernels/program.h"

#include <string.h>

#include "kernels/gemm.h"
#include "kernels/softmax.h"
#include "kernels/step_product.h"
#include "runtime/buffers.h"
#include "simd/random.h"
#include "simd/rows.h"

enum {
    LINE_AXES = PROGRAM_AXES - 1,
    /* The additions for which a second thread starts to pay, as in elementwise.c. */
    THREAD_GRAIN = 32768,
    DRAW_BLOCK = 2048, /* The values of one stream, as in dropout.c. */
};

INLINE ptrdiff_t line_size(const Task *task) {
    return task->instruction->shape[LINE_AXES];
}

typedef struct {
    double plain, products;
} Sums;

/* The sums of d = x - shift, and of d * y or with no y of d * d. */
INLINE Sums sums_of(const real *x, real shift, const real *y, ptrdiff_t cols) {
    enum { CHAINS = 4, STEP = CHAINS * LANES }; /* Chains hide the latency of an addition. */
    Sums sums = {0, 0};
    for (ptrdiff_t c = 0; c < cols;) {
        const ptrdiff_t end = min_size(c + CHAINS * SUM_PIECE, cols);
        vec plain[CHAINS] = {0}, products[CHAINS] = {0};
        for (; c + STEP <= end; c += STEP) {
#pragma GCC unroll 4
            for (int k = 0; k < CHAINS; k++) {
                const vec d = vec_load(x + c + k * LANES) - shift;
                plain[k] += d;
                products[k] += d * (y ? vec_load(y + c + k * LANES) : d);
            }
        }
        for (; c < end; c += LANES) {
            const vec d = vec_load_filled(x + c, cols - c, shift) - shift;
            plain[0] += d;
            products[0] += d * (y ? vec_load_part(y + c, cols - c) : d);
        }
        sums.plain += vec_sum((plain[0] + plain[1]) + (plain[2] + plain[3]));
        sums.products += vec_sum((products[0] + products[1]) + (products[2] + products[3]));
    }
    return sums;
}

static void run_normalize(const Task *task) {
    const ptrdiff_t cols = line_size(task), whole = cols / LANES * LANES;
    const double share = 1 / (double)cols, bound = BY_PRECISION(1e12, 1e120);
    const bool centered = task->instruction->option;
    FOR_EACH_LINE(task, line, LINE_AXES) {
        const real *x = line_of(task, 1, &line);
        real *y = line_of(task, 0, &line);
        const real rough_mean = centered ? (real)(sums_of(x, 0, NULL, cols).plain * share) : 0;
        const Sums sums = sums_of(x, rough_mean, NULL, cols);
        const double error = centered ? sums.plain * share : 0;
        const double variance = sums.products * share - error * error;
        const double scale =
            1 / sqrt((variance < 0 ? 0 : variance) + task->instruction->numbers[0]);
        if (!(scale < bound && scale > 1 / bound))
            *task->program->doubt = true;
        *line_of(task, 2, &line) = (real)scale;
        for (ptrdiff_t c = 0; c < whole; c += LANES)
            vec_store(y + c, (vec_load(x + c) - rough_mean - (real)error) * (real)scale);
        if (whole < cols) {
            vec deviation = vec_load_part(x + whole, cols - whole) - rough_mean - (real)error;
            vec_store_part(y + whole, deviation * (real)scale, cols - whole);
        }
    }
}

static void run_normalize_grad(const Task *task) {
    const ptrdiff_t cols = line_size(task), whole = cols / LANES * LANES, left = cols - whole;
    const double share = 1 / (double)cols;
    const bool adds = task->instruction->adds;
    FOR_EACH_LINE(task, line, LINE_AXES) {
        real *out = line_of(task, 0, &line);
        const real *grad = line_of(task, 1, &line), *y = line_of(task, 2, &line);
        const Sums sums = sums_of(grad, 0, y, cols);
        const real offset = task->instruction->option ? (real)(sums.plain * share) : 0;
        const real slope = (real)(sums.products * share), scale = *line_of(task, 3, &line);
        for (ptrdiff_t c = 0; c < whole; c += LANES) {
            const vec x = (vec_load(grad + c) - offset - vec_load(y + c) * slope) * scale;
            vec_store(out + c, adds ? x + vec_load(out + c) : x);
        }
        if (left) {
            vec x = vec_load_part(grad + whole, left) - offset;
            x = (x - vec_load_part(y + whole, left) * slope) * scale;
            vec_store_part(out + whole, adds ? x + vec_load_part(out + whole, left) : x, left);
        }
    }
}

static void run_softmax(const Task *task, bool is_gradient) {
    Softmax job = {1, line_size(task), 1, .logarithm = task->instruction->option};
    FOR_EACH_LINE(task, line, LINE_AXES) {
        job.out = line_of(task, 0, &line);
        job.grad = line_of(task, 1, &line);
        job.x = line_of(task, 1 + is_gradient, &line);
        (is_gradient ? KERNEL(softmax_grad) : KERNEL(softmax))(&job);
    }
}

static void run_argmax(const Task *task) {
    FOR_EACH_LINE(task, line, LINE_AXES) {
        const real *x = line_of(task, 1, &line);
        ptrdiff_t best = 0;
        real largest = x[0];
        for (ptrdiff_t c = 1; c < line_size(task) && !isnan(largest); c++) {
            if (!(x[c] <= largest))
                largest = x[best = c];
        }
        *line_of(task, 0, &line) = (real)best;
    }
}

static void run_draw(const Task *task) {
    const Instruction *draw = task->instruction;
    const uint64_t key = task->program->keys[draw->option];
    const uint32_t bound = word_bound(draw->numbers[0]);
    const vec scale = vec_splat((real)draw->numbers[1]);
    real *whole = line_of(task, 0, &(Line){{0}});
    FOR_EACH_LINE(task, line, LINE_AXES) {
        ptrdiff_t i = line_of(task, 0, &line) - whole;
        for (const ptrdiff_t end = i + line_size(task); i < end;) {
            const RandomStream stream = random_stream(key, (uint64_t)(i / DRAW_BLOCK));
            const ptrdiff_t stop = min_size(end, round_up(i + 1, DRAW_BLOCK));
            for (; i < stop; i += LANES) {
                ivec dropped = random_hits(stream, i % DRAW_BLOCK, bound);
                vec_store_part(whole + i, vec_select(dropped, vec_zero(), scale), stop - i);
            }
            i = stop;
        }
    }
}

static void run_lookups(const Task *task, bool scatters) {
    const ptrdiff_t cols = line_size(task);
    FOR_EACH_LINE(task, line, 3) {
        const double index = *line_of(task, 2, &line);
        if (!(index >= 0 && index < (double)task->instruction->shape[3])) {
            *task->program->doubt = true;
            continue;
        }
        const Line row = {{line.at[0], line.at[1], line.at[2], (ptrdiff_t)index}};
        real *out = line_of(task, 0, &row);
        const real *x = line_of(task, 1, &row);
        if (!scatters)
            memmove(out, x, (size_t)cols * sizeof(real));
        else if (row.at[3] != task->instruction->option)
            for (ptrdiff_t c = 0; c < cols; c += LANES)
                vec_store_part(out + c,
                               vec_load_part(out + c, cols - c) + vec_load_part(x + c, cols - c),
                               cols - c);
    }
}

INLINE const real *bias_of(const Task *task) {
    return task->instruction->operands > 3 ? line_of(task, 3, &(Line){{0}}) : NULL;
}

/* An axis of size one is contiguous whatever its stride. */
INLINE ptrdiff_t stride_of(const Task *task, int operand, int axis) {
    return task->instruction->shape[axis] > 1 ? task->operands[operand].strides[axis] : 1;
}

static Status run_product(const Task *task) {
    const int64_t *shape = task->instruction->shape;
    Gemm product = {.m = shape[2],
                    .k = shape[3],
                    .n = shape[4],
                    .bias = bias_of(task),
                    .c_stride = shape[2] > 1 ? stride_of(task, 0, 2) : shape[4],
                    .accumulate = task->instruction->adds};
    FOR_EACH_LINE(task, line, 2) {
        product.c = line_of(task, 0, &line);
        product.a = (Matrix){line_of(task, 1, &line), stride_of(task, 1, 2), stride_of(task, 1, 3)};
        product.b = (Matrix){line_of(task, 2, &line), stride_of(task, 2, 3), stride_of(task, 2, 4)};
        if (KERNEL(gemm)(&product) != STATUS_OK)
            return STATUS_NO_MEMORY;
    }
    return STATUS_OK;
}

INLINE Range own_columns(const Task *task) {
    return share_of(line_size(task), TILE_COLS, task->worker.rank, task->worker.size);
}

static void run_pack(const Task *task) {
    const Range cols = own_columns(task);
    const ptrdiff_t depth = task->instruction->shape[3], col_stride = stride_of(task, 1, 4);
    const Line first = {{0}};
    if (cols.begin < cols.end)
        pack_panels(line_of(task, 0, &first) + cols.begin * depth,
                    line_of(task, 1, &first) + cols.begin * col_stride, depth,
                    cols.end - cols.begin, stride_of(task, 1, 3), col_stride);
}

static void run_packed_product(const Task *task) {
    const Instruction *product = task->instruction;
    const Range cols = product->option & 2 ? own_columns(task) : (Range){0, line_size(task)};
    Packed matrix = {.panels = line_of(task, 2, &(Line){{0}}) + cols.begin * product->shape[3],
                     .depth = product->shape[3],
                     .cols = cols.end - cols.begin,
                     .descending = product->option & 1};
    const real *bias = bias_of(task);
    bias = bias ? bias + cols.begin : NULL;
    RowList rows;
    rows.count = 0;
    FloatMode mode = flush_subnormals();
    FOR_EACH_LINE(task, line, 3) {
        if (rows.count == BLOCK_ROWS) {
            step_product(&rows, &matrix, bias, product->adds, NULL);
            rows.count = 0;
        }
        list_row(&rows, line_of(task, 1, &line), line_of(task, 0, &line) + cols.begin);
    }
    step_product(&rows, &matrix, bias, product->adds, NULL);
    float_mode_set(mode);
}

static Status run_task(const Task *task, real *registers) {
    const InstructionKind kind = (InstructionKind)task->instruction->kind;
    switch (kind) {
    case KIND_map:
        run_map(task, registers);
        break;
    case KIND_normalize:
        run_normalize(task);
        break;
    case KIND_normalize_grad:
        run_normalize_grad(task);
        break;
    case KIND_softmax:
    case KIND_softmax_grad:
        run_softmax(task, kind == KIND_softmax_grad);
        break;
    case KIND_argmax:
        run_argmax(task);
        break;
    case KIND_draw:
        run_draw(task);
        break;
    case KIND_gather:
    case KIND_scatter:
        run_lookups(task, kind == KIND_scatter);
        break;
    case KIND_product:
        return run_product(task);
    case KIND_pack:
        run_pack(task);
        break;
    default:
        run_packed_product(task);
    }
    return STATUS_OK;
}

/* `context` is the program, cut down to one phase. */
static Status run_phase(const void *context, Worker worker) {
    const Program *phase = context;
    real *registers = buffer_take(MOST_REGISTERS * REGISTER_SIZE * sizeof(real));
    Status status = registers ? STATUS_OK : STATUS_NO_MEMORY;
    for (ptrdiff_t i = 0; i < phase->count && status == STATUS_OK && !interrupted(); i++) {
        const Instruction *next = phase->instructions + i;
        const bool by_columns =
            next->kind == KIND_pack || (next->kind == KIND_packed_product && next->option & 2);
        const Task task = {phase, next, phase->operands + next->first_operand, worker,
                           by_columns ? (Range){0, next->shape[0]}
                                      : share_of(next->shape[0], 1, worker.rank, worker.size)};
        status = run_task(&task, registers);
    }
    buffer_give(registers);
    return status;
}

Status KERNEL(program)(const void *arguments) {
    const Program *program = arguments;
    const Instruction *end = program->instructions + program->count;
    Program phase = *program;
    Status status = STATUS_OK;
    while (phase.instructions < end && status == STATUS_OK && !*program->doubt && !interrupted()) {
        const Instruction *first = phase.instructions;
        for (phase.count = 1; first + phase.count < end && !first[phase.count].threads;)
            phase.count++;
        const int threads = first->threads > 1 ? threads_for((double)first->work, THREAD_GRAIN) : 1;
        status = pool_run((int)min_size(threads, first->threads), run_phase, &phase);
        phase.instructions += phase.count;
    }
    return status;
}
