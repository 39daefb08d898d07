/*
 * Products on the matrix units. A block takes tiles of d, one after another. Eight warps multiply, and four
 * more do nothing but gather ahead of them into a ring of slots: the factors for each step through the depth,
 * and then the tile of c and that of the candidate.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_AHEAD_H
#define ULPIAN_REF_GPU_MULTIPLY_AHEAD_H

#include "ref_gpu/multiply_matrix.h"

#ifdef UL_HAS_MATRIX_UNIT
/* The loads start before the slot is free. */
template <int SLABS = MatrixStrip::SLABS>
UL_DEVICE void ul_fill_strip(const Product &p, int role, Offsets rows, uint32_t first, Turn<MatrixSlot> turn,
                             int strip) {
    ul_gather<float, SLABS>(p, role, rows, first, [&](const auto &patches) __attribute__((always_inline)) {
        turn.await_empty().strips[strip].put(patches);
    });
}

/* Of all the tiles that read a strip of a factor, the first one watches its range. */
UL_DEVICE void ul_fill_factor(const Product &p, int role, Offsets rows, const Corner &corner, int left,
                              Turn<MatrixSlot> turn, int strip) {
    ul_fill_strip(p, role, rows, corner.first[K] + corner.depth - left, turn, strip);
    MatrixStrip &filled = turn.slot().strips[strip];
    if (left < MatrixTile::DEPTH) filled.end_at(left);
    if (p.bounded && corner.first[role == ULPIAN_A ? N : M] == 0 &&
        !filled.in_range((int)ul_lesser(left, MatrixTile::DEPTH)))
        *p.out_of_range = 1;
}

/* Each warp has its own strip of a, c and d. Two of them take a strip of b in turn. */
template <bool FACTORS>
UL_DEVICE void ul_gather_ahead(const Product &p, int warp, Turn<MatrixSlot> turn) {
    const int strip_n = warp % STRIPS_N;
    uint32_t steps = warp / STRIPS_N;
    for (uint32_t unit = p.first_unit + blockIdx.x; unit < p.units; unit += gridDim.x) {
        const Corner corner = p.corner(unit);
        const bool has_rows = p.left_from(corner, M, warp) > 0;
        const bool has_columns = p.left_from(corner, N, strip_n) > 0;
        int64_t rows[2] = {};
        ul_row_offsets(p, {ULPIAN_A, ULPIAN_D}, corner, warp, rows);
        const Offsets in_b = ul_row_offsets(p, ULPIAN_B, corner, strip_n);
        for (int left = corner.depth; FACTORS && left > 0; left -= MatrixTile::DEPTH, steps++) {
            if (has_rows) ul_fill_factor(p, ULPIAN_A, {rows[0]}, corner, left, turn, warp);
            if (has_columns && steps % 2)
                ul_fill_factor(p, ULPIAN_B, in_b, corner, left, turn, STRIPS_M + strip_n);
            turn.filled();
        }
        FOR_ROLLED (int role = ULPIAN_C; role <= ULPIAN_D; role++) {
            if (!p.by_ring[role - ULPIAN_C]) continue;
            const Offsets in_role =
                role == ULPIAN_D ? Offsets{rows[1]} : ul_row_offsets(p, role, corner, warp);
            if (has_rows && p.left_from(corner, N, 1) > 0)
                ul_fill_strip(p, role, in_role, corner.first[N], turn, warp);
            else if (has_rows)
                ul_fill_strip<STRIP / SLAB>(p, role, in_role, corner.first[N], turn, warp);
            turn.filled();
        }
    }
}

/* Returns a bit for each row that must still take the long way. What does not come by the ring is not read.
 */
UL_DEVICE unsigned ul_end_piece(const Product &p, const Piece &piece, Turn<MatrixSlot> &turn,
                                MatrixTile &tile, Sink &sink) {
    const MatrixStrip &c = (p.by_ring[0] ? turn.take() : turn.slot()).strips[piece.strip_m];
    const MatrixStrip &got = (p.by_ring[1] ? turn.take() : turn.slot()).strips[piece.strip_m];
    unsigned left = 0;
    if (!piece.empty()) {
        switch (p.ending) {
        case SINK_ALL: left = ~0U; break;
        case STORE: tile.store(p, piece, c); break;
        case SCREEN: left = tile.screen<false, false>(p, piece, c, got, sink); break;
        case SCREEN_16_BIT: left = tile.screen<false, true>(p, piece, c, got, sink); break;
        case SCREEN_WITH_C: left = tile.screen<true, false>(p, piece, c, got, sink); break;
        }
    }
    if (p.by_ring[0]) turn.give_back(1 + p.by_ring[1]);
    if (p.by_ring[1]) turn.give_back(1);
    return left;
}

/* `compute(unit, piece, turn, tile)` gives a piece's sums, and returns whether they are complete. With
 * FACTORS, it takes those from the ring. */
template <bool FACTORS, class Compute>
UL_DEVICE void ul_work_tiles(const Product &p, MatrixTile::Memory &ring, ul_tally *tally, Compute compute) {
    /* For each thread: at the start, and then by its role. */
    enum { REGISTERS = 168, TO_GATHER = 120, TO_MULTIPLY = 192 };
    ring.prepare(STRIPS_M, WARPS);
    Turn<MatrixSlot> turn = {ring, 0};
    const int warp = ul_warp();
    if (warp < WARPS) {
        ul_claim_registers<TO_MULTIPLY>();
        Sink sink = ul_open_sink(p, tally);
        for (uint32_t unit = p.first_unit + blockIdx.x; unit < p.units; unit += gridDim.x) {
            const Piece piece(p, unit, warp);
            MatrixTile tile;
            if (!compute(unit, piece, turn, tile)) continue;
            const unsigned left = ul_end_piece(p, piece, turn, tile, sink);
            if (!UL_ANY(left != 0)) continue;
            ul_sink_piece(p, piece, tile, left, sink);
        }
        sink.close();
        ul_shed_registers<REGISTERS>();
        __syncthreads();
    } else {
        ul_shed_registers<TO_GATHER>();
        ul_gather_ahead<FACTORS>(p, warp - WARPS, turn);
        /* Or the others might never get their share. */
        __syncthreads();
        ul_claim_registers<REGISTERS>();
    }
}

UL_DEVICE void ul_multiply(const Product &p, MatrixTile::Memory &ring, ul_tally *tally) {
    ul_work_tiles<true>(
        p, ring, tally, [&](uint32_t unit, const Piece &piece, Turn<MatrixSlot> &turn, MatrixTile &tile) {
            FOR_ROLLED (int left = piece.corner.depth; left > 0; left -= MatrixTile::DEPTH) {
                const MatrixStrip *strips = turn.take().strips;
                const int depth = piece.empty() ? 0 : (int)ul_lesser(left, MatrixTile::DEPTH);
                if (p.bounded)
                    tile.add<true>(strips[piece.strip_m], strips[STRIPS_M + piece.strip_n], depth);
                else
                    tile.add<false>(strips[piece.strip_m], strips[STRIPS_M + piece.strip_n], depth);
                turn.give_back(1);
            }
            return ul_join_splits(p, unit, tile);
        });
}
#endif

#endif
