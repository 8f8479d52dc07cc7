/* Threads cut c into a grid of rectangles. Those that have the same columns share one packed b.
 *
 * A product in 16 bits is checked afterwards. If its terms cancelled so far that rounding matters,
 * or if it is not finite, it runs again in float32. */
#include "kernels/gemm.h"

#include <float.h>

#include "kernels/gemm_blocks.h"
#include "kernels/partial_sums.h"

enum {
    /* About 2 microseconds of vector multiply-adds, which covers handing work to a thread. */
    THREAD_GRAIN = 12000 * LANES,
    PIECE_VALUES = 8192, /* Of c, that a thread reads before it tells the others. */
    /* The sizes of c up to which pieces of the sum beat rectangles, and beat 16 bits too. */
    SMALL_RESULT = 512 * 512,
    TINY_RESULT = 128 * 96,
    MOST_PIECES = 16,
    LEAST_PIECE = 512,
    MOST_CLAIMS = 16, /* Of one thread in a batch, whose products may be tiny. */
    /* A copy of b for each thread costs less than meeting, up to this many values in all. */
    COPIED_VALUES = 1 << 17,
};

/* What a thread tells the others, and where the crew of the same number meets. */
typedef struct {
    Barrier crew_barrier;
    double uncancelled;
    _Atomic uint64_t norm_found; /* Of the first post only. */
} Post;

typedef struct {
    const GemmBatch *batch;
    NarrowFormat format;
    int col_parts; /* With the threads that were asked for; a smaller team takes no more. */
    Team *team;
    /* For products that the threads share. Each is NULL if they have no need of it. */
    Post *posts;
    real *blocks; /* Two for each part of the columns. */
    TermWeights weights;
} Job;

/* Into how many parts to cut the columns, so that the slowest thread finishes soonest. */
static int column_parts(const Gemm *product, NarrowFormat format, int threads, int most) {
    /* Packing a vector of b, or reading a value of a, in units of one vector multiply-add. */
    const double b_cost = product->b.col_stride == 1 ? 8 : 12;
    const double a_cost = (product->a.col_stride == 1 ? 0.5 : 1) + (IS_NARROW(format) ? 1.5 : 0);
    int best = 1;
    double least = INFINITY;
    for (int parts = 1; parts <= min_size(threads, most); parts++) {
        double vecs = (double)divide_up(divide_up(product->n, LANES), parts);
        double rows = (double)divide_up(product->m, threads / parts);
        double cost = rows * vecs + b_cost * vecs + a_cost * rows;
        if (cost < least) {
            least = cost;
            best = parts;
        }
    }
    return best;
}

static bool suits_dots(const Gemm *product) {
    return product->m <= FEW_ROWS && product->k >= LANES && product->a.col_stride == 1 &&
           product->b.row_stride == 1;
}

static NarrowFormat format_of(const Gemm *product) {
    const Matrix a = product->a, b = product->b;
    if (product->accumulate || (a.row_stride != 1 && a.col_stride != 1) ||
        (b.row_stride != 1 && b.col_stride != 1) || product->m <= FEW_ROWS)
        return NARROW_NONE;
    /* Transposing a costs as much as rounding it. */
    const ptrdiff_t n = a.col_stride == 1 ? product->n : product->n / 2;
    return format_if_faster(narrow_format(), product->m, n, product->k);
}

/* One thread's part in a product. Either range may be empty. */
typedef struct {
    Range rows, cols;
    Crew team;
    Post *posts;
    Workspace space;
} Part;

/* Whether the squares of c add up to `least`. Threads stop reading as soon as they do. */
static bool norm_reaches(const Gemm *product, const Part *part, double least) {
    const double whole = 0x1p40; /* What has been found counts in parts of `least`. */
    const ptrdiff_t width = length_of(part->cols), height = PIECE_VALUES / max_size(width, 1) + 1;
    _Atomic uint64_t *found = &part->posts->norm_found;
    /* The last rows are those in cache. */
    for (ptrdiff_t row = part->rows.end; row > part->rows.begin && *found < (uint64_t)whole;) {
        double squares = 0;
        for (ptrdiff_t end = max_size(row - height, part->rows.begin); row > end; row--)
            squares += sum_of_squares(
                (real *)product->c + (row - 1) * product->c_stride + part->cols.begin, width);
        *found += (uint64_t)(squares < least ? squares / least * whole : whole);
    }
    crew_meet(part->team);
    return *found >= (uint64_t)whole;
}

