/* Fused elementwise formulas. Each takes a block of values in turn, and what lies between them
 * stays in registers that fit the first-level cache. */
#include "kernels/activation.h"
#include "kernels/elementwise.h"
#include "kernels/program.h"
#include "simd/rows.h"

enum { PLACES = 5, REAL_SIZE = sizeof(real) };

/* The places of one formula within one block. Strides are in bytes, as a `Block` has them. */
typedef struct {
    ptrdiff_t rows, cols;
    char *data[PLACES];
    ptrdiff_t down[PLACES], across[PLACES];
} Places;

INLINE real *element(const Places *at, int place, ptrdiff_t i, ptrdiff_t j) {
    return (real *)(at->data[place] + i * at->down[place] + j * at->across[place]);
}

INLINE vec lanes_at(const Places *at, int place, ptrdiff_t i, ptrdiff_t j) {
    const real *first = element(at, place, i, j);
    return at->across[place] ? vec_load_part(first, at->cols - j) : vec_splat(*first);
}

INLINE void move(const Places at, bool adds) {
    const bool reads_vectors = at.across[1] == 0 || at.across[1] == REAL_SIZE;
    for (ptrdiff_t i = 0; i < at.rows; i++) {
        real *out = element(&at, 0, i, 0);
        if (at.across[0] == REAL_SIZE && reads_vectors) {
            const real *in = element(&at, 1, i, 0);
            ptrdiff_t j = 0;
            for (; at.across[1] && j + LANES <= at.cols; j += LANES)
                vec_store(out + j, adds ? vec_load(in + j) + vec_load(out + j) : vec_load(in + j));
            for (; j < at.cols; j += LANES) {
                vec x = lanes_at(&at, 1, i, j);
                vec_store_part(out + j, adds ? x + vec_load_part(out + j, at.cols - j) : x,
                               at.cols - j);
            }
        } else if (adds && at.across[0] == 0 && at.across[1] == REAL_SIZE) {
            *out += (real)row_dot(element(&at, 1, i, 0), 0, NULL, at.cols);
        } else {
            for (ptrdiff_t j = 0; j < at.cols; j++) {
                real x = *element(&at, 1, i, j), *to = element(&at, 0, i, j);
                *to = adds ? *to + x : x;
            }
        }
    }
}

static bool is_in_range(const Places *at) {
    bool holds = true;
    for (ptrdiff_t i = 0; i < at->rows; i++) {
        for (ptrdiff_t j = 0; j < at->cols; j++) {
            real x = *element(at, 0, i, j) = *element(at, 1, i, j);
            holds &= x >= *element(at, 2, i, j) && x <= *element(at, 3, i, j);
        }
    }
    return holds;
}

static void compare(const Places *at, int64_t number) {
#define OUTCOME(name, sign) (ivec)(a sign b),
    for (ptrdiff_t i = 0; i < at->rows; i++) {
        for (ptrdiff_t j = 0; j < at->cols; j += LANES) {
            const vec a = lanes_at(at, 1, i, j), b = lanes_at(at, 2, i, j);
            const ivec outcomes[] = {EACH_COMPARISON(OUTCOME)};
            vec_store_part(element(at, 0, i, j),
                           vec_select(outcomes[number], vec_splat(1), vec_zero()), at->cols - j);
        }
    }
}

/* Row `i` of a place, spread out in `room` if it repeats one value. */
static const real *whole_row(const Places *at, int place, ptrdiff_t i, real *room) {
    if (at->across[place])
        return element(at, place, i, 0);
    for (ptrdiff_t j = 0; j < at->cols; j += LANES)
        vec_store(room + j, lanes_at(at, place, i, j));
    return room;
}

static void activate(const Places *at, int64_t number, bool is_gradient) {
    real room[2][REGISTER_SIZE];
    Activation job = {.function = (int)number,
                      .a = *element(at, 2 + is_gradient, 0, 0),
                      .b = *element(at, 3 + is_gradient, 0, 0),
                      .count = at->cols};
    FloatMode mode = flush_subnormals();
    for (ptrdiff_t i = 0; i < at->rows; i++) {
        job.x = whole_row(at, 1, i, room[0]);
        job.grad = is_gradient ? whole_row(at, 2, i, room[1]) : NULL;
        job.out = element(at, 0, i, 0);
        activate_here(&job);
    }
    float_mode_set(mode);
}

static void run_formula(const Task *task, const Formula *formula, const Places *at) {
    switch ((Family)formula->family) {
    case FAMILY_COPY:
        move(*at, false);
        break;
    case FAMILY_ADD_TO:
        move(*at, true);
        break;
    case FAMILY_IN_RANGE:
        if (!is_in_range(at))
            *task->program->doubt = true;
        break;
    case FAMILY_COMPARISON:
        compare(at, formula->number);
        break;
    case FAMILY_ELEMENTWISE:
        elementwise_job((int)formula->number)(
            &(Block){at->rows,
                     at->cols,
                     {at->data[0], at->data[1], at->data[2], at->data[3]},
                     at->down,
                     at->across,
                     NULL});
        break;
    default:
        activate(at, formula->number, formula->family == FAMILY_ACTIVATION_GRAD);
    }
}

/* The block of `rows` lines along axis `down` from `line` on, and `cols` columns from `left` on. */
static void run_block(const Task *task, real *registers, const Line *line, int down, ptrdiff_t rows,
                      ptrdiff_t left, ptrdiff_t cols) {
    const Instruction *map = task->instruction;
    real *starts[MOST_OPERANDS];
    for (int k = 0; k < map->operands; k++)
        starts[k] = line_of(task, k, line) + left * task->operands[k].strides[PROGRAM_AXES - 1];
    const Formula *formula = task->program->formulas + map->first_formula;
    for (const Formula *end = formula + map->formulas; formula < end; formula++) {
        Places at;
        bool is_one_line = true;
        for (int k = 0; k < PLACES; k++) {
            const int64_t place = formula->places[k];
            if (place < MOST_OPERANDS) {
                at.data[k] = (char *)starts[place];
                at.down[k] = task->operands[place].strides[down] * REAL_SIZE;
                at.across[k] = task->operands[place].strides[PROGRAM_AXES - 1] * REAL_SIZE;
            } else {
                at.data[k] = (char *)(registers + (place - MOST_OPERANDS) * REGISTER_SIZE);
                at.down[k] = cols * REAL_SIZE;
                at.across[k] = REAL_SIZE;
            }
            is_one_line &= at.down[k] == cols * at.across[k];
        }
        /* A sum keeps its lines, since their number depends on the threads. */
        is_one_line &= at.across[0] != 0;
        at.rows = is_one_line ? 1 : rows;
        at.cols = is_one_line ? rows * cols : cols;
        run_formula(task, formula, &at);
    }
}

void run_map(const Task *task, real *registers) {
    const int64_t *shape = task->instruction->shape;
    const ptrdiff_t cols = shape[PROGRAM_AXES - 1], height = max_size(REGISTER_SIZE / cols, 1);
    const int down = shape[1] * shape[2] * shape[3] > 1 ? 3 : 0;
    const ptrdiff_t end = down ? shape[down] : task->rows.end;
    FOR_EACH_LINE(task, line, 3) {
        for (Line top = line; top.at[down] < end; top.at[down] += height) {
            for (ptrdiff_t left = 0; left < cols; left += REGISTER_SIZE) {
                if (interrupted())
                    return;
                run_block(task, registers, &top, down, min_size(height, end - top.at[down]), left,
                          min_size(REGISTER_SIZE, cols - left));
            }
        }
        if (!down)
            return;
    }
}
