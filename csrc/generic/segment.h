/* Graph-based segmentation (Felzenszwalb and Huttenlocher, 2004). */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*   roots    out      (nodes,) one node of each node's region
 *   sizes    scratch  (nodes,)
 *   limits   scratch  (nodes,)
 *   ends     in       (edges, 2) the nodes that each edge joins
 *   weights  in       (edges,) rising
 *
 * An edge joins two regions unless it is heavier than the heaviest edge inside either plus `scale`
 * over that one's size. Regions below `min_size` are then joined to their closest neighbour. */
typedef struct {
    ptrdiff_t nodes, edges, min_size;
    double scale;
    const int64_t *ends;
    const double *weights;
    int64_t *roots, *sizes;
    double *limits;
} Segmentation;

void find_segments(const Segmentation *job);
