#include "generic/segment.h"

static int64_t root_of(int64_t *parents, int64_t node) {
    while (parents[node] != node) {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    return node;
}

static void join(const Segmentation *job, int64_t a, int64_t b, double weight) {
    int64_t larger = job->sizes[a] >= job->sizes[b] ? a : b;
    job->roots[a] = job->roots[b] = larger;
    job->sizes[larger] = job->sizes[a] + job->sizes[b];
    job->limits[larger] = weight + job->scale / (double)job->sizes[larger];
}

void find_segments(const Segmentation *job) {
    for (ptrdiff_t node = 0; node < job->nodes; node++) {
        job->roots[node] = node;
        job->sizes[node] = 1;
        job->limits[node] = job->scale;
    }
    for (int by_size = 0; by_size <= 1; by_size++) {
        for (ptrdiff_t edge = 0; edge < job->edges; edge++) {
            int64_t a = root_of(job->roots, job->ends[2 * edge]);
            int64_t b = root_of(job->roots, job->ends[2 * edge + 1]);
            double weight = job->weights[edge];
            if (a != b && (by_size ? job->sizes[a] < job->min_size || job->sizes[b] < job->min_size
                                   : weight <= job->limits[a] && weight <= job->limits[b]))
                join(job, a, b, weight);
        }
    }
    for (ptrdiff_t node = 0; node < job->nodes; node++)
        job->roots[node] = root_of(job->roots, node);
}
