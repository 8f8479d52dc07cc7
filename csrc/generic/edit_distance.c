/* Myers' (1999) bit-parallel method. Neighbours in the table of distances differ by -1, 0 or 1, so
 * two words hold a column of a band of 64 rows, and a few operations give the next column. */
#include "generic/edit_distance.h"

#include <string.h>

#include "runtime/buffers.h"
#include "runtime/pool.h"

enum { BAND = 64, SLOT_BITS = 8, SLOTS = 1 << SLOT_BITS, THREAD_GRAIN = 3000 };

/* A hash table from a token to the rows of a band that hold it. */
typedef struct {
    int64_t tokens[SLOTS];
    uint64_t rows[SLOTS];
} Matches;

static size_t slot_of(const Matches *matches, int64_t token) {
    size_t slot = (uint64_t)token * 0x9E3779B97F4A7C15u >> (64 - SLOT_BITS);
    while (matches->rows[slot] && matches->tokens[slot] != token)
        slot = (slot + 1) % SLOTS;
    return slot;
}

/* `rises` holds the differences along the row above the band, and gets those along its last. */
static void cross_band(const int64_t *band, ptrdiff_t height, const int64_t *b, ptrdiff_t length,
                       int8_t *rises) {
    Matches matches;
    memset(matches.rows, 0, sizeof matches.rows);
    for (ptrdiff_t i = 0; i < height; i++) {
        const size_t slot = slot_of(&matches, band[i]);
        matches.tokens[slot] = band[i];
        matches.rows[slot] |= (uint64_t)1 << i;
    }
    uint64_t up = ~(uint64_t)0, down = 0;
    for (ptrdiff_t j = 0; j < length; j++) {
        const uint64_t rose = rises[j] > 0, fell = rises[j] < 0;
        const uint64_t equal = matches.rows[slot_of(&matches, b[j])], free = equal | fell;
        const uint64_t as_diagonal = (((free & up) + up) ^ up) | free;
        uint64_t rise = down | ~(as_diagonal | up), fall = up & as_diagonal;
        rises[j] = (int8_t)((rise >> (height - 1) & 1) - (fall >> (height - 1) & 1));
        rise = rise << 1 | rose;
        fall = fall << 1 | fell;
        up = fall | ~(equal | down | rise);
        down = rise & (equal | down);
    }
}

static Status measure_pairs(const void *context, Worker worker) {
    const EditDistance *call = context;
    int8_t *rises = buffer_take((size_t)call->b_width + 1);
    if (!rises)
        return STATUS_NO_MEMORY;
    for (Claims own = claims_of(worker, call->pairs); claim_task(&own);) {
        const int64_t *a = call->a + own.task * call->a_width;
        const int64_t *b = call->b + own.task * call->b_width;
        const ptrdiff_t height = call->a_lengths[own.task], length = call->b_lengths[own.task];
        memset(rises, 1, (size_t)length);
        for (ptrdiff_t i = 0; i < height && !interrupted(); i += BAND)
            cross_band(a + i, min_size(BAND, height - i), b, length, rises);
        int64_t distance = height;
        for (ptrdiff_t j = 0; j < length; j++)
            distance += rises[j];
        call->distances[own.task] = distance;
    }
    buffer_give(rises);
    return STATUS_OK;
}

Status find_edit_distances(const void *arguments) {
    const EditDistance *call = arguments;
    if (call->pairs == 0)
        return STATUS_OK;
    const double work = (double)(call->pairs * divide_up(call->a_width, BAND)) * call->b_width;
    return pool_run(threads_for(work, THREAD_GRAIN), measure_pairs, call);
}
