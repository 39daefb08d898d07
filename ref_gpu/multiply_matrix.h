/*
 * A warp's product on the float64 matrix units, and its squares on the bf16 ones at a fraction of the cost.
 * That gives the bound to within 0.4%, as long as the squares stay in bf16's range, which the kernel watches.
 * Ordinary elements are judged or stored straight from the accumulators.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_MATRIX_H
#define ULPIAN_REF_GPU_MULTIPLY_MATRIX_H

#include "ref_gpu/multiply_ring.h"
#include "ref_gpu/multiply_sink.h"

/* With factors up to the first, bf16 squares lose under 2^-94 a term to underflow, a thousandth of the
 * second. */
constexpr float LARGEST_FOR_BF16 = 0x1p16F;
constexpr double LEAST_MEAN_SQUARE = 0x1p-84;

#ifdef UL_HAS_MATRIX_UNIT
struct alignas(16) Chunk {
    float at[QUAD];
};

/* A strip in shared memory, as the gathering lanes read it. Rows and terms may meet the matrix instructions
 * in any order, so a multiplying lane takes the same patches. */
struct MatrixStrip {
    static constexpr int SLABS = TILE_N / SLAB, SLAB_CHUNKS = QUAD * 32;
    Chunk chunks[SLABS][QUAD][32]; /* by slab, row of the patch and lane */

    template <int COUNT>
    UL_DEVICE void put(const Patch<float> (&patches)[COUNT]) {
        UNROLLED (slab, COUNT) {
            UNROLLED (i, QUAD) {
                const float *row = patches[slab].at[i];
                chunks[slab][i][ul_lane()] = {{row[0], row[1], row[2], row[3]}};
            }
        }
    }

    /* Fills the last slab with zeros. */
    UL_DEVICE void end_at(int depth) {
        UNROLLED (j, QUAD)
            if (ul_lane() % 4 * QUAD + j >= depth % SLAB)
                UNROLLED (i, QUAD)
                    chunks[depth / SLAB][i][ul_lane()].at[j] = 0;
    }

    UL_DEVICE bool in_range(int depth) const {
        float largest[QUAD] = {};
        FOR_ROLLED (int slab = 0; slab * SLAB < depth; slab++) {
            UNROLLED (i, QUAD) {
                const Chunk chunk = chunks[slab][i][ul_lane()];
                FOR_UNROLLED (float value : chunk.at)
                    largest[i] = fmaxf(largest[i], fabsf(value));
            }
        }
        return fmaxf(fmaxf(largest[0], largest[1]), fmaxf(largest[2], largest[3])) <= LARGEST_FOR_BF16;
    }

    /* The thread's row i, in a strip of c or d. */
    UL_DEVICE void read_row(const Piece &piece, int i, float (&to)[OWN_COLUMNS]) const {
        const int column = piece.strip_n * STRIP + ul_own_column();
        const Chunk *from = &chunks[column / SLAB][i][ul_lane() / 4 * 4 + column % SLAB / QUAD];
        const Chunk two[] = {from[0], from[1]};
        UNROLLED (j, OWN_COLUMNS)
            to[j] = two[j / QUAD].at[j % QUAD];
    }
};

struct MatrixSlot {
    MatrixStrip strips[STRIPS_M + STRIPS_N];
};

UL_DEVICE uint32_t ul_squared_pair(const float *pair) {
    return ul_pair_bf16(pair[0] * pair[0], pair[1] * pair[1]);
}

struct MatrixTile : Accumulator<float> {
    static constexpr int BLOCK = THREADS + STRIPS_M * 32, DEPTH = MatrixStrip::SLABS * SLAB;
    using Memory = Ring<MatrixSlot>;

    static UL_DEVICE double root(float squares) {
        return ul_rough_root(squares);
    }

    static UL_DEVICE bool in_range(const Product &p, double sum, float squares) {
        return (sum == 0) | !(squares < p.least_squares);
    }

    /* A lane's patches of one slab. */
    struct Share {
        Chunk left[QUAD], right[QUAD];

        UL_DEVICE Share(const Chunk *a, const Chunk *b) {
            FOR_UNROLLED (size_t i = 0; i < QUAD; i++)
                left[i] = a[32 * i], right[i] = b[32 * i];
        }
    };

    UL_DEVICE void add_values(const Share &s) {
        FOR_UNROLLED (int k = 0; k < QUAD; k += 2) {
            FOR_UNROLLED (int i = 0; i < 4; i += 2) {
                const double rows[] = {s.left[i].at[k], s.left[i + 1].at[k], s.left[i].at[k + 1],
                                       s.left[i + 1].at[k + 1]};
                UNROLLED (j, 4)
                    ul_multiply_f64(sum[i / 2][j], rows, {s.right[j].at[k], s.right[j].at[k + 1]});
            }
        }
    }

