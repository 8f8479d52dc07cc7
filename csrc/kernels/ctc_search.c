/* Prefixes are the nodes of a tree, so that equal ones are recognised without comparing labels. */
#include "kernels/ctc_search.h"

#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "simd/vec.h"

enum { NONE = -1, ROOT = 0, THREAD_GRAIN = 5000 };

typedef struct {
    ptrdiff_t parent, label, child, sibling;
    ptrdiff_t beam; /* Its place among the beams, or NONE. */
} Node;

/* A prefix: `node`, followed by `label` unless that is NONE. The log-probabilities are those of
 * its alignments that end in a blank, of those that end in its last label, and of both. */
typedef struct {
    ptrdiff_t node, label;
    double in_blank, in_label, total;
} Beam;

typedef struct {
    const CtcSearch *call;
    Node *nodes;
    Beam *beams, *heap; /* The heap has its worst candidate first. */
    bool *is_beam;      /* For each label, whether the prefix at hand is a beam with it added. */
    ptrdiff_t node_count, beam_count, heap_count;
} Search;

static double log_add(double a, double b) {
    const double high = a > b ? a : b, low = a > b ? b : a;
    return low > -INFINITY ? high + log1p(exp(low - high)) : high;
}

static double log_prob_of(const real *frame, ptrdiff_t label) {
    return isnan(frame[label]) ? -INFINITY : frame[label];
}

/* Puts `beam` in the place of the heap's worst. */
static void replace_worst(Search *search, Beam beam) {
    Beam *heap = search->heap;
    ptrdiff_t at = 0;
    for (ptrdiff_t child; (child = 2 * at + 1) < search->heap_count; at = child) {
        child += child + 1 < search->heap_count && heap[child + 1].total < heap[child].total;
        if (!(heap[child].total < beam.total))
            break;
        heap[at] = heap[child];
    }
    heap[at] = beam;
}

/* What a candidate has to beat. */
static double bar_of(const Search *search) {
    return search->heap_count < search->call->beams ? -INFINITY : search->heap[0].total;
}

static void offer(Search *search, Beam beam) {
    if (!(beam.total > bar_of(search)))
        return;
    if (search->heap_count == search->call->beams) {
        replace_worst(search, beam);
        return;
    }
    ptrdiff_t at = search->heap_count++;
    for (; at > 0 && beam.total < search->heap[(at - 1) / 2].total; at = (at - 1) / 2)
        search->heap[at] = search->heap[(at - 1) / 2];
    search->heap[at] = beam;
}

/* The alignments of a beam after which `label` is a new one: a repeat needs a blank between. */
static double open_to(const Search *search, const Beam *beam, ptrdiff_t label) {
    return search->nodes[beam->node].label == label ? beam->in_blank : beam->total;
}

static void offer_unchanged(Search *search, const Beam *beam, const real *frame) {
    const Node *node = &search->nodes[beam->node];
    Beam next = {beam->node, NONE, beam->total + log_prob_of(frame, search->call->blank),
                 .in_label = -INFINITY};
    if (beam->node != ROOT) {
        const ptrdiff_t shorter = search->nodes[node->parent].beam;
        const double arriving =
            shorter == NONE ? -INFINITY : open_to(search, &search->beams[shorter], node->label);
        next.in_label = log_add(beam->in_label, arriving) + log_prob_of(frame, node->label);
    }
    next.total = log_add(next.in_blank, next.in_label);
    offer(search, next);
}

static void mark_children(Search *search, ptrdiff_t node, bool mark) {
    const Node *nodes = search->nodes;
    for (ptrdiff_t child = nodes[node].child; child != NONE; child = nodes[child].sibling)
        search->is_beam[nodes[child].label] = mark && nodes[child].beam != NONE;
}

static void offer_longer(Search *search, const Beam *beam, const real *frame) {
    mark_children(search, beam->node, true);
    double bar = bar_of(search);
    for (ptrdiff_t label = 0; label < search->call->classes; label++) {
        if (beam->total + frame[label] > bar && label != search->call->blank &&
            !search->is_beam[label]) {
            const double total = open_to(search, beam, label) + frame[label];
            offer(search, (Beam){beam->node, label, -INFINITY, total, total});
            bar = bar_of(search);
        }
    }
    mark_children(search, beam->node, false);
}

