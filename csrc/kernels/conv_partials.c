#include "kernels/conv_partials.h"

#include "kernels/partial_sums.h"
#include "runtime/buffers.h"

Status sum_weight_grads(const ConvWeightGrad *call, ptrdiff_t chunks, PartialGrads *partials,
                        int threads, TeamJob job, const void *context) {
    const WindowAxis *axes = call->shape.windows.axes;
    const ptrdiff_t outputs = call->shape.groups * call->shape.group_outputs;
    const ptrdiff_t size =
        outputs * call->shape.group_inputs * axes[0].kernel * axes[1].kernel * axes[2].kernel;
    *partials = (PartialGrads){call->grad_weight, call->grad_bias};
    real *scratch = NULL;
    if (chunks > 1) {
        if (!(scratch = buffer_take((size_t)(chunks * (size + outputs)) * sizeof(real))))
            return STATUS_NO_MEMORY;
        *partials = (PartialGrads){scratch, call->grad_bias ? scratch + chunks * size : NULL};
    }
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads, job, context);
    if (scratch && status == STATUS_OK) {
        add_partial_sums(call->grad_weight, partials->weight, chunks, size);
        if (call->grad_bias)
            add_partial_sums(call->grad_bias, partials->bias, chunks, outputs);
    }
    float_mode_set(mode);
    buffer_give(scratch);
    return status;
}
