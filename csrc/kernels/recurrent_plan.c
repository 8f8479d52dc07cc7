#include "kernels/recurrent_plan.h"

enum {
    /* In vector multiply-adds: the work that repays starting a thread, and meeting at a step. */
    THREAD_GRAIN = 16000,
    STEP_GRAIN = 2000,
    /* With fewer rows than this, a step is bound by reading the weights, not by arithmetic. */
    EFFICIENT_ROWS = 4,
};

static double hidden_vectors(const Recurrence *layer) {
    return (double)gate_count(layer->cell) * layer->hidden * layer->outputs / LANES;
}

int recurrent_threads(const Recurrence *layer) {
    double weights = hidden_vectors(layer) * (layer->inputs + layer->outputs) / layer->outputs;
    double activations = 20.0 * gate_count(layer->cell) * divide_up(layer->hidden, LANES);
    return threads_for((weights + activations) * (total_rows(layer) + EFFICIENT_ROWS),
                       THREAD_GRAIN);
}

/* Splitting the units costs a barrier at each step. It pays when it keeps each thread's weights
 * in its cache, or when there are too few sequences to go round. */
static int members_per_group(const Recurrence *layer, int threads) {
    double vectors = hidden_vectors(layer);
    double rows = (double)total_rows(layer) / (double)max_size(layer->steps, 1);
    int members = 1;
    for (int more = 2; more <= threads; more++) {
        if (threads % more != 0)
            continue;
        bool spills = vectors * sizeof(vec) / members > 0.4 * (double)l2_cache_bytes();
        bool few_rows = rows * members / threads < EFFICIENT_ROWS;
        double step_work = vectors / more * fmax(rows * more / threads, EFFICIENT_ROWS);
        if (!(spills || few_rows) || step_work < STEP_GRAIN || layer->hidden < more * LANES)
            break;
        members = more;
    }
    return members;
}

Share recurrent_share(const Recurrence *layer, Team *team, Worker worker) {
    int members = members_per_group(layer, worker.size);
    int group = worker.rank / members, member = worker.rank % members;
    return (Share){.group = group,
                   .groups = worker.size / members,
                   .members = members,
                   .units = share_of(layer->hidden, LANES, member, members),
                   .outputs = share_of(layer->outputs, LANES, member, members),
                   .step_barrier = members > 1 ? &team->groups[group] : NULL};
}