static ptrdiff_t child_of(Search *search, ptrdiff_t parent, ptrdiff_t label) {
    Node *nodes = search->nodes;
    for (ptrdiff_t child = nodes[parent].child; child != NONE; child = nodes[child].sibling)
        if (nodes[child].label == label)
            return child;
    nodes[search->node_count] = (Node){parent, label, NONE, nodes[parent].child, NONE};
    return nodes[parent].child = search->node_count++;
}

/* Empties the heap into the beams, best first. */
static void keep_candidates(Search *search) {
    for (ptrdiff_t i = 0; i < search->beam_count; i++)
        search->nodes[search->beams[i].node].beam = NONE;
    search->beam_count = search->heap_count;
    while (search->heap_count > 0) {
        const ptrdiff_t place = --search->heap_count;
        Beam beam = search->heap[0];
        replace_worst(search, search->heap[place]);
        if (beam.label != NONE)
            beam.node = child_of(search, beam.node, beam.label);
        search->beams[place] = beam;
        search->nodes[beam.node].beam = place;
    }
}

static void advance(Search *search, const real *frame) {
    double best = -INFINITY;
    for (ptrdiff_t label = 0; label < search->call->classes; label++)
        best = frame[label] > best && label != search->call->blank ? frame[label] : best;
    for (ptrdiff_t i = 0; i < search->beam_count; i++)
        offer_unchanged(search, &search->beams[i], frame);
    for (ptrdiff_t i = 0; i < search->beam_count && !interrupted(); i++)
        if (search->beams[i].total + best > bar_of(search))
            offer_longer(search, &search->beams[i], frame);
    keep_candidates(search);
}

static void write_results(const Search *search, ptrdiff_t b) {
    const CtcSearch *call = search->call;
    for (ptrdiff_t i = 0, at = b * call->results; i < call->results; i++, at++) {
        const ptrdiff_t last = i < search->beam_count ? search->beams[i].node : ROOT;
        ptrdiff_t length = 0;
        for (ptrdiff_t node = last; node != ROOT; node = search->nodes[node].parent)
            length++;
        call->lengths[at] = length;
        call->scores[at] = i < search->beam_count ? search->beams[i].total : -INFINITY;
        for (ptrdiff_t node = last; node != ROOT; node = search->nodes[node].parent)
            call->labels[at * call->steps + --length] = search->nodes[node].label;
    }
}

static Status run_sequence(const CtcSearch *call, ptrdiff_t b) {
    const ptrdiff_t steps = call->input_lengths[b], most_nodes = steps * call->beams + 1;
    Search search = {call, .node_count = 1, .beam_count = 1};
    search.beams = buffer_take(2 * call->beams * sizeof(Beam) + most_nodes * sizeof(Node) +
                               call->classes * sizeof(bool));
    if (!search.beams)
        return STATUS_NO_MEMORY;
    search.heap = search.beams + call->beams;
    search.nodes = (Node *)(search.heap + call->beams);
    search.is_beam = (bool *)(search.nodes + most_nodes);
    for (ptrdiff_t label = 0; label < call->classes; label++)
        search.is_beam[label] = false;
    search.nodes[ROOT] = (Node){NONE, NONE, NONE, NONE, .beam = 0};
    search.beams[0] = (Beam){ROOT, NONE, .in_blank = 0, .in_label = -INFINITY, .total = 0};
    for (ptrdiff_t t = 0; t < steps && !interrupted(); t++)
        advance(&search, (const real *)call->log_probs + (t * call->batch + b) * call->classes);
    write_results(&search, b);
    buffer_give(search.beams);
    return STATUS_OK;
}

static Status search_sequences(const void *context, Worker worker) {
    const CtcSearch *call = context;
    for (Claims own = claims_of(worker, call->batch); claim_task(&own);)
        if (run_sequence(call, own.task) != STATUS_OK)
            return STATUS_NO_MEMORY;
    return STATUS_OK;
}

Status KERNEL(ctc_search)(const void *arguments) {
    const CtcSearch *call = arguments;
    const double work = (double)(call->steps * call->batch) * (call->classes + 50.0 * call->beams);
    return pool_run(threads_for(work, THREAD_GRAIN), search_sequences, call);
}
