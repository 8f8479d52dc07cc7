/* The register tile has the shape of tile.h's. It differs in widening its weights as it loads
 * them, and in fetching them as one stream, since those of a frozen model are seldom in cache. */
#include "kernels/frozen_strip.h"

#if REAL_BITS == 32
#include "simd/quads.h"

/* A format, with int8 in its two ways. */
typedef enum { BY_FLOAT32, BY_BFLOAT16, BY_FLOAT16, BY_PAIRS, BY_DOT, METHODS } Method;

enum { STRIP_VECS = FROZEN_STRIP / LANES, WIDEST_VECS = STRIP_VECS < 8 ? STRIP_VECS : 8 };

/* In bytes. On Zen 3, 2 to 32 KiB do equally well. */
enum { FETCH_DISTANCE = 4096 };

typedef vec Sums[TILE_ROWS][WIDEST_VECS];

/* Memory that later tiles need. Each term moves `until` on by `step` bytes. */
typedef struct {
    uintptr_t next, until, step;
} Fetch;

typedef struct {
    const real *const *a;
    ptrdiff_t first, depth; /* The block's terms. */
    const char *b;
    real *sums; /* Rows are FROZEN_STRIP apart. They hold the sums of earlier blocks. */
    Fetch fetch;
    const int32_t *outliers;
    ptrdiff_t outlier_count, high_gap;
} FrozenTile;

INLINE ptrdiff_t panel_row_bytes(Method method) {
    return TILE_COLS * (method == BY_BFLOAT16 || method == BY_FLOAT16 ? 2 : 4);
}

INLINE vec load_weights(Method method, const char *b, int v) {
    if (method == BY_BFLOAT16)
        return widen_bfloat16((const half_lanes *)b + v);
    if (method == BY_FLOAT16)
        return widen_halves((const half_lanes *)b + v);
    return vec_load((const real *)b + v * LANES);
}

INLINE vec accumulate(Method method, vec sum, vec factor, vec weights) {
    if (method == BY_PAIRS)
        return quads_accumulate_by_pairs(sum, factor, weights);
    return method == BY_DOT ? quads_accumulate(sum, factor, weights)
                            : vec_accumulate(sum, factor, weights);
}

/* Adds a[i][k] times the weights at `b`. Beyond TILE_VECS vectors, those are of further panels. */
INLINE void add_term(Sums sums, Method method, int rows, int vecs, const real *const *a,
                     ptrdiff_t k, const char *b, ptrdiff_t panel_step) {
    const int width = vecs < TILE_VECS ? vecs : TILE_VECS;
    UNROLLED for (int first = 0; first < vecs; first += TILE_VECS) {
        vec weights[TILE_VECS];
        UNROLLED for (int v = 0; v < width; v++) {
            weights[v] = load_weights(method, b + first / TILE_VECS * panel_step, v);
        }
        UNROLLED for (int i = 0; i < rows; i++) {
            const vec factor = vec_splat(a[i][k]);
            vec *own = sums[i] + first;
            UNROLLED for (int v = 0; v < width; v++) {
                own[v] = accumulate(method, own[v], factor, weights[v]);
            }
        }
    }
}

#define FOR_EACH_SUM(statement)                                                                    \
    UNROLLED for (int i = 0; i < rows; i++) {                                                      \
        UNROLLED for (int v = 0; v < vecs; v++) {                                                  \
            statement;                                                                             \
        }                                                                                          \
    }

/* Sets sums of zero to the products of the high bytes. */
INLINE void start_with_outliers(Sums sums, const FrozenTile *tile, Method method, int rows,
                                int vecs, const real *const *a) {
    const ptrdiff_t b_step = panel_row_bytes(method), panel_step = tile->depth * b_step;
    if (FACTOR_BIAS != 0) {
        const union {
            uint32_t bytes;
            real factor;
        } zeros = {FACTOR_BIAS * 0x01010101u};
        for (ptrdiff_t n = 0; n < tile->outlier_count; n++)
            add_term(sums, method, 1, vecs, (const real *[]){&zeros.factor}, 0,
                     tile->b + tile->outliers[n] * b_step, panel_step);
        FOR_EACH_SUM(sums[i][v] = i == 0 ? (vec)(-(uvec)sums[0][v]) : sums[0][v])
    }
    for (ptrdiff_t n = 0; n < tile->outlier_count; n++) {
        const ptrdiff_t k = tile->outliers[n];
        add_term(sums, method, rows, vecs, a, tile->high_gap + k, tile->b + k * b_step, panel_step);
    }
    FOR_EACH_SUM(sums[i][v] = (vec)((uvec)sums[i][v] << 8))
}

