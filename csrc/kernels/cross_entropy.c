#include "kernels/cross_entropy.h"

#include <string.h>

#include "simd/rows.h"

/* Vectors of logits that keep a thread busy for about two microseconds. */
enum { THREAD_GRAIN = 400 };

static bool counts(const CrossEntropy *job, int64_t label) {
    return label >= 0 && label < job->classes;
}

static real weight_of(const CrossEntropy *job, int64_t label) {
    return job->weight ? ((const real *)job->weight)[label] : 1;
}

static double weight_sum(const CrossEntropy *job) {
    if (job->smoothing == 0 || !job->weight)
        return (double)job->classes;
    return row_dot(job->weight, 0, NULL, job->classes);
}

static void run_on_rows(const CrossEntropy *job, RangeJob rows_job) {
    FloatMode mode = flush_subnormals();
    parallel_for(job->rows, THREAD_GRAIN / (job->classes / LANES + 4), rows_job, job);
    float_mode_set(mode);
}

/* A row's loss term by term: a class whose factor is zero is left out, though its logit be
 * infinite, and no sum overflows before the loss does. */
static double careful_loss(const CrossEntropy *job, ptrdiff_t row) {
    const real *logits = (const real *)job->logits + row * job->classes;
    const real *normalizers = (const real *)job->normalizers + 2 * row;
    const double largest = normalizers[0], log_sum = log(normalizers[1]);
    const int64_t label = job->labels[row];
    double loss = 0;
    for (ptrdiff_t c = 0; c < job->classes; c++) {
        double share = job->smoothing / (double)job->classes + (c == label) * (1 - job->smoothing);
        if (share * weight_of(job, c) != 0)
            loss += share * weight_of(job, c) * (log_sum - (logits[c] - largest));
    }
    return loss;
}

static void loss_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const CrossEntropy *job = context;
    const ptrdiff_t classes = job->classes;
    const double all_weights = weight_sum(job);
    real *losses = job->losses, *normalizers = job->normalizers;
    for (ptrdiff_t row = begin; row < end; row++) {
        const real *logits = (const real *)job->logits + row * classes;
        int64_t label = job->labels[row];
        if (!counts(job, label)) {
            losses[row] = normalizers[2 * row] = normalizers[2 * row + 1] = 0;
            continue;
        }
        real largest = row_largest(logits, classes);
        real sum = (real)row_exp_sum(NULL, logits, classes, largest);
        real log_sum = BY_PRECISION(logf, log)(sum);
        double loss = weight_of(job, label) * (log_sum - (logits[label] - largest));
        if (job->smoothing != 0) {
            double spread = all_weights * log_sum - row_dot(logits, largest, job->weight, classes);
            loss = (1 - job->smoothing) * loss + job->smoothing / (double)classes * spread;
        }
        losses[row] = (real)loss;
        normalizers[2 * row] = largest;
        normalizers[2 * row + 1] = sum;
    }
}

Status KERNEL(cross_entropy)(const void *arguments) {
    const CrossEntropy *job = arguments;
    run_on_rows(job, loss_rows);
    double loss = 0, weight = 0;
    for (ptrdiff_t row = 0; row < job->rows; row++) {
        loss += ((const real *)job->losses)[row];
        weight += counts(job, job->labels[row]) ? weight_of(job, job->labels[row]) : 0;
    }
    if (!isfinite(loss)) {
        real *losses = job->losses;
        loss = 0;
        for (ptrdiff_t row = 0; row < job->rows; row++) {
            double own = isfinite(losses[row]) ? losses[row] : careful_loss(job, row);
            losses[row] = (real)own;
            loss += own;
        }
    }
    job->totals[0] = loss;
    job->totals[1] = weight;
    return STATUS_OK;
}

/* With target[c] as the factor of -log p[c] in the loss, the gradient is p sum(target) - target. */
static void grad_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const CrossEntropy *job = context;
    const ptrdiff_t classes = job->classes;
    const real all_weights = (real)weight_sum(job);
    const real *normalizers = job->normalizers, *weight = job->smoothing != 0 ? job->weight : NULL;
    const real hard_share = (real)(1 - job->smoothing);
    const real soft_share = (real)(job->smoothing / (double)classes);
    for (ptrdiff_t row = begin; row < end; row++) {
        const real *logits = (const real *)job->logits + row * classes;
        real *out = (real *)job->grad_logits + row * classes;
        int64_t label = job->labels[row];
        real grad = ((const real *)job->grad)[row * job->grad_step];
        if (!counts(job, label) || grad == 0 || (soft_share == 0 && weight_of(job, label) == 0)) {
            memset(out, 0, (size_t)classes * sizeof(real));
            continue;
        }
        real hard = grad * hard_share * weight_of(job, label), soft = grad * soft_share;
        real largest = normalizers[2 * row];
        real scale = (hard + soft * all_weights) / normalizers[2 * row + 1];
        for (ptrdiff_t c = 0; c < classes; c += LANES) {
            vec term = vec_exp(vec_load_part(logits + c, classes - c) - largest);
            vec target = weight ? soft * vec_load_part(weight + c, classes - c) : vec_splat(soft);
            vec_store_part(out + c, term * scale - target, classes - c);
        }
        out[label] -= hard;
    }
}

Status KERNEL(cross_entropy_grad)(const void *arguments) {
    run_on_rows(arguments, grad_rows);
    return STATUS_OK;
}