/* Returns whether 16 bits held the product. */
static bool multiply_in_16_bits(const Gemm *product, NarrowFormat format, Part *part) {
    const Matrix b = product->b;
    Workspace *space = &part->space;
    weigh_terms(space->weights, b.data, crew_share(part->team, product->k, LANES), product->n,
                b.row_stride, b.col_stride);
    crew_meet(part->team);
    space->format = format;
    space->uncancelled = 0;
    if (length_of(part->rows) > 0 && length_of(part->cols) > 0)
        multiply_rectangle(product, part->rows, part->cols, space);
    space->format = NARROW_NONE;
    part->posts[part->team.rank].uncancelled = space->uncancelled;
    part->posts[part->team.rank].norm_found = 0;
    crew_meet(part->team);

    double uncancelled = 0;
    for (int rank = 0; rank < part->team.size; rank++)
        uncancelled += part->posts[rank].uncancelled;
    /* Rounding errs by 0.24% of the uncancelled norm in bfloat16, and by 0.04% in integers. Each
     * bound leaves about twice that error within 1% of the actual norm. */
    const double most_cancelling = format == NARROW_BFLOAT16 ? 2 : 10;
    return sqrt(uncancelled) < FLT_MAX / 1e3 &&
           norm_reaches(product, part, uncancelled / (most_cancelling * most_cancelling));
}

static void multiply_part(const Gemm *product, NarrowFormat format, Part *part) {
    if (suits_dots(product))
        gemm_by_dots(product, crew_share(part->team, product->n, LANES));
    else if (IS_NARROW(format) && multiply_in_16_bits(product, format, part))
        return;
    else if (length_of(part->rows) > 0 && length_of(part->cols) > 0)
        multiply_rectangle(product, part->rows, part->cols, &part->space);
}

static int row_parts_of(const Gemm *product, int threads, int col_parts) {
    return (int)max_size(1, min_size(threads / col_parts, product->m));
}

/* Turns a part that is a whole product into the worker's part of a shared one. */
static void join_team(Part *part, const Job *job, const Gemm *product, Worker worker) {
    const int col_parts = column_parts(product, job->format, worker.size, job->col_parts);
    const int row_parts = row_parts_of(product, worker.size, col_parts);
    const int row_part = worker.rank / col_parts, col_part = worker.rank % col_parts;
    part->rows = row_part < row_parts ? share_of(product->m, 1, row_part, row_parts) : (Range){0};
    part->cols = share_of(product->n, LANES, col_part, col_parts);
    part->team = whole_team(job->team, worker);
    part->posts = job->posts;
    part->space.weights = job->weights;
    part->space.turn = 0;
    if (job->blocks) {
        part->space.crew = (Crew){row_part, row_parts, &job->posts[col_part].crew_barrier};
        part->space.blocks[0] = job->blocks + 2 * col_part * block_capacity();
        part->space.blocks[1] = part->space.blocks[0] + block_capacity();
    }
}

/* A single column fills one lane of each vector, so compute its transpose, a single row. */
static Gemm widest_form(Gemm product) {
    if (product.n != 1 || product.c_stride != 1 || product.bias)
        return product;
    Matrix a = product.a, b = product.b;
    product.a = (Matrix){b.data, b.col_stride, b.row_stride};
    product.b = (Matrix){a.data, a.col_stride, a.row_stride};
    product.n = product.c_stride = product.m;
    product.m = 1;
    return product;
}

static Gemm product_at(const GemmBatch *batch, ptrdiff_t index) {
    Gemm product = batch->first;
    product.a.data = (const real *)product.a.data + batch->a_offsets[index];
    product.b.data = (const real *)product.b.data + batch->b_offsets[index];
    product.c = (real *)product.c + index * product.m * product.c_stride;
    return widest_form(product);
}

static void cut_own_scratch(Arena *arena, Workspace *space, const Job *job, bool works_alone) {
    space->strip = arena_cut(arena, STRIP_SIZE);
    if (works_alone || !job->blocks)
        space->blocks[0] = space->blocks[1] = arena_cut(arena, block_capacity());
    if (works_alone && IS_NARROW(job->format))
        space->weights = cut_weights(arena, job->batch->first.k);
}

/* Threads take whole products while there is one for each, then share the remaining ones. */
static Status run_batch(const void *context, Worker worker) {
    const Job *job = context;
    const GemmBatch *batch = job->batch;
    const Gemm first = widest_form(batch->first);
    const ptrdiff_t each = batch->count / worker.size;
    Post own_post;
    Part part = {{0, first.m}, {0, first.n}, {.size = 1}, &own_post, .space.crew.size = 1};
    Arena arena = {0};
    cut_own_scratch(&arena, &part.space, job, each > 0);
    bool ready = arena_open(&arena);
    if (job->posts)
        ready = team_is_ready(job->team, worker, ready);
    if (ready) {
        cut_own_scratch(&arena, &part.space, job, each > 0);
        const ptrdiff_t tasks = min_size(each, MOST_CLAIMS) * worker.size;
        for (Claims claims = claims_of(worker, tasks); claim_task(&claims);) {
            Range own = share_of(each * worker.size, 1, claims.task, tasks);
            for (ptrdiff_t i = own.begin; i < own.end && (i % 16 != 15 || !interrupted()); i++) {
                Gemm product = product_at(batch, i);
                multiply_part(&product, job->format, &part);
            }
        }
        if (worker.size * each < batch->count)
            join_team(&part, job, &first, worker);
        for (ptrdiff_t i = worker.size * each; i < batch->count; i++) {
            Gemm product = product_at(batch, i);
            multiply_part(&product, job->format, &part);
        }
    }
    buffer_give(arena.memory);
    return ready ? STATUS_OK : STATUS_NO_MEMORY;
}