/* All but `tile` are constants, so the sums live in registers. */
INLINE void multiply(FrozenTile *tile, Method method, int rows, int vecs) {
    const ptrdiff_t b_step = panel_row_bytes(method), depth = tile->depth;
    const ptrdiff_t panel_step = depth * b_step;
    const char *b = tile->b;
    const real *a[TILE_ROWS];
    Sums sums;
    FOR_EACH_SUM(a[i] = tile->a[i] + tile->first)
    FOR_EACH_SUM(sums[i][v] = vec_zero())
    if (method < BY_PAIRS && tile->first > 0)
        FOR_EACH_SUM(sums[i][v] = vec_load(tile->sums + i * FROZEN_STRIP + v * LANES))
    if (method >= BY_PAIRS && tile->outlier_count > 0)
        start_with_outliers(sums, tile, method, rows, vecs, a);

    /* Narrow vectors leave few cycles for the loop's own instructions. */
    const int group = LANES == 8 && rows > 3 ? 4 : 1;
    uintptr_t next = tile->fetch.next, until = tile->fetch.until;
    const uintptr_t fetch_step = tile->fetch.step * group;
    ptrdiff_t k = 0;
    for (; k + group <= depth; k += group) {
        UNROLLED for (int term = 0; term < group; term++, b += b_step) {
            add_term(sums, method, rows, vecs, a, k + term, b, panel_step);
        }
        for (until += fetch_step; next < until; next += CACHE_LINE)
            prefetch_far((const void *)next);
    }
    for (; group > 1 && k < depth; k++, b += b_step)
        add_term(sums, method, rows, vecs, a, k, b, panel_step);
    tile->fetch.next = next;
    tile->fetch.until = until;
    real *c = tile->sums;
    FOR_EACH_SUM(vec_store(c + i * FROZEN_STRIP + v * LANES, sums[i][v]))
}

/* Few rows have too few sums to hide the latency of a multiply-add, so they take more panels. */
INLINE int vecs_for(int rows) {
    return rows == 1 ? WIDEST_VECS : rows == 2 ? 4 : TILE_VECS;
}

/* Where a panel is a whole strip, there are also tiles of half its width. */
#define HAS_HALVES (LANES == 16)
#define EACH_HEIGHT(f, method)                                                                     \
    f(method, 1) f(method, 2) f(method, 3) f(method, 4) f(method, 5) f(method, 6)
#if HAS_QUAD_PRODUCT
#define DOT_TILES(f) EACH_HEIGHT(f, BY_DOT)
#else
#define DOT_TILES(f)
#endif
#define EACH_TILE(f)                                                                               \
    EACH_HEIGHT(f, BY_FLOAT32)                                                                     \
    EACH_HEIGHT(f, BY_BFLOAT16) EACH_HEIGHT(f, BY_FLOAT16) EACH_HEIGHT(f, BY_PAIRS) DOT_TILES(f)

#define DEFINE_TILE(method, rows)                                                                  \
    static void tile_##method##_##rows(FrozenTile *tile, ptrdiff_t cols) {                         \
        if (HAS_HALVES && cols <= TILE_COLS / 2)                                                   \
            multiply(tile, method, rows, TILE_VECS / 2);                                           \
        else                                                                                       \
            multiply(tile, method, rows, vecs_for(rows));                                          \
    }
EACH_TILE(DEFINE_TILE)
#define NAME_TILE(method, rows) [method][rows - 1] = tile_##method##_##rows,

/* Writes `height` rows from `first` on. The arguments after `height` may be constants. */
INLINE void finish_rows(const Strip *strip, real *sums, ptrdiff_t first, int height, ptrdiff_t cols,
                        bool is_int8) {
    const Finish finish = finish_from(strip->finish, first, 0, strip->stride);
    const ptrdiff_t stride = strip->stride, col = strip->strip * FROZEN_STRIP;
    const real *scales = is_int8 ? strip->matrix->scales + col : NULL;
    const real *totals = is_int8 ? (const real *)strip->matrix->totals + col : NULL;
    const vec floor = vec_splat(finish.activation == ACTIVATION_RELU ? 0 : -INFINITY);
    for (int i = 0; i < height; i++) {
        const RowCode code = is_int8 ? strip->operand->codes[first + i] : (RowCode){0};
        real *row = sums + i * FROZEN_STRIP, *to = finish.out + i * stride;
        _Pragma("GCC unroll 8") for (ptrdiff_t j = 0; j < cols; j += LANES) {
            const ptrdiff_t count = cols == FROZEN_STRIP ? LANES : cols - j;
            vec y = vec_load(row + j);
            if (is_int8) {
                const uvec whole = (uvec)y + (uvec)vec_load(totals + j) * (uint32_t)code.offset;
                y = integer_sums_as_reals((vec)whole) * vec_load(scales + j);
                y = vec_unfused(y * code.step) + code.shift;
            }
            if (finish.bias)
                y += vec_load_part(finish.bias + j, count);
            if (finish.residual)
                y += vec_load_part(finish.residual + i * stride + j, count);
            vec_store_part(to + j, vec_max(floor, y), count);
        }
    }
    for (int i = 0; finish.activation > ACTIVATION_RELU && i < height; i++)
        activate_finished(&finish, finish.out + i * stride, cols);
}

