#include "generic/timeline.h"

/* In columns: a cache line of float32, and whole vectors on every instruction set. */
enum { NARROWEST_STRIP = 16 };

typedef struct {
    const Timeline *line;
    ptrdiff_t width, most;
    StripJob job;
    const void *call;
    atomic_bool *failed;
} Strips;

static void run_strips(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Strips *all = context;
    const ptrdiff_t across = divide_up(all->width, all->most);
    for (ptrdiff_t task = begin; task < end && !interrupted(); task++) {
        Strip strip = {.sequence = task / across, .first = task % across * all->most};
        strip.length = length_of(all->line, strip.sequence);
        strip.count = min_size(all->most, all->width - strip.first);
        if (all->job(all->call, strip) != STATUS_OK)
            *all->failed = true;
    }
}

Status for_each_strip(const Timeline *line, ptrdiff_t width, ptrdiff_t most, ptrdiff_t grain,
                      StripJob job, const void *call) {
    if (line->batch == 0 || width == 0)
        return STATUS_OK;
    atomic_bool failed = false;
    const Strips all = {line, width, most, job, call, &failed};
    const ptrdiff_t values = (rows_of(line) / line->batch + 1) * min_size(width, most);
    FloatMode mode = flush_subnormals();
    parallel_for(line->batch * divide_up(width, most), divide_up(grain, values), run_strips, &all);
    float_mode_set(mode);
    return failed ? STATUS_NO_MEMORY : STATUS_OK;
}

ptrdiff_t widest_strip(const Timeline *line, ptrdiff_t width, ptrdiff_t most) {
    const ptrdiff_t across = divide_up(pool_threads(), max_size(line->batch, 1));
    return round_up(even_block(divide_up(width, across), most), NARROWEST_STRIP);
}
