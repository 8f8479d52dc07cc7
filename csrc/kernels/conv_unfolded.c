#include "kernels/conv_unfolded.h"

#include <string.h>

#include "kernels/gemm.h"
#include "kernels/narrow.h"
#include "kernels/partial_sums.h"

enum {
    /* Up to so many windows are few, if a group has at least so many weights for each. */
    FEW_WINDOWS = 24,
    WEIGHTS_PER_WINDOW = 1 << 10,
    WIDE_CHANNELS = 192, /* From here on, matmul's blocks are 2 to 10% faster than those of conv. */
    /* Images are unfolded together up to the first size, and not at all beyond the second. */
    CHUNK_BYTES = 8 << 20,
    MOST_IMAGE_BYTES = 64 << 20,
    THREAD_GRAIN = 1 << 15, /* Values that are copied. */
};

/* The unfolded matrix has a row for each window, which is a pixel of the output. */
typedef struct {
    const ConvShape *shape;
    ptrdiff_t taps, inputs, outputs; /* The channels are those of all groups. */
    ptrdiff_t image_pixels, image_windows, chunk_images;
    /* Each window is its own pixel, so the image is the matrix already. */
    bool pointwise;
    /* A row has the channels of each tap together. Otherwise it is in the order of the weights. */
    bool by_taps;
    real *matrix;
    real *filters; /* With `by_taps`, the weights or their gradient in that order. */
} Plan;

static Plan plan_of(const ConvShape *shape) {
    Plan plan = {shape,
                 1,
                 shape->groups * shape->group_inputs,
                 shape->groups * shape->group_outputs,
                 1,
                 1,
                 .pointwise = true};
    for (const WindowAxis *axis = shape->windows.axes; axis < shape->windows.axes + SPATIAL_AXES;
         axis++) {
        plan.taps *= axis->kernel;
        plan.image_pixels *= axis->input;
        plan.image_windows *= axis->output;
        plan.pointwise &= axis->kernel == 1 && axis->stride == 1 && axis->padding == 0 &&
                          axis->input == axis->output;
    }
    const ptrdiff_t batch = shape->windows.batch;
    const bool few = batch * plan.image_windows <= FEW_WINDOWS;
    const double bytes = (double)plan.image_windows * plan.taps * plan.inputs * sizeof(real);
    plan.by_taps = !few && plan.taps > 1;
    plan.chunk_images = few || plan.pointwise ? batch
                        : bytes > MOST_IMAGE_BYTES
                            ? 0
                            : even_block(batch, max_size((ptrdiff_t)(CHUNK_BYTES / bytes), 1));
    return plan;
}

bool suits_unfolding(const ConvShape *shape, bool may_narrow, bool is_plain) {
    const Plan plan = plan_of(shape);
    const ptrdiff_t terms = shape->group_inputs * plan.taps;
    const ptrdiff_t windows = shape->windows.batch * plan.image_windows;
    if (windows <= FEW_WINDOWS)
        return shape->group_outputs * terms >= WEIGHTS_PER_WINDOW * (windows + 1);
    if (!may_narrow || shape->groups > 1 || plan.inputs < 2 * LANES)
        return false;
    if (plan.pointwise && is_plain && plan.outputs >= WIDE_CHANNELS &&
        2 * plan.inputs >= WIDE_CHANNELS)
        return true;
    /* Copying the pixels costs about as much again as rounding them, and the weights more. */
    const ptrdiff_t rows = plan.chunk_images * plan.image_windows / (plan.by_taps ? 6 : 2);
    return IS_NARROW(format_if_faster(narrow_format(), rows, plan.outputs * 2 / 5, terms * 2 / 5));
}

