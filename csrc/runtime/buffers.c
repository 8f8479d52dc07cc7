#define _GNU_SOURCE
#include "runtime/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/cpu.h"

enum {
    MAX_IDLE_BLOCKS = 1024,
    PAGE = 4096,
    HUGE_PAGES_FROM = 4 << 20,
    /* Beyond the most ever in use, the cache may hold a quarter of that plus this much. */
    SPARE_BYTES = 16 << 20,
};

/* Sits in the cache line before each buffer. */
typedef struct {
    _Alignas(CACHE_LINE) size_t capacity;
} Header;

typedef struct {
    Header *header;
    size_t capacity;
    pthread_t last_user;
} IdleBlock;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static IdleBlock idle[MAX_IDLE_BLOCKS]; /* Oldest first. */
static int idle_count;
static size_t idle_bytes, used_bytes, peak_used_bytes, limit_bytes;

static void acquire(void) {
    pthread_mutex_lock(&lock);
}

static void release(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(acquire, release, release);
}

/* Eight sizes per power of two, so that batches of slightly different length share buffers. */
static size_t size_class(size_t bytes) {
    size_t step = CACHE_LINE;
    while (step * 16 <= bytes)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

static Header *remove_idle(int index) {
    Header *header = idle[index].header;
    idle_bytes -= idle[index].capacity;
    idle_count--;
    for (int i = index; i < idle_count; i++)
        idle[i] = idle[i + 1];
    return header;
}

static void shrink_to(size_t bytes) {
    while (idle_count > 0 && idle_bytes > bytes)
        free(remove_idle(0));
}

/* The tightest idle block that wastes at most a third, or -1. Among equals, the one that this
 * thread used last is the likeliest to be in its core's cache. */
static int best_fit(size_t capacity) {
    pthread_t self = pthread_self();
    int best = -1;
    for (int i = idle_count - 1; i >= 0; i--) {
        if (idle[i].capacity == capacity && pthread_equal(idle[i].last_user, self))
            return i;
        if (idle[i].capacity >= capacity && idle[i].capacity <= capacity + capacity / 2 &&
            (best < 0 || idle[i].capacity < idle[best].capacity))
            best = i;
    }
    return best;
}

static Header *allocate(size_t capacity) {
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, sizeof(Header) + capacity) != 0)
        return NULL;
#if defined(MADV_HUGEPAGE)
    if (capacity >= HUGE_PAGES_FROM) {
        size_t to_page = PAGE - (uintptr_t)memory % PAGE;
        madvise((char *)memory + to_page, capacity - to_page, MADV_HUGEPAGE);
    }
#endif
    Header *header = memory;
    header->capacity = capacity;
    return header;
}

static Header *allocate_making_room(size_t capacity) {
    size_t needed = used_bytes + capacity;
    size_t peak = needed > peak_used_bytes ? needed : peak_used_bytes;
    shrink_to(peak + peak / 4 + SPARE_BYTES - needed);
    Header *header = allocate(capacity);
    if (!header) {
        shrink_to(0);
        header = allocate(capacity);
    }
    return header;
}

void *buffer_take(size_t bytes) {
    if (bytes > PTRDIFF_MAX / 16)
        return NULL;
    acquire();
    /* Without a cache sizes stay exact, which lets a memory checker see every overrun. */
    size_t capacity = limit_bytes ? size_class(bytes) : bytes;
    int found = best_fit(capacity);
    Header *header = found >= 0 ? remove_idle(found) : allocate_making_room(capacity);
    if (header) {
        used_bytes += header->capacity;
        if (used_bytes > peak_used_bytes)
            peak_used_bytes = used_bytes;
    }
    release();
    return header ? header + 1 : NULL;
}

void buffer_give(void *buffer) {
    if (!buffer)
        return;
    Header *header = (Header *)buffer - 1;
    size_t capacity = header->capacity;
    acquire();
    used_bytes -= capacity;
    if (capacity == 0 || capacity > limit_bytes) {
        free(header);
    } else {
        shrink_to(limit_bytes - capacity);
        if (idle_count == MAX_IDLE_BLOCKS)
            free(remove_idle(0));
        idle[idle_count++] = (IdleBlock){header, capacity, pthread_self()};
        idle_bytes += capacity;
    }
    release();
}

size_t buffer_capacity(const void *buffer) {
    return ((const Header *)buffer - 1)->capacity;
}

size_t buffer_cache_bytes(void) {
    acquire();
    size_t bytes = idle_bytes;
    release();
    return bytes;
}

size_t buffer_cache_limit(void) {
    acquire();
    size_t bytes = limit_bytes;
    release();
    return bytes;
}

void buffer_cache_set_limit(size_t bytes) {
    acquire();
    limit_bytes = bytes;
    shrink_to(bytes);
    release();
}