static void cut_shared_scratch(Arena *arena, Job *job, int threads, bool shares_b) {
    job->posts = (Post *)arena_cut(arena, threads * (ptrdiff_t)(sizeof(Post) / sizeof(real)));
    if (shares_b)
        job->blocks = arena_cut(arena, 2 * job->col_parts * block_capacity());
    if (IS_NARROW(job->format))
        job->weights = cut_weights(arena, job->batch->first.k);
}

static Status multiply_batch(const GemmBatch *batch, NarrowFormat format) {
    const Gemm first = widest_form(batch->first);
    /* Reading an operand or writing the result costs as much as several multiply-adds. */
    double work = (double)batch->count * (first.m + 8) * (first.n + LANES) * (first.k + 8);
    const int threads = threads_for(work, THREAD_GRAIN);
    Team team = {0};
    Job job = {batch, format, column_parts(&first, format, threads, threads), .team = &team};
    const int row_parts = row_parts_of(&first, threads, job.col_parts);
    const bool shares_b = first.m > FEW_ROWS && batch->count % threads != 0 &&
                          (double)first.k * (double)first.n * (row_parts - 1) > COPIED_VALUES;
    Arena shared = {0};
    if (threads > 1 && (shares_b || IS_NARROW(job.format))) {
        cut_shared_scratch(&shared, &job, threads, shares_b);
        if (!arena_open(&shared))
            return STATUS_NO_MEMORY;
        cut_shared_scratch(&shared, &job, threads, shares_b);
        for (int rank = 0; rank < threads; rank++)
            job.posts[rank] = (Post){0};
    }
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads, run_batch, &job);
    float_mode_set(mode);
    buffer_give(shared.memory);
    return status;
}

Status KERNEL(gemm_batch)(const void *arguments) {
    const GemmBatch *batch = arguments;
    return multiply_batch(batch, format_of(&batch->first));
}

/* Threads that cut a small c would each read all of a or b. They cut a long sum instead, into
 * this many pieces of equal depth and a rest. */
static ptrdiff_t depth_pieces(const Gemm *product) {
    const Gemm form = widest_form(*product);
    const double size = (double)product->m * (double)product->n;
    /* In 16 bits, terms that cancel between the pieces would go unnoticed. */
    if (product->accumulate || product->bias || product->c_stride != product->n ||
        suits_dots(&form) || size > (IS_NARROW(format_of(product)) ? TINY_RESULT : SMALL_RESULT))
        return 1;
    const ptrdiff_t least_depth = max_size(4 * min_size(product->m, product->n), LEAST_PIECE);
    return chunk_count(min_size(product->k / least_depth, MOST_PIECES));
}

static Status multiply_in_pieces(const Gemm *product, ptrdiff_t pieces) {
    const ptrdiff_t depth = product->k / pieces, size = product->m * product->n;
    ptrdiff_t a_offsets[MOST_PIECES], b_offsets[MOST_PIECES];
    for (ptrdiff_t i = 0; i < pieces; i++) {
        a_offsets[i] = i * depth * product->a.col_stride;
        b_offsets[i] = i * depth * product->b.row_stride;
    }
    GemmBatch batch = {*product, pieces, a_offsets, b_offsets};
    batch.first.k = depth;
    if (!(batch.first.c = buffer_take((size_t)(pieces * size + 1) * sizeof(real))))
        return STATUS_NO_MEMORY;
    Status status = multiply_batch(&batch, NARROW_NONE);
    add_partial_sums(product->c, batch.first.c, pieces, size);
    buffer_give(batch.first.c);
    if (status != STATUS_OK || pieces * depth == product->k)
        return status;
    Gemm rest = *product;
    rest.k -= pieces * depth;
    rest.a.data = (const real *)rest.a.data + pieces * depth * rest.a.col_stride;
    rest.b.data = (const real *)rest.b.data + pieces * depth * rest.b.row_stride;
    rest.accumulate = true;
    return KERNEL(gemm)(&rest);
}

Status KERNEL(gemm)(const void *arguments) {
    const Gemm *product = arguments;
    const ptrdiff_t no_offset = 0, pieces = depth_pieces(product);
    if (pieces > 1)
        return multiply_in_pieces(product, pieces);
    return KERNEL(gemm_batch)(&(GemmBatch){*product, 1, &no_offset, &no_offset});
}