/* Returns the buffer to give back, or NULL if there is no memory. */
static real *take_scratch(Plan *plan, ptrdiff_t filter_sets) {
    const ptrdiff_t row = plan->taps * plan->inputs;
    const ptrdiff_t rows = plan->pointwise ? 0 : plan->chunk_images * plan->image_windows;
    const ptrdiff_t filters = filter_sets * plan->shape->group_outputs * row;
    plan->matrix = buffer_take((size_t)(rows * row + filters + 1) * sizeof(real));
    plan->filters = plan->matrix ? plan->matrix + rows * row : NULL;
    return plan->matrix;
}

/* A step that threads share by rows. */
typedef struct {
    const Plan *plan;
    const real *from;
    real *to;
    ptrdiff_t height, width; /* Of each filter that is transposed. */
} Copy;

static void run_copy(RangeJob job, Copy copy, ptrdiff_t rows) {
    parallel_for(rows, THREAD_GRAIN / (copy.plan->taps * copy.plan->inputs) + 1, job, &copy);
}

static void transpose_filters(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Copy copy = *(const Copy *)context;
    for (ptrdiff_t at = begin * copy.height * copy.width; begin < end; begin++) {
        for (ptrdiff_t j = 0; j < copy.width; j++)
            for (ptrdiff_t i = 0; i < copy.height; i++)
                copy.to[at + j * copy.height + i] = copy.from[at + i * copy.width + j];
        at += copy.height * copy.width;
    }
}

/* Along one axis, the input that a tap of an output reads or, `backwards`, the output whose tap
 * reads an input. Negative if there is none. */
INLINE ptrdiff_t across_tap(const WindowAxis *axis, ptrdiff_t position, ptrdiff_t tap,
                            bool backwards) {
    const ptrdiff_t reach = tap * axis->dilation - axis->padding;
    if (!backwards)
        return position * axis->stride + reach < axis->input ? position * axis->stride + reach : -1;
    ptrdiff_t start = position - reach;
    if (axis->stride > 1 && start > 0)
        start = start % axis->stride == 0 ? start / axis->stride : -1;
    return start < axis->output ? start : -1;
}

INLINE void copy_tap(const Plan *plan, real *row, ptrdiff_t tap, const real *pixel) {
    if (!plan->by_taps)
        for (ptrdiff_t c = 0; c < plan->inputs; c++)
            row[c * plan->taps + tap] = pixel ? pixel[c] : 0;
    else if (pixel)
        memcpy(row + tap * plan->inputs, pixel, (size_t)plan->inputs * sizeof(real));
    else
        memset(row + tap * plan->inputs, 0, (size_t)plan->inputs * sizeof(real));
}

INLINE void add_tap(const Plan *plan, real *pixel, ptrdiff_t tap, const real *row) {
    const ptrdiff_t inputs = plan->inputs;
    if (!plan->by_taps) {
        for (ptrdiff_t c = 0; c < inputs; c++)
            pixel[c] += row[c * plan->taps + tap];
        return;
    }
    for (ptrdiff_t c = 0; c < inputs; c += LANES) {
        vec term = vec_load_part(row + tap * inputs + c, inputs - c);
        vec_store_part(pixel + c, vec_load_part(pixel + c, inputs - c) + term, inputs - c);
    }
}

