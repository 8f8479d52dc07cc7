#include "generic/suppress.h"

#include "runtime/pool.h"

enum { LEFT, TOP, RIGHT, BOTTOM, SIDES };

static inline double shared_length(const double *a, const double *b, int low, int high) {
    return (a[high] < b[high] ? a[high] : b[high]) - (a[low] > b[low] ? a[low] : b[low]);
}

static inline double area(const double *box) {
    return (box[RIGHT] - box[LEFT]) * (box[BOTTOM] - box[TOP]);
}

static double relative_distance(const double *a, const double *b) {
    double apart = 0, diagonal = 0;
    for (int low = LEFT, high = RIGHT; low <= TOP; low++, high++) {
        double shift = (a[low] + a[high] - b[low] - b[high]) / 2;
        double span = a[high] - a[low] + b[high] - b[low] - shared_length(a, b, low, high);
        apart += shift * shift;
        diagonal += span * span;
    }
    return apart / diagonal;
}

static inline int overlap_exceeds(const double *a, const double *b, double threshold,
                                  int by_distance) {
    double width = shared_length(a, b, LEFT, RIGHT), height = shared_length(a, b, TOP, BOTTOM);
    if (!((width < height ? width : height) > 0))
        return 0;
    double shared = width * height;
    double overlap = shared / (area(a) + area(b) - shared);
    return overlap > threshold && (!by_distance || overlap - relative_distance(a, b) > threshold);
}

ptrdiff_t keep_distinct_boxes(int64_t *kept, ptrdiff_t limit, const double *boxes,
                              const int64_t *groups, ptrdiff_t count, double threshold,
                              int by_distance) {
    /* No overlap is above one, though rounding could make it seem so. */
    const int keeps_all = threshold >= 1;
    ptrdiff_t total = 0;
    for (ptrdiff_t i = 0; i < count && total < limit && !interrupted(); i++) {
        int covered = 0;
        for (ptrdiff_t k = 0; k < total && !covered && !keeps_all; k++)
            covered =
                groups[kept[k]] == groups[i] &&
                overlap_exceeds(boxes + SIDES * kept[k], boxes + SIDES * i, threshold, by_distance);
        if (!covered)
            kept[total++] = i;
    }
    return total;
}
