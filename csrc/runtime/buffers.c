#include "runtime/buffers.h"

#include <string.h>

#include "runtime/cache.h"
#include "runtime/counts.h"
#include "runtime/pool.h"
#include "runtime/system.h"

enum {
    MAX_IDLE_BLOCKS = 1024,
    HUGE_PAGES_FROM = 4 << 20,
    /* Beyond the most ever in use, the cache may hold a quarter of that plus this much. */
    SPARE_BYTES = 16 << 20,
    /* A recurrence takes up to 10 buffers a thread. Filling a larger one dwarfs taking a lock. */
    SHELF_SLOTS = 16,
    MOST_SHELVED_BYTES = 4 << 20,
    /* A block goes when it has been idle for this many sweeps, which few training steps outlast. */
    IDLE_SWEEPS = 8,
    /* Those that do ask for the same size again. After this many such returns it goes by time. */
    RETURNS_OF_A_REGULAR = 2,
    SIZE_CLASSES = 8 * 64,
    TRIM_FROM_BYTES = 4 << 20,
};
#define IDLE_TIME (30 * SECOND)

/* Sits in the cache line before each buffer. */
typedef struct {
    _Alignas(CACHE_LINE) size_t capacity;
    bool for_shelves;    /* Whether it is counted in `shelf_bytes`, not in `used_bytes`. */
    uint64_t last_sweep; /* The number of sweeps when it was given back. */
} Header;

typedef struct {
    Header *header;
    size_t capacity;
    const void *last_user; /* The address of that thread's `own_shelf`. */
    uint64_t last_sweep;
    int64_t seen_idle_at; /* By a sweep; 0 before the first. */
} IdleBlock;

/* One worker's idle scratch. Any thread may empty a slot, but only the worker fills one. */
typedef struct {
    _Alignas(CACHE_LINE) Header *_Atomic slots[SHELF_SLOTS];
    size_t capacities[SHELF_SLOTS];
    unsigned evictions;
} Shelf;

/* What became of the blocks of one size that were freed for being idle. */
typedef struct {
    int64_t freed_at; /* 0 once the size has been asked for again. */
    int returns;
} SizeHistory;

static Shelf shelves[MAX_THREADS];
static _Thread_local Shelf *own_shelf;
static _Alignas(CACHE_LINE) _Atomic uint64_t sweeps;

static _Alignas(CACHE_LINE) Lock lock = LOCK_INITIALIZER; /* For all below. */
static IdleBlock idle[MAX_IDLE_BLOCKS];                   /* Oldest first. */
static int idle_count, shelf_count;
static size_t idle_bytes, shelf_bytes, used_bytes, peak_used_bytes, limit_bytes;
static SizeHistory histories[SIZE_CLASSES];

static void acquire(void) {
    lock_acquire(&lock);
}

static void release(void) {
    lock_release(&lock);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    around_forks(acquire, release, release);
}