/* Fills row `index` of the matrix from the images or, `backwards`, that pixel from the matrix. */
INLINE void visit_taps(const Copy *copy, ptrdiff_t index, bool backwards) {
    const Plan *plan = copy->plan;
    const WindowAxis *axes = plan->shape->windows.axes;
    const ptrdiff_t row_size = plan->taps * plan->inputs;
    real *to = copy->to + index * (backwards ? plan->inputs : row_size);
    ptrdiff_t position[SPATIAL_AXES], sizes[SPATIAL_AXES], tap = 0;
    for (int a = SPATIAL_AXES - 1; a >= 0; a--) {
        position[a] = index % (backwards ? axes[a].input : axes[a].output);
        index /= backwards ? axes[a].input : axes[a].output;
        sizes[a] = backwards ? axes[a].output : axes[a].input;
    }
    if (backwards)
        memset(to, 0, (size_t)plan->inputs * sizeof(real));
    for (ptrdiff_t i = 0; i < axes[0].kernel; i++)
        for (ptrdiff_t j = 0; j < axes[1].kernel; j++)
            for (ptrdiff_t k = 0; k < axes[2].kernel; k++, tap++) {
                const ptrdiff_t z = across_tap(axes, position[0], i, backwards);
                const ptrdiff_t y = across_tap(axes + 1, position[1], j, backwards);
                const ptrdiff_t x = across_tap(axes + 2, position[2], k, backwards);
                const bool inside = z >= 0 && y >= 0 && x >= 0;
                const ptrdiff_t other =
                    inside ? ((index * sizes[0] + z) * sizes[1] + y) * sizes[2] + x : 0;
                if (!backwards)
                    copy_tap(plan, to, tap, inside ? copy->from + other * plan->inputs : NULL);
                else if (inside)
                    add_tap(plan, to, tap, copy->from + other * row_size);
            }
}

static void unfold_windows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    for (ptrdiff_t window = begin; window < end; window++)
        visit_taps(context, window, false);
}

static void fold_pixels(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    for (ptrdiff_t pixel = begin; pixel < end; pixel++)
        visit_taps(context, pixel, true);
}

/* The matrix of `count` images from number `first` on. */
static const real *unfolded(const Plan *plan, const real *images, ptrdiff_t first,
                            ptrdiff_t count) {
    images += first * plan->image_pixels * plan->inputs;
    if (plan->pointwise)
        return images;
    run_copy(unfold_windows, (Copy){plan, images, plan->matrix, 0, 0}, count * plan->image_windows);
    return plan->matrix;
}

/* The product of the first group, and of each other with its operands so many values further on. */
static Status multiply_groups(const Plan *plan, Gemm product, ptrdiff_t a_step, ptrdiff_t b_step,
                              ptrdiff_t c_step) {
    for (ptrdiff_t group = 0; group < plan->shape->groups; group++) {
        if (KERNEL(gemm)(&product) != STATUS_OK)
            return STATUS_NO_MEMORY;
        product.a.data = (const real *)product.a.data + a_step;
        product.b.data = (const real *)product.b.data + b_step;
        product.c = (real *)product.c + c_step;
        product.bias = product.bias ? (const real *)product.bias + c_step : NULL;
    }
    return STATUS_OK;
}

static Status convolve_images(const Plan *plan, const Conv *conv, const real *filters,
                              const real *bias, ptrdiff_t first, ptrdiff_t count) {
    const ptrdiff_t terms = plan->taps * conv->shape.group_inputs, cols = conv->shape.group_outputs;
    const ptrdiff_t row = plan->taps * plan->inputs, windows = count * plan->image_windows;
    const ptrdiff_t first_output = first * plan->image_windows * plan->outputs;
    if (!conv->transposed) {
        const Matrix a = {unfolded(plan, conv->source, first, count), row, 1};
        real *c = (real *)conv->target + first_output;
        return multiply_groups(
            plan,
            (Gemm){windows, cols, terms, a, {filters, 1, terms}, bias, c, plan->outputs, false},
            terms, cols * terms, cols);
    }
    const Matrix a = {(const real *)conv->source + first_output, plan->outputs, 1};
    real *images = (real *)conv->target + first * plan->image_pixels * plan->inputs;
    real *c = plan->pointwise ? images : plan->matrix;
    const Status status = multiply_groups(
        plan, (Gemm){windows, terms, cols, a, {filters, terms, 1}, NULL, c, row, false}, cols,
        cols * terms, terms);
    if (!plan->pointwise)
        run_copy(fold_pixels, (Copy){plan, c, images, 0, 0}, count * plan->image_pixels);
    return status;
}