static void finish_tile(const Strip *strip, real *sums, ptrdiff_t first, int height,
                        ptrdiff_t cols) {
    const bool is_int8 = strip->matrix->format == WEIGHTS_INT8;
    if (cols < FROZEN_STRIP)
        finish_rows(strip, sums, first, height, cols, is_int8);
    else if (is_int8)
        finish_rows(strip, sums, first, height, FROZEN_STRIP, true);
    else
        finish_rows(strip, sums, first, height, FROZEN_STRIP, false);
}

/* Starts loading what `finish_tile` will touch. */
static void fetch_results(const Strip *strip, ptrdiff_t first, int height) {
    for (ptrdiff_t i = first; i < first + height; i++) {
        UNROLLED for (size_t j = 0; j < FROZEN_STRIP; j += CACHE_LINE / sizeof(real)) {
            prefetch_to_write(strip->finish.out + i * strip->stride + j);
            if (strip->finish.residual)
                prefetch_near(strip->finish.residual + i * strip->stride + j);
        }
    }
}

void multiply_strip(const Strip *strip) {
    static void (*const tiles[METHODS][TILE_ROWS])(FrozenTile *,
                                                   ptrdiff_t) = {EACH_TILE(NAME_TILE)};
    const FrozenMatrix *matrix = strip->matrix;
    const Operand *operand = strip->operand;
    const Method method = (Method)matrix->format + matrix->by_dot;
    const ptrdiff_t terms = term_count(matrix), block = block_terms(matrix), rows = operand->count;
    const ptrdiff_t cols = min_size(FROZEN_STRIP, matrix->outputs - strip->strip * FROZEN_STRIP);
    const ptrdiff_t size = term_bytes(matrix->format);
    /* The first tiles share the fetching of the next block. A lone one fetches a little ahead of
     * itself, unless it reads several panels at once, which the processor follows better alone. */
    const int fetchers = (int)min_size(divide_up(rows, TILE_ROWS), 8);
    const bool keeps_sums = terms > block || !strip->finish.out;
    const char *weights = (const char *)matrix->panels + strip->strip * strip_bytes(matrix);
    FrozenTile tile = {.high_gap = operand->high_gap};
    for (; tile.first < terms; tile.first += block) {
        tile.depth = min_size(block, terms - tile.first);
        const bool is_last = tile.first + tile.depth == terms;
        const char *end = weights + tile.depth * FROZEN_STRIP * size;
        const uintptr_t ahead = fetchers > 1 ? (uintptr_t)end : (uintptr_t)weights + FETCH_DISTANCE;
        tile.fetch = (Fetch){ahead, ahead, 0};
        for (int first = 0, number = 0, height; first < rows; first += height, number++) {
            height = next_tile_rows(rows - first);
            const int width = vecs_for(height) * LANES;
            const bool fetches =
                fetchers > 1 ? number < fetchers && (!is_last || strip->fetch_next) : height > 2;
            tile.fetch.step =
                fetches ? (uintptr_t)((int)(width * size + fetchers - 1) / fetchers) : 0;
            tile.a = operand->rows + first;
            if (method >= BY_PAIRS) {
                tile.outliers = operand->outliers[number];
                tile.outlier_count = operand->outlier_counts[number];
            }
            real *sums = strip->sums + (keeps_sums ? first * FROZEN_STRIP : 0);
            if (is_last && strip->finish.out)
                fetch_results(strip, first, height);
            for (ptrdiff_t col = 0; col < cols; col += width) {
                tile.b = weights + col * tile.depth * size;
                tile.sums = sums + col;
                tiles[method][height - 1](&tile, cols - col);
            }
            if (is_last && strip->finish.out)
                finish_tile(strip, sums, first, height, cols);
        }
        weights = end;
    }
}
#endif
