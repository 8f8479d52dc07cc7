#include "kernels/recurrent_plan.h"

enum {
    /* In vector multiply-adds: the work that repays starting a thread, the time to meet at a step,
     * to pass on a vector of gates, and to read one of the weights that another thread packed. */
    THREAD_GRAIN = 16000,
    MEETING_COST = 2000,
    EXCHANGE_COST = 20,
    SHARING_COST = 8,
    /* With fewer rows than this, a step is bound by reading the weights, not by arithmetic. */
    EFFICIENT_ROWS = 4,
};

static double hidden_vectors(const Recurrence *layer) {
    return (double)gate_count(layer->cell) * layer->hidden * layer->outputs / LANES;
}

/* Both products and the gates. */
static double row_work(const Recurrence *layer) {
    return weight_bytes(layer) / sizeof(vec) +
           20.0 * gate_count(layer->cell) * divide_up(layer->hidden, LANES);
}

int recurrent_threads(const Recurrence *layer) {
    return threads_for(row_work(layer) * (total_rows(layer) + EFFICIENT_ROWS), THREAD_GRAIN);
}

ptrdiff_t rows_of_sequences(const Recurrence *layer, Range sequences) {
    if (!layer->offsets)
        return layer->steps * length_of(sequences);
    ptrdiff_t rows = 0;
    for (ptrdiff_t turn = 0; turn < layer->steps; turn++)
        rows += length_of(running_in(step_at(layer, turn), sequences));
    return rows;
}

/* The place among the sequences that has nearest to `part` / `parts` of their rows before it. */
static ptrdiff_t cut_sequences(const Recurrence *layer, Range sequences, int part, int parts) {
    if (part == 0 || part == parts)
        return part == 0 ? sequences.begin : sequences.end;
    ptrdiff_t low = sequences.begin, low_rows = 0;
    ptrdiff_t high = sequences.end, high_rows = rows_of_sequences(layer, sequences);
    const ptrdiff_t wanted = high_rows * part / parts;
    while (high - low > 1) {
        const ptrdiff_t middle = (low + high) / 2;
        const ptrdiff_t rows = rows_of_sequences(layer, (Range){sequences.begin, middle});
        if (rows < wanted)
            low = middle, low_rows = rows;
        else
            high = middle, high_rows = rows;
    }
    return wanted - low_rows < high_rows - wanted ? low : high;
}

Range share_of_sequences(const Recurrence *layer, Range sequences, int part, int parts) {
    return (Range){cut_sequences(layer, sequences, part, parts),
                   cut_sequences(layer, sequences, part + 1, parts)};
}

/* The time of one step, in vector multiply-adds. */
static double step_cost(const Recurrence *layer, double rows, int members, bool shares_weights) {
    const double vectors = hidden_vectors(layer) / members, bytes = vectors * sizeof(vec);
    /* Weights beyond the core's own cache take as long as more rows would. */
    const double fetching = bytes < 0.5 * (double)l2_cache_bytes() ? 0 : bytes < (8 << 20) ? 1 : 6;
    const double exchanged = rows * gate_count(layer->cell) * (double)layer->hidden / LANES;
    const double shared = shares_weights ? weight_bytes(layer) / sizeof(vec) / members : 0;
    return row_work(layer) / members * fmax(rows, 1) +
           vectors * (fmax(EFFICIENT_ROWS - fmax(rows, 1), 0) + fetching) +
           SHARING_COST * shared / (double)max_size(layer->steps, 1) +
           (members > 1 ? MEETING_COST + EXCHANGE_COST * exchanged : 0);
}

int members_per_group(const Recurrence *layer, int parts, int threads, int most) {
    const double rows = (double)total_rows(layer) / (double)max_size(layer->steps, 1) / parts;
    int best = 1;
    double least = INFINITY;
    for (int members = 1; members <= min_size(threads, most); members++) {
        if (threads % members != 0 || (members > 1 && layer->hidden < members * LANES))
            continue;
        const double cost = step_cost(layer, rows * members / threads, members, members < threads);
        if (cost < least) {
            least = cost;
            best = members;
        }
    }
    return best;
}
