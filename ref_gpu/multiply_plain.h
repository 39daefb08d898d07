/*
 * Products in plain float64 arithmetic, for any GPU and any data. A block takes tiles of d through their
 * depth in steps: a warp for each strip gathers it into shared memory, and then all multiply.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_PLAIN_H
#define ULPIAN_REF_GPU_MULTIPLY_PLAIN_H

#include "ref_gpu/multiply_sink.h"

struct PlainTile : Accumulator<double> {
    static constexpr int BLOCK = THREADS, SLABS = 2, DEPTH = SLABS * SLAB;

    /* The gaps spread what a warp touches at once over the memory banks. */
    struct alignas(16) Strip {
        double at[DEPTH][STRIP + 2];

        static UL_DEVICE int place(int row) {
            return row + row / 16 * 2;
        }

        template <class Visit>
        UL_DEVICE void visit_own(const Patch<double> (&patches)[SLABS], Visit visit) {
            UNROLLED (slab, SLABS)
                UNROLLED (j, QUAD)
                    UNROLLED (i, QUAD)
                        visit(at[slab * SLAB + ul_lane() % 4 * QUAD + j][place(ul_lane() / 4 * QUAD) + i],
                              patches[slab].at[i][j]);
        }
    };

    struct Memory {
        Strip strips[STRIPS_M + STRIPS_N];
    };

    static UL_DEVICE double root(double squares) {
        return ul_root(squares);
    }

    static UL_DEVICE bool in_range(const Product &, double, double) {
        return true;
    }

    static UL_DEVICE void gather(const Product &p, const Corner &corner, int done, int warp, Memory &memory) {
        const int role = warp < STRIPS_M ? ULPIAN_A : ULPIAN_B;
        const int last = role == ULPIAN_B && ul_present(&p.port(ULPIAN_B2)) ? ULPIAN_B2 : role;
        FOR_ROLLED (int from = role; from <= last; from++)
            ul_gather<double, SLABS>(
                p, from, ul_row_offsets(p, from, corner, warp % STRIPS_M), corner.first[K] + done,
                [&](const Patch<double>(&patches)[SLABS]) __attribute__((always_inline)) {
                    if (from == ULPIAN_B2)
                        memory.strips[warp].visit_own(patches,
                                                      [](double &kept, double value) { kept *= value; });
                    else
                        memory.strips[warp].visit_own(patches,
                                                      [](double &kept, double value) { kept = value; });
                });
    }

    UL_DEVICE void add(const Product &p, const Strip &a, const Strip &b, int depth) {
        FOR_ROLLED (int k = 0; k < depth; k++) {
            double left[OWN_ROWS];
            double right[OWN_COLUMNS];
            UNROLLED (i, OWN_ROWS)
                left[i] = a.at[k][Strip::place(ul_own_row()) + i];
            UNROLLED (j, OWN_COLUMNS)
                right[j] = b.at[k][Strip::place(ul_own_column()) + j];
            UNROLLED (i, OWN_ROWS)
                UNROLLED (j, OWN_COLUMNS)
                    sum_at(i, j) += left[i] * right[j];
            if (!p.bounded) continue;
            if (p.model.fragile > 0) {
                FOR_UNROLLED (double &value : left)
                    value = ul_factor_size(&p.model, value);
                FOR_UNROLLED (double &value : right)
                    value = ul_factor_size(&p.model, value);
            }
            UNROLLED (i, OWN_ROWS)
                UNROLLED (j, OWN_COLUMNS)
                    squares_at(i, j) += (left[i] * left[i]) * (right[j] * right[j]);
        }
    }
};

UL_DEVICE void ul_multiply(const Product &p, PlainTile::Memory &memory, ul_tally *tally) {
    const int warp = ul_warp();
    Sink sink = ul_open_sink(p, tally);
    for (uint32_t unit = p.first_unit + blockIdx.x; unit < p.units; unit += gridDim.x) {
        const Piece piece(p, unit, warp);
        PlainTile tile;
        for (int left = piece.corner.depth; left > 0; left -= PlainTile::DEPTH) {
            __syncthreads();
            if (warp < STRIPS_M + STRIPS_N)
                PlainTile::gather(p, piece.corner, piece.corner.depth - left, warp, memory);
            __syncthreads();
            if (!piece.empty())
                tile.add(p, memory.strips[piece.strip_m], memory.strips[STRIPS_M + piece.strip_n],
                         (int)ul_lesser(left, PlainTile::DEPTH));
        }
        if (!piece.empty() && ul_join_splits(p, unit, tile)) ul_sink_piece(p, piece, tile, ~0U, sink);
    }
    sink.close();
}

#endif
