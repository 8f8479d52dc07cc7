#include "kernels/sum.h"

#include "runtime/buffers.h"
#include "simd/convert.h"

enum {
    GRAIN = 49152,
    /* How many values one lane adds up in `real`. */
    RUN = 8,
    /* A task covers at most this many columns, whose sums stay in L1, ... */
    STRIP = 1024,
    /* ... and at least this many rows and values, so that few partial sums go to memory. */
    CHUNK_ROWS = 128,
    CHUNK_VALUES = 16384,
};

typedef double wide __attribute__((vector_size(LANES * sizeof(double))));

typedef struct {
    const AxisSum *sum;
    ptrdiff_t chunk_rows, chunks, strips;
    double *partials; /* (outer, chunks, inner), if there are several chunks */
} Plan;

INLINE Stored moved(Stored x, ptrdiff_t by) {
    return (Stored){(char *)x.data + by * stored_size(x.storage), x.storage};
}

/* The sum of up to RUN vectors, `step` apart and each `width` long. */
INLINE vec sum_run(Stored x, ptrdiff_t step, ptrdiff_t vectors, ptrdiff_t width) {
    vec sums[2] = {vec_zero(), vec_zero()};
    if (vectors >= RUN) {
        UNROLLED for (int i = 0; i < RUN; i++) {
            sums[i % 2] += vec_load_stored(x, i * step, width);
        }
    } else {
        for (ptrdiff_t i = 0; i < vectors; i++)
            sums[0] += vec_load_stored(x, i * step, width);
    }
    return sums[0] + sums[1];
}

INLINE double sum_contiguous(Stored x, ptrdiff_t count) {
    double total = 0;
    for (ptrdiff_t begin = 0; begin < count; begin += RUN * RUN * LANES) {
        ptrdiff_t end = min_size(count, begin + RUN * RUN * LANES);
        ptrdiff_t whole = end - (end - begin) % LANES;
        vec sums = vec_load_stored(x, whole, end - whole);
        for (ptrdiff_t i = begin; i < whole; i += RUN * LANES)
            sums += sum_run(moved(x, i), LANES, (whole - i) / LANES, LANES);
        total += vec_sum(sums);
    }
    return total;
}

INLINE void sum_columns(wide *totals, Stored x, ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t step) {
    for (ptrdiff_t j = 0; j < cols; j += LANES)
        totals[j / LANES] = (wide){0};
    for (ptrdiff_t i = 0; i < rows; i += RUN) {
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            vec run = sum_run(moved(x, i * step + j), step, rows - i, cols - j);
            totals[j / LANES] += __builtin_convertvector(run, wide);
        }
    }
}

INLINE void sum_short_rows(const AxisSum *sum, Stored x, ptrdiff_t begin, ptrdiff_t end) {
    for (ptrdiff_t i = begin; i < end; i++) {
        double total = sum_contiguous(moved(x, i * sum->count), sum->count);
        ((real *)sum->out)[i] = (real)(total / sum->divisor);
    }
}

INLINE void sum_stored(const Plan *plan, Stored all, ptrdiff_t begin, ptrdiff_t end) {
    const AxisSum *sum = plan->sum;
    if (sum->inner == 1 && plan->chunks == 1) {
        sum_short_rows(sum, all, begin, end);
        return;
    }
    for (ptrdiff_t task = begin; task < end; task++) {
        ptrdiff_t chunk = task / plan->strips, left = task % plan->strips * STRIP;
        ptrdiff_t outer = chunk / plan->chunks, top = chunk % plan->chunks * plan->chunk_rows;
        ptrdiff_t rows = min_size(plan->chunk_rows, sum->count - top);
        ptrdiff_t cols = min_size(STRIP, sum->inner - left), at = chunk * sum->inner + left;
        Stored x = moved(all, (outer * sum->count + top) * sum->inner + left);
        if (sum->inner == 1) {
            plan->partials[at] = sum_contiguous(x, rows);
            continue;
        }
        wide totals[STRIP / LANES];
        sum_columns(totals, x, rows, cols, sum->inner);
        if (plan->partials) {
            __builtin_memcpy(plan->partials + at, totals, (size_t)cols * sizeof(double));
            continue;
        }
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            wide total = sum->divisor == 1 ? totals[j / LANES] : totals[j / LANES] / sum->divisor;
            vec_store_part((real *)sum->out + at + j, __builtin_convertvector(total, vec),
                           cols - j);
        }
    }
}

static void sum_tasks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Plan *plan = context;
    Stored x = plan->sum->x;
    if (x.storage == STORED_HALF)
        sum_stored(plan, (Stored){x.data, STORED_HALF}, begin, end);
    else
        sum_stored(plan, (Stored){x.data, STORED_REAL}, begin, end);
}

static void combine_chunks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Plan *plan = context;
    ptrdiff_t inner = plan->sum->inner;
    for (ptrdiff_t at = begin; at < end; at++) {
        const double *partials = plan->partials + at / inner * plan->chunks * inner + at % inner;
        double total = 0;
        for (ptrdiff_t chunk = 0; chunk < plan->chunks; chunk++)
            total += partials[chunk * inner];
        ((real *)plan->sum->out)[at] = (real)(total / plan->sum->divisor);
    }
}

Status KERNEL(axis_sum)(const void *arguments) {
    const AxisSum *sum = arguments;
    Plan plan = {.sum = sum, .strips = divide_up(sum->inner, STRIP)};
    plan.chunk_rows = even_block(sum->count, max_size(CHUNK_ROWS, CHUNK_VALUES / sum->inner));
    plan.chunks = divide_up(sum->count, plan.chunk_rows);
    if (sum->inner == 1 && plan.chunks == 1) {
        parallel_for(sum->outer, divide_up(GRAIN, sum->count + LANES), sum_tasks, &plan);
        return STATUS_OK;
    }
    ptrdiff_t results = sum->outer * sum->inner;
    if (plan.chunks > 1) {
        plan.partials = buffer_take((size_t)(results * plan.chunks) * sizeof(double));
        if (!plan.partials)
            return STATUS_NO_MEMORY;
    }
    ptrdiff_t task_values = plan.chunk_rows * min_size(sum->inner, STRIP);
    parallel_for(sum->outer * plan.chunks * plan.strips, divide_up(GRAIN, task_values), sum_tasks,
                 &plan);
    if (plan.partials)
        parallel_for(results, divide_up(GRAIN / RUN, plan.chunks), combine_chunks, &plan);
    buffer_give(plan.partials);
    return STATUS_OK;
}
