/* Stopping a kernel for a signal. Kernels see only `interrupted()`, in pool.h. */
#pragma once

#include "runtime/kernel.h"

/* Runs a kernel. On the main thread, which is where Python handles signals, `interrupted()` then
 * calls `should_stop` ten times a second. That may run other kernels, and may fork. */
Status run_interruptibly(Kernel kernel, const void *arguments, int (*should_stop)(void),
                         int *stopped);

/* What the threads of one such run share; NULL outside of one. Workers take on their caller's. */
typedef struct Watch Watch;
Watch *watch_current(void);
void watch_join(Watch *watch);

/* Whether `should_stop` forked and this is the child, in which the other threads are gone. */
bool team_is_lost(void);
