/*
 * Strips of the two sides are multiplied in registers. The bound needs the sum of the terms' squares, a
 * second product, which runs in float32 with each row scaled into range.
 */
#include "ref_cpu/block.h"

#include "ref_cpu/vector.h"

enum { ROWS = WIDTH == 8 ? 8 : 4, VECTORS = 3, FLOATS = 2 * WIDTH };

typedef float floats __attribute__((vector_size(sizeof(ul_vector)), may_alias));

/* Squares far below their row's largest are raised to where float32 still holds their products: never too
 * small. */
void ul_scale_squares(ul_side *side, const double *size, int depth) {
    const ptrdiff_t pitch = ul_value_pitch(side);
    const ptrdiff_t square_pitch = ul_square_pitch(side);
    for (int first = 0; first < side->count; first += LANES) {
        UL_ALIGNED double largest[LANES];
        UL_ALIGNED double inverse[LANES];
        EACH (l, LANES)
            largest[l] = 0x1p-500;
        for (int p = 0; p < depth; p++)
            EACH (l, LANES)
                largest[l] = ul_max(largest[l], ul_binade(size[p * pitch + first + l]));
        EACH (l, LANES) {
            inverse[l] = 1 / largest[l];
            side->unit[first + l] = largest[l] * largest[l];
        }
        for (int p = 0; p < depth; p++) {
            const double *from = &size[p * pitch + first];
            float *to = &side->square[p * square_pitch + first];
            EACH (l, LANES) {
                const double scaled = from[l] * inverse[l];
                to[l] = (float)(from[l] == 0 ? 0 : ul_max(scaled * scaled, 0x1p-62));
            }
        }
    }
}

typedef struct {
    const ul_side *left, *right;
    int depth;
    bool fresh;
    double *to;
    ptrdiff_t pitch;
} operands;

/* Products of types up to f32 are exact in float64, so fusing them with the addition changes no bit. */
#define REGISTER_KERNEL(type, vector, field, pitch_of)                                                       \
    vector total[ROWS][VECTORS] = {{{0}}};                                                                   \
    const type *left = &o.left->field[row], *right = &o.right->field[column];                                \
    const int left_pitch = pitch_of(o.left), right_pitch = pitch_of(o.right);                                \
    for (int p = 0; p < o.depth; p++, left += left_pitch, right += right_pitch) {                            \
        _Pragma("GCC unroll 8") for (int i = 0; i < ROWS; i++) {                                             \
            _Pragma("GCC unroll 3") for (int j = 0; j < vectors; j++) total[i][j] +=                         \
                left[i] * ((const vector *)right)[j];                                                        \
        }                                                                                                    \
    }

UL_FN void deposit(bool fresh, ul_vector *to, ul_vector more) {
    if (!fresh) more += *to;
    *to = more;
}

UL_FN void multiply_values(operands o, int row, int column, int vectors) {
    REGISTER_KERNEL(double, ul_vector, value, ul_value_pitch)
#pragma GCC unroll 8
    for (int i = 0; i < ROWS; i++) {
        ul_vector *to = (ul_vector *)&o.to[(row + i) * o.pitch + column];
        for (int j = 0; j < vectors; j++)
            deposit(o.fresh, &to[j], total[i][j]);
    }
}

UL_FN void multiply_squares(operands o, int row, int column, int vectors) {
    REGISTER_KERNEL(float, floats, square, ul_square_pitch)
    UL_ALIGNED float spilled[ROWS][VECTORS * FLOATS];
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < vectors; j++)
            ((floats *)spilled[i])[j] = total[i][j];
    const ul_vector *units = (const ul_vector *)&o.right->unit[column];
    for (int i = 0; i < ROWS; i++) {
        ul_vector *to = (ul_vector *)&o.to[(row + i) * o.pitch + column];
        const double unit = o.left->unit[row + i];
#pragma GCC unroll 6
        for (int j = 0; j < 2 * vectors; j++) {
            const ul_vector more =
                ul_load_vector(ULPIAN_F32, &spilled[i][(ptrdiff_t)j * WIDTH], WIDTH) * unit * units[j];
            deposit(o.fresh, &to[j], more);
        }
    }
}

UL_FN void multiply(operands o, bool squares) {
    const int lanes = squares ? FLOATS : WIDTH;
    const int m = o.left->count, n = o.right->count;
    void (*kernel)(operands, int, int, int) = squares ? multiply_squares : multiply_values;
    for (int column = 0; column < n; column += VECTORS * lanes) {
        for (int row = 0; row < m; row += ROWS) {
            if (n - column > 2 * lanes)
                kernel(o, row, column, 3);
            else if (n - column > lanes)
                kernel(o, row, column, 2);
            else
                kernel(o, row, column, 1);
        }
    }
}

void ul_multiply_sides(const ul_side *left, const ul_side *right, int depth, bool squares, bool fresh,
                       ul_block_sums *sums) {
    const int pitch = ul_whole_rows(right->count);
    multiply((operands){left, right, depth, fresh, sums->sum, pitch}, false);
    if (squares) multiply((operands){left, right, depth, fresh, sums->squares, pitch}, true);
}