/* Eight sizes per power of two, so that batches of slightly different length share buffers. */
static size_t size_class(size_t bytes) {
    size_t step = CACHE_LINE;
    while (step * 16 <= bytes)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

static SizeHistory *history_of(size_t capacity) {
    int shift = 60 - __builtin_clzll(capacity | 8);
    return &histories[8 * shift + (int)(capacity >> shift) % 8];
}

/* A block may waste up to a third of itself. */
static bool fits(size_t block, size_t capacity) {
    return block >= capacity && block <= capacity + capacity / 2;
}

static Header *remove_idle(int index) {
    Header *header = idle[index].header;
    idle_bytes -= idle[index].capacity;
    idle_count--;
    memmove(&idle[index], &idle[index + 1], (size_t)(idle_count - index) * sizeof *idle);
    return header;
}

static void shrink_to(size_t bytes) {
    while (idle_count > 0 && idle_bytes + shelf_bytes > bytes)
        memory_free(remove_idle(0));
}

static void add_idle(Header *header) {
    const size_t capacity = header->capacity;
    *(header->for_shelves ? &shelf_bytes : &used_bytes) -= capacity;
    if (capacity == 0 || capacity + shelf_bytes > limit_bytes) {
        memory_free(header);
        return;
    }
    shrink_to(limit_bytes - capacity);
    if (idle_count == MAX_IDLE_BLOCKS)
        memory_free(remove_idle(0));
    idle[idle_count++] = (IdleBlock){header, capacity, &own_shelf, header->last_sweep, 0};
    idle_bytes += capacity;
}

static void clear_shelves(void) {
    for (int rank = 1; rank < shelf_count; rank++)
        for (int slot = 0; slot < SHELF_SLOTS; slot++) {
            Header *header = atomic_exchange(&shelves[rank].slots[slot], NULL);
            if (header)
                add_idle(header);
        }
}

/* The tightest idle block that fits, or -1. Among equals, the one that this thread used last is
 * the likeliest to be in its core's cache. */
static int best_fit(size_t capacity) {
    const void *self = &own_shelf;
    int best = -1;
    for (int i = idle_count - 1; i >= 0; i--) {
        if (idle[i].capacity == capacity && idle[i].last_user == self)
            return i;
        if (fits(idle[i].capacity, capacity) &&
            (best < 0 || idle[i].capacity < idle[best].capacity))
            best = i;
    }
    return best;
}

static Header *allocate(size_t capacity) {
    Header *header = memory_allocate(CACHE_LINE, sizeof(Header) + capacity);
    if (!header)
        return NULL;
    if (capacity >= HUGE_PAGES_FROM)
        memory_prefer_huge_pages(header, capacity);
    header->capacity = capacity;
    return header;
}

static Header *allocate_making_room(size_t capacity) {
    count_event(COUNT_FRESH_BUFFERS);
    SizeHistory *history = history_of(capacity);
    if (history->freed_at != 0) {
        bool is_soon = coarse_time() - history->freed_at < IDLE_TIME;
        *history = (SizeHistory){.returns = is_soon ? history->returns + 1 : 0};
    }
    size_t needed = used_bytes + capacity;
    size_t peak = needed > peak_used_bytes ? needed : peak_used_bytes;
    shrink_to(peak + peak / 4 + SPARE_BYTES - needed + shelf_bytes);
    Header *header = allocate(capacity);
    if (!header) {
        clear_shelves();
        shrink_to(0);
        header = allocate(capacity);
    }
    return header;
}

static Header *take_from_shelf(Shelf *shelf, size_t capacity) {
    int best = -1;
    for (int slot = 0; slot < SHELF_SLOTS; slot++)
        if (fits(shelf->capacities[slot], capacity) && atomic_load(&shelf->slots[slot]) &&
            (best < 0 || shelf->capacities[slot] < shelf->capacities[best]))
            best = slot;
    return best < 0 ? NULL : atomic_exchange(&shelf->slots[best], NULL);
}

/* Returns the block that had to make room, or NULL. */
static Header *put_on_shelf(Shelf *shelf, Header *header) {
    unsigned slot = 0;
    while (slot < SHELF_SLOTS && atomic_load(&shelf->slots[slot]))
        slot++;
    if (slot == SHELF_SLOTS)
        slot = shelf->evictions++ % SHELF_SLOTS;
    shelf->capacities[slot] = header->capacity;
    return atomic_exchange(&shelf->slots[slot], header);
}

static Header *take_shared(size_t bytes, bool by_worker) {
    acquire();
    /* Without a cache sizes stay exact, which lets a memory checker see every overrun. */
    size_t capacity = limit_bytes ? size_class(bytes) : bytes;
    int found = best_fit(capacity);
    Header *header = found >= 0 ? remove_idle(found) : allocate_making_room(capacity);
    if (header) {
        header->for_shelves = by_worker && header->capacity <= MOST_SHELVED_BYTES &&
                              shelf_bytes + header->capacity < limit_bytes / 2;
        *(header->for_shelves ? &shelf_bytes : &used_bytes) += header->capacity;
        if (used_bytes > peak_used_bytes)
            peak_used_bytes = used_bytes;
        shrink_to(limit_bytes);
    }
    release();
    return header;
}

void *buffer_take(size_t bytes) {
    if (bytes > PTRDIFF_MAX / 16)
        return NULL;
    Shelf *shelf = own_shelf;
    Header *header = shelf ? take_from_shelf(shelf, size_class(bytes)) : NULL;
    if (!header) {
        if (shelf)
            count_event(COUNT_WORKER_LOCKS);
        header = take_shared(bytes, shelf != NULL);
    }
    return header ? header + 1 : NULL;
}

void buffer_give(void *buffer) {
    if (!buffer)
        return;
    Header *header = (Header *)buffer - 1;
    header->last_sweep = atomic_load_explicit(&sweeps, memory_order_relaxed);
    Shelf *shelf = own_shelf;
    if (shelf) {
        if (header->for_shelves && !(header = put_on_shelf(shelf, header)))
            return;
        count_event(COUNT_WORKER_LOCKS);
    }
    acquire();
    add_idle(header);
    release();
}

size_t buffer_capacity(const void *buffer) {
    return ((const Header *)buffer - 1)->capacity;
}

void cache_open_shelf(int rank) {
    own_shelf = &shelves[rank];
    acquire();
    shelf_count = (int)max_size(shelf_count, rank + 1);
    release();
}

static bool has_expired(IdleBlock *block, uint64_t sweep, int64_t now) {
    SizeHistory *history = history_of(block->capacity);
    if (block->seen_idle_at == 0)
        block->seen_idle_at = now;
    if (now - block->seen_idle_at > IDLE_TIME) {
        *history = (SizeHistory){0};
        return true;
    }
    if (sweep - block->last_sweep <= IDLE_SWEEPS || history->returns >= RETURNS_OF_A_REGULAR)
        return false;
    history->freed_at = now;
    return true;
}

void cache_sweep(void) {
    acquire();
    const uint64_t sweep = atomic_fetch_add(&sweeps, 1) + 1;
    const int64_t now = coarse_time();
    if (sweep % IDLE_SWEEPS == 0)
        clear_shelves();
    size_t freed = 0;
    int kept = 0;
    for (int i = 0; i < idle_count; i++) {
        if (has_expired(&idle[i], sweep, now)) {
            freed += idle[i].capacity;
            memory_free(idle[i].header);
        } else {
            idle[kept++] = idle[i];
        }
    }
    idle_count = kept;
    idle_bytes -= freed;
    release();
    if (freed >= TRIM_FROM_BYTES)
        memory_trim();
}

void cache_empty(void) {
    acquire();
    clear_shelves();
    shrink_to(0);
    memset(histories, 0, sizeof histories);
    release();
    memory_trim();
}

CacheSizes cache_sizes(void) {
    acquire();
    CacheSizes sizes = {used_bytes, peak_used_bytes, idle_bytes + shelf_bytes, limit_bytes};
    release();
    return sizes;
}

void cache_set_limit(size_t bytes) {
    acquire();
    limit_bytes = bytes;
    clear_shelves();
    shrink_to(bytes);
    release();
}