static void finish_pixels(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Conv conv = *(const Conv *)context;
    const ptrdiff_t channels =
        conv.shape.groups * (conv.transposed ? conv.shape.group_inputs : conv.shape.group_outputs);
    for (ptrdiff_t at = begin * channels; at < end * channels; at += channels)
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            const ptrdiff_t count = channels - c;
            vec y = vec_load_part((real *)conv.target + at + c, count);
            if (conv.scale)
                y *= vec_load_part((const real *)conv.scale + c, count);
            if (conv.residual)
                y += vec_load_part((const real *)conv.residual + at + c, count);
            if (conv.bias)
                y += vec_load_part((const real *)conv.bias + c, count);
            vec_store_part((real *)conv.target + at + c, conv.relu ? vec_max(vec_zero(), y) : y,
                           count);
        }
}

Status conv_unfolded(const Conv *conv) {
    Plan plan = plan_of(&conv->shape);
    if (!take_scratch(&plan, plan.by_taps))
        return STATUS_NO_MEMORY;
    const FloatMode mode = flush_subnormals();
    if (plan.by_taps)
        run_copy(transpose_filters,
                 (Copy){&plan, conv->weight, plan.filters, plan.inputs, plan.taps}, plan.outputs);
    const bool finishes = !is_plain_conv(conv);
    const ptrdiff_t batch = conv->shape.windows.batch;
    Status status = STATUS_OK;
    for (ptrdiff_t i = 0; i < batch && status == STATUS_OK && !interrupted();
         i += plan.chunk_images)
        status = convolve_images(&plan, conv, plan.by_taps ? plan.filters : conv->weight,
                                 finishes ? NULL : conv->bias, i,
                                 min_size(plan.chunk_images, batch - i));
    if (finishes)
        parallel_for(batch * (conv->transposed ? plan.image_pixels : plan.image_windows),
                     THREAD_GRAIN / plan.outputs + 1, finish_pixels, conv);
    float_mode_set(mode);
    buffer_give(plan.matrix);
    return status;
}

Status unfolded_weight_grad(const ConvWeightGrad *call) {
    Plan plan = plan_of(&call->shape);
    const ptrdiff_t batch = call->shape.windows.batch, rows = call->shape.group_outputs;
    const ptrdiff_t terms = plan.taps * call->shape.group_inputs;
    /* The sum so far, and after it what the present chunk adds. */
    const ptrdiff_t sets = plan.chunk_images < batch ? 2 : plan.by_taps;
    if (!take_scratch(&plan, sets))
        return STATUS_NO_MEMORY;
    real *sum = sets ? plan.filters : call->grad_weight;
    Status status = STATUS_OK;
    for (ptrdiff_t i = 0; i < batch && status == STATUS_OK && !interrupted();
         i += plan.chunk_images) {
        const ptrdiff_t count = min_size(plan.chunk_images, batch - i);
        const Gemm product = {
            .m = rows,
            .n = terms,
            .k = count * plan.image_windows,
            .a = {(const real *)call->grad + i * plan.image_windows * plan.outputs, 1,
                  plan.outputs},
            .b = {unfolded(&plan, call->input, i, count), plan.taps * plan.inputs, 1},
            .c = i == 0 ? sum : sum + rows * terms,
            .c_stride = terms};
        status = multiply_groups(&plan, product, rows, terms, rows * terms);
        if (i > 0)
            add_partial_sums(sum, sum, 2, rows * terms);
    }
    if (sets)
        run_copy(transpose_filters, (Copy){&plan, sum, call->grad_weight, plan.taps, plan.inputs},
                 rows);
    buffer_give(plan.matrix);
    if (status != STATUS_OK || !call->grad_bias)
        return status;
    const real one = 1;
    return KERNEL(gemm)(&(Gemm){.m = 1,
                                .n = plan.outputs,
                                .k = batch * plan.image_windows,
                                .a = {&one, 0, 0},
                                .b = {call->grad, plan.outputs, 1},
                                .c = call->grad_bias});
}
