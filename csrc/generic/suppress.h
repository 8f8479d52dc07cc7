/* Greedy non-maximum suppression. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*   boxes   in   (count, 4) as left, top, right, bottom; the best first
 *   groups  in   (count,); only boxes of one group compete
 *   kept    out  (limit,) rising indices of the boxes that stay; the number written is returned
 *
 * A box goes if its intersection over union with a kept one is above `threshold`. A box without
 * area overlaps nothing. With `by_distance` the overlap is first lessened by the squared distance
 * of the centres over the squared diagonal of the box around both (DIoU; Zheng et al., 2020). */
ptrdiff_t keep_distinct_boxes(int64_t *kept, ptrdiff_t limit, const double *boxes,
                              const int64_t *groups, ptrdiff_t count, double threshold,
                              int by_distance);