    UL_DEVICE void add_squares(const Share &s) {
        FOR_UNROLLED (int i = 0; i < 4; i += 2) {
            const uint32_t rows[] = {ul_squared_pair(&s.left[i].at[0]), ul_squared_pair(&s.left[i + 1].at[0]),
                                     ul_squared_pair(&s.left[i].at[2]),
                                     ul_squared_pair(&s.left[i + 1].at[2])};
            UNROLLED (j, 4)
                ul_multiply_bf16(squares[i / 2][j], rows,
                                 {ul_squared_pair(&s.right[j].at[0]), ul_squared_pair(&s.right[j].at[2])});
        }
    }

    template <bool BOUNDED>
    UL_DEVICE void add(const MatrixStrip &a, const MatrixStrip &b, int depth) {
        const Chunk *left = &a.chunks[0][0][ul_lane()];
        const Chunk *right = &b.chunks[0][0][ul_lane()];
        FOR_ROLLED (; depth > 0;
                    depth -= SLAB, left += MatrixStrip::SLAB_CHUNKS, right += MatrixStrip::SLAB_CHUNKS) {
            const Share share(left, right);
            if (BOUNDED) add_squares(share);
            add_values(share);
        }
    }

    /* Takes the rows that are ordinary and clear, and returns a bit for each one that is left. */
    template <bool ADDS, bool SIXTEEN_BIT>
    UL_DEVICE unsigned screen(const Product &p, const Piece &piece, const MatrixStrip &c_strip,
                              const MatrixStrip &d_strip, Sink &sink) {
        unsigned left = 0;
        UNROLLED (i, OWN_ROWS) {
            const int count = piece.count(i);
            float c[OWN_COLUMNS] = {};
            float got[OWN_COLUMNS];
            if (ADDS) c_strip.read_row(piece, i, c);
            d_strip.read_row(piece, i, got);
            ul_estimate expected[OWN_COLUMNS];
            bool ordinary = true;
            bool plain = count >= OWN_COLUMNS;
            UNROLLED (j, OWN_COLUMNS) {
                ordinary &= ul_is_ordinary(&p.ordinary, squares_at(i, j), ADDS, c[j]);
                plain &= squares_at(i, j) >= p.least_squares;
                expected[j] = ul_contract_ordinary(&p.model, &p.ordinary, sum_at(i, j),
                                                   root(squares_at(i, j)), ADDS, c[j]);
            }
            if (__builtin_expect(!plain, 0)) {
                UL_KEEP_BRANCH();
                if (count <= 0) continue;
                UNROLLED (j, OWN_COLUMNS) {
                    ordinary &= in_range(p, sum_at(i, j), squares_at(i, j));
                    if (j >= count) expected[j] = ul_nothing(sink.grid), got[j] = 0;
                }
            }
            auto candidate = [&](int j) { return (double)got[j]; };
            if (!ordinary || !sink.take(expected, candidate, SIXTEEN_BIT ? sink.port.dtype : ULPIAN_NONE))
                left |= 1U << i;
        }
        return left;
    }

    /* The value of an element is the same whether or not it is ordinary. */
    UL_DEVICE void store(const Product &p, const Piece &piece, const MatrixStrip &c_strip) {
        const ul_port &d = p.port(ULPIAN_D);
        UNROLLED (i, OWN_ROWS) {
            float c[OWN_COLUMNS] = {};
            if (p.by_ring[0]) c_strip.read_row(piece, i, c);
            UNROLLED (j, OWN_COLUMNS)
                sum_at(i, j) = ul_contract_ordinary(&p.model, &p.ordinary, sum_at(i, j), 0, true, c[j]).value;
        }
        const PieceOffsets in_d(p, ULPIAN_D, piece);
        const int64_t rows[OWN_ROWS] = {in_d.row(0), in_d.row(1), in_d.row(2), in_d.row(3)};
        int64_t columns[OWN_COLUMNS];
        UNROLLED (j, OWN_COLUMNS)
            columns[j] = in_d.column(j);
        auto store_vector = [&](ulpian_dtype type, int i, int j, int down, int across) {
            ul_estimate four[QUAD];
            UNROLLED (e, QUAD)
                four[e] = {sum_at(i + e * down, j + e * across), 0};
            if (j < piece.count(i)) ul_store_vector(type, d.data, rows[i] + columns[j], four);
        };
        ul_with_type(d.dtype, [&](ulpian_dtype type) __attribute__((always_inline)) {
            const Vectors vectors = type == ULPIAN_F64 ? NO_VECTORS : p.vectors[ULPIAN_D - ULPIAN_A];
            if (vectors == IN_ROWS) {
                UNROLLED (quad, OWN_QUADS)
                    store_vector(type, quad / 2, quad % 2 * QUAD, 0, 1);
            } else if (vectors == IN_COLUMNS) {
                UNROLLED (j, OWN_COLUMNS)
                    store_vector(type, 0, j, 1, 0);
            } else {
                UNROLLED (i, OWN_ROWS)
                    UNROLLED (j, OWN_COLUMNS)
                        if (j < piece.count(i))
                            ul_gpu_store(type, d.data, rows[i] + columns[j], sum_at(i, j));
            }
        });
    }
};
#endif

#endif
