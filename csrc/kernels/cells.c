#include "kernels/cells.h"

#include "simd/exp.h"

/* Each function below handles the `count` <= LANES units from unit `j` on. */
#define LOAD(pointer) vec_load_part((pointer) + j, count)
#define STORE(pointer, value) vec_store_part((pointer) + j, value, count)
#define FOR_EACH_VECTOR(function, ...)                                                             \
    do {                                                                                           \
        ptrdiff_t j = 0;                                                                           \
        for (; j + LANES <= row.units; j += LANES)                                                 \
            function(j, LANES, __VA_ARGS__);                                                       \
        if (j < row.units)                                                                         \
            function(j, row.units - j, __VA_ARGS__);                                               \
    } while (0)

#define GATE_INPUT(gate)                                                                           \
    (LOAD(row->from_x + gate * row->units) + LOAD(row->from_h + gate * row->units))
#define GATE(pointer, gate) ((pointer) + gate * row->gate_stride)

/* Starts loading as many lines of a row of gates as a line of units stands for. The processor's
 * own prefetching loses track of gates that are read side by side. */
INLINE void fetch_gates(const real *next_row, int gates, ptrdiff_t j) {
    UNROLLED for (int i = 0; i < gates; i++) {
        prefetch_near((const char *)(next_row + gates * j) + i * CACHE_LINE);
    }
}

INLINE bool starts_line(ptrdiff_t j) {
    return j * sizeof(real) % CACHE_LINE == 0;
}

INLINE void fetch_for_forward(ptrdiff_t j, const CellForward *row, int gates) {
    if (!row->fetch_next || !starts_line(j))
        return;
    fetch_gates(row->gates + gates * row->units, gates, j);
    prefetch_near(row->cell + row->units + j);
}

INLINE void rnn_forward(ptrdiff_t j, ptrdiff_t count, const CellForward *row, bool relu) {
    STORE(row->h, relu ? vec_max(vec_zero(), GATE_INPUT(0)) : vec_tanh(GATE_INPUT(0)));
}

/* Leaves the candidate's input in `h`. */
INLINE void gru_reset(ptrdiff_t j, ptrdiff_t count, const CellForward *row) {
    fetch_for_forward(j, row, 3);
    vec reset = vec_sigmoid(GATE_INPUT(0)), from_h = LOAD(row->from_h + 2 * row->units);
    STORE(row->h, LOAD(row->from_x + 2 * row->units) + reset * from_h);
    if (row->gates) {
        STORE(GATE(row->gates, 0), reset);
        STORE(row->cell, from_h);
    }
}

INLINE void gru_update(ptrdiff_t j, ptrdiff_t count, const CellForward *row) {
    vec update = vec_sigmoid(GATE_INPUT(1)), candidate = vec_tanh(LOAD(row->h));
    STORE(row->h, candidate + update * (LOAD(row->h_before) - candidate));
    if (row->gates) {
        STORE(GATE(row->gates, 1), update);
        STORE(GATE(row->gates, 2), candidate);
    }
}

INLINE void lstm_update_cell(ptrdiff_t j, ptrdiff_t count, const CellForward *row) {
    fetch_for_forward(j, row, 4);
    vec input = vec_sigmoid(GATE_INPUT(0)), forget = vec_sigmoid(GATE_INPUT(1));
    vec candidate = vec_tanh(GATE_INPUT(2));
    vec c = forget * LOAD(row->c) + input * candidate;
    STORE(row->c, c);
    if (row->gates) {
        STORE(GATE(row->gates, 0), input);
        STORE(GATE(row->gates, 1), forget);
        STORE(GATE(row->gates, 2), candidate);
        STORE(row->cell, c);
    }
}

INLINE void lstm_emit(ptrdiff_t j, ptrdiff_t count, const CellForward *row) {
    vec output = vec_sigmoid(GATE_INPUT(3));
    STORE(row->h, output * vec_tanh(LOAD(row->c)));
    if (row->gates)
        STORE(GATE(row->gates, 3), output);
}

