/*
 * A warp's product on the float64 matrix units, and its squares on the bf16 ones at a fraction of the cost.
 * That gives the bound to within 0.4%, as long as the squares stay in bf16's range, which the kernel watches.
 * Ordinary elements are judged or stored straight from the accumulators.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_MATRIX_H
#define ULPIAN_REF_GPU_MULTIPLY_MATRIX_H

#include "ref_gpu/matrix_unit.h"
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

    UL_DEVICE void put(const Patch<float> (&patches)[SLABS]) {
        UNROLLED (slab, SLABS) {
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
        float largest = 0;
        FOR_ROLLED (int slab = 0; slab * SLAB < depth; slab++) {
            UNROLLED (i, QUAD) {
                const Chunk chunk = chunks[slab][i][ul_lane()];
                FOR_UNROLLED (float value : chunk.at)
                    largest = fmaxf(largest, fabsf(value));
            }
        }
        return largest <= LARGEST_FOR_BF16;
    }

    /* Of a strip of c or d. */
    UL_DEVICE Chunk quad(const Piece &piece, int quad) const {
        const int column = piece.strip_n * STRIP + ul_own_column();
        return chunks[column / SLAB][quad / 2][ul_lane() / 4 * 4 + column % SLAB / QUAD + quad % 2];
    }
};

struct Ring;

struct MatrixTile : Accumulator<float> {
    static constexpr int BLOCK = THREADS + STRIPS_M * 32, DEPTH = MatrixStrip::SLABS * SLAB;
    using Memory = Ring;

    static UL_DEVICE double root(float squares) {
        return ul_rough_root(squares);
    }

    static UL_DEVICE bool in_range(const Product &p, double sum, float squares) {
        return (sum == 0) | !(squares < p.least_squares);
    }

    static UL_DEVICE uint32_t squared(const Chunk &chunk, size_t first) {
        return ul_pair_bf16(chunk.at[first] * chunk.at[first], chunk.at[first + 1] * chunk.at[first + 1]);
    }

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
            const uint32_t rows[] = {squared(s.left[i], 0), squared(s.left[i + 1], 0), squared(s.left[i], 2),
                                     squared(s.left[i + 1], 2)};
            UNROLLED (j, 4)
                ul_multiply_bf16(squares[i / 2][j], rows, {squared(s.right[j], 0), squared(s.right[j], 2)});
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

    /* Takes the quads that are ordinary and clear, and returns a bit for each one that is left. */
    template <bool RANDOM, bool ADDS>
    UL_DEVICE unsigned screen(const Product &p, const Piece &piece, const MatrixStrip &c_strip,
                              const MatrixStrip &d_strip, Sink &sink) {
        unsigned left = 0;
        UNROLLED (quad, OWN_QUADS) {
            const int count = piece.count(quad);
            const Chunk c = ADDS ? c_strip.quad(piece, quad) : Chunk{};
            Chunk got = d_strip.quad(piece, quad);
            ul_estimate expected[QUAD];
            bool ordinary = true;
            bool plain = count >= QUAD;
            UNROLLED (i, QUAD) {
                const int j = quad % 2 * QUAD + i;
                const float size = squares_at(quad / 2, j);
                ordinary &= ul_is_ordinary(&p.ordinary, size, ADDS, c.at[i]);
                plain &= size >= p.least_squares;
                expected[i] = ul_contract_ordinary(&p.model, &p.ordinary, RANDOM, sum_at(quad / 2, j),
                                                   root(size), ADDS, c.at[i]);
            }
            if (__builtin_expect(!plain, 0)) {
                UL_KEEP_BRANCH();
                if (count <= 0) continue;
                UNROLLED (i, QUAD) {
                    const int j = quad % 2 * QUAD + i;
                    ordinary &= in_range(p, sum_at(quad / 2, j), squares_at(quad / 2, j));
                    if (i >= count) expected[i] = {0, 0}, got.at[i] = 0;
                }
            }
            if (!ordinary || !sink.take(expected, [&](int i) { return (double)got.at[i]; }))
                left |= 1U << quad;
        }
        return left;
    }

    UL_DEVICE void store(const Product &p, const Piece &piece, const MatrixStrip &c_strip) {
        const ul_port &d = p.port(ULPIAN_D);
        UNROLLED (quad, OWN_QUADS) {
            const Chunk c = ul_present(&p.port(ULPIAN_C)) ? c_strip.quad(piece, quad) : Chunk{};
            UNROLLED (i, QUAD) {
                double &value = sum_at(quad / 2, quad % 2 * QUAD + i);
                value = ul_contract_ordinary(&p.model, &p.ordinary, false, value, 0, true, c.at[i]).value;
            }
        }
        const PieceOffsets in_d(p, ULPIAN_D, piece);
        const int64_t rows[OWN_ROWS] = {in_d.row(0), in_d.row(1), in_d.row(2), in_d.row(3)};
        int64_t columns[OWN_COLUMNS];
        UNROLLED (j, OWN_COLUMNS)
            columns[j] = in_d.column(j);
        auto exists = [&](int i, int j) { return piece.count(2 * i) > j; };
        auto store_vector = [&](ulpian_dtype type, int i, int j, int down, int across) {
            ul_estimate four[QUAD];
            UNROLLED (e, QUAD)
                four[e] = {sum_at(i + e * down, j + e * across), 0};
            if (exists(i, j)) ul_store_vector(type, d.data, rows[i] + columns[j], four);
        };
        ul_with_type(
            d.dtype, [&](ulpian_dtype type) __attribute__((always_inline)) {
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
                            if (exists(i, j)) ul_gpu_store(type, d.data, rows[i] + columns[j], sum_at(i, j));
                }
            });
    }
};
#endif

#endif
