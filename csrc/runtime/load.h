/* How many cores are free for the pool.
 *
 * A team is as slow as its slowest member, so a thread without a core of its own does harm. Linux
 * tells how long each thread has queued for a core. Teams shrink by the cores that they lose that
 * way, and try to grow again from time to time. Elsewhere only the number of cores counts. */
#pragma once

#include <stdbool.h>

/* How many of `wanted` threads should run now. */
int free_cores(int wanted);

/* Whether teams have had to shrink lately, so that a core is too precious to spin on. */
bool cores_are_busy(void);

/* Turned off, `free_cores` grants all that is wanted. */
bool load_is_followed(void);
void load_follow(bool follow);

/* Each worker calls this once, so that its time in the queue is counted. */
void load_add_worker(int rank);