void cell_forward(Cell cell, const CellForward *arguments) {
    const CellForward row = *arguments; /* A copy, which stores cannot alias. */
    /* In one loop the chain of dependent operations would be too long for units to overlap. */
    if (cell == CELL_LSTM) {
        FOR_EACH_VECTOR(lstm_update_cell, &row);
        FOR_EACH_VECTOR(lstm_emit, &row);
    } else if (cell == CELL_GRU) {
        FOR_EACH_VECTOR(gru_reset, &row);
        FOR_EACH_VECTOR(gru_update, &row);
    } else {
        FOR_EACH_VECTOR(rnn_forward, &row, cell == CELL_RELU);
    }
}

/* The slopes of the activations, from their outputs. */
INLINE vec sigmoid_slope(vec y) {
    return y * ((real)1 - y);
}

INLINE vec tanh_slope(vec y) {
    return (real)1 - y * y;
}

INLINE vec incoming(ptrdiff_t j, ptrdiff_t count, const CellBackward *row) {
    return row->d_y ? LOAD(row->d_h) + LOAD(row->d_y) : LOAD(row->d_h);
}

INLINE void fetch_for_backward(ptrdiff_t j, const CellBackward *row, const real *cell, int gates) {
    if (row->d_gate_stride == 0 || !starts_line(j))
        return;
    fetch_gates(row->gates + gates * row->units, gates, j);
    fetch_gates(row->d_from_x + row->d_gate_stride, gates, j);
    prefetch_near(cell + row->units + j);
    if (row->d_y)
        prefetch_near(row->d_y + row->y_stride + j);
}

INLINE void rnn_backward(ptrdiff_t j, ptrdiff_t count, const CellBackward *row, bool relu) {
    vec d_h = incoming(j, count, row), h = LOAD(row->h);
    STORE(row->d_from_x, relu ? vec_select(h <= (real)0, vec_zero(), d_h) : d_h * tanh_slope(h));
}

INLINE void gru_backward(ptrdiff_t j, ptrdiff_t count, const CellBackward *row) {
    fetch_for_backward(j, row, row->cell, 3);
    vec d_h = incoming(j, count, row);
    vec reset = LOAD(GATE(row->gates, 0)), update = LOAD(GATE(row->gates, 1));
    vec candidate = LOAD(GATE(row->gates, 2));
    vec d_candidate = d_h * ((real)1 - update) * tanh_slope(candidate);
    vec d_reset = d_candidate * LOAD(row->cell) * sigmoid_slope(reset);
    vec d_update = d_h * (LOAD(row->h_before) - candidate) * sigmoid_slope(update);
    STORE(GATE(row->d_from_x, 0), d_reset);
    STORE(GATE(row->d_from_x, 1), d_update);
    STORE(GATE(row->d_from_x, 2), d_candidate);
    STORE(GATE(row->d_from_h, 0), d_reset);
    STORE(GATE(row->d_from_h, 1), d_update);
    STORE(GATE(row->d_from_h, 2), d_candidate * reset);
    STORE(row->d_h, d_h * update);
}

INLINE void lstm_backward(ptrdiff_t j, ptrdiff_t count, const CellBackward *row) {
    fetch_for_backward(j, row, row->c_before, 4);
    vec d_h = incoming(j, count, row), squashed = vec_tanh(LOAD(row->cell));
    vec input = LOAD(GATE(row->gates, 0)), forget = LOAD(GATE(row->gates, 1));
    vec candidate = LOAD(GATE(row->gates, 2)), output = LOAD(GATE(row->gates, 3));
    vec d_c = LOAD(row->d_c) + d_h * output * tanh_slope(squashed);
    STORE(GATE(row->d_from_x, 0), d_c * candidate * sigmoid_slope(input));
    STORE(GATE(row->d_from_x, 1), d_c * LOAD(row->c_before) * sigmoid_slope(forget));
    STORE(GATE(row->d_from_x, 2), d_c * input * tanh_slope(candidate));
    STORE(GATE(row->d_from_x, 3), d_h * squashed * sigmoid_slope(output));
    STORE(row->d_c, d_c * forget);
    if (row->unprojected)
        STORE(row->unprojected, output * squashed);
}

void cell_backward(Cell cell, const CellBackward *arguments) {
    const CellBackward row = *arguments;
    if (cell == CELL_LSTM)
        FOR_EACH_VECTOR(lstm_backward, &row);
    else if (cell == CELL_GRU)
        FOR_EACH_VECTOR(gru_backward, &row);
    else
        FOR_EACH_VECTOR(rnn_backward, &row, cell == CELL_RELU);
}
