/*
 * Products on the matrix units. A block takes tiles of d, one after another. Eight warps multiply, and four
 * more do nothing but gather ahead of them into a ring of slots: the factors for each step through the depth,
 * and then the tile of c and that of the candidate.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_AHEAD_H
#define ULPIAN_REF_GPU_MULTIPLY_AHEAD_H

#include "ref_gpu/multiply_matrix.h"

#ifdef UL_HAS_MATRIX_UNIT
struct Ring {
    static constexpr uint32_t SLOTS = 4;
    MatrixStrip strips[SLOTS][STRIPS_M + STRIPS_N];
    Gate filled[SLOTS], emptied[SLOTS];
};

/* A warp's way round the ring. */
struct Turn {
    Ring &ring;
    uint32_t count;

    UL_DEVICE MatrixStrip &to_fill(int strip) const {
        ring.emptied[count % Ring::SLOTS].await(count / Ring::SLOTS - 1);
        return ring.strips[count % Ring::SLOTS][strip];
    }

    /* A warp that had nothing to put in must not get a round ahead either. */
    UL_DEVICE void filled() {
        to_fill(0);
        ring.filled[count++ % Ring::SLOTS].arrive();
    }

    UL_DEVICE const MatrixStrip *take() {
        ring.filled[count % Ring::SLOTS].await(count / Ring::SLOTS);
        return ring.strips[count++ % Ring::SLOTS];
    }

    UL_DEVICE void give_back(uint32_t slots) const {
        for (uint32_t i = count - slots; i != count; i++)
            ring.emptied[i % Ring::SLOTS].arrive();
    }
};

/* Whether a tile takes the short way, on which c and the candidate come through the ring as floats. */
UL_DEVICE bool ul_fits_ring(const Product &p) {
    const ul_port &d = p.port(ULPIAN_D);
    return p.stage != SUM_SPLITS && p.port(ULPIAN_C).dtype != ULPIAN_F64 &&
           !(d.check && d.dtype == ULPIAN_F64);
}

UL_DEVICE bool ul_comes_by_ring(const Product &p, int role) {
    return ul_fits_ring(p) && (role == ULPIAN_C ? ul_present(&p.port(role)) : p.port(role).check);
}

/* The loads start before the slot is free. */
UL_DEVICE void ul_fill_strip(const Product &p, int role, Offsets rows, uint32_t first, Turn turn, int strip) {
    ul_gather<float, MatrixStrip::SLABS>(
        p, role, rows,
        first, [&](const auto &patches) __attribute__((always_inline)) { turn.to_fill(strip).put(patches); });
}

/* Of all the tiles that read a strip of a factor, the first one watches its range. */
UL_DEVICE void ul_fill_factor(const Product &p, int role, Offsets rows, const Corner &corner, int left,
                              Turn turn, int strip) {
    ul_fill_strip(p, role, rows, corner.first[K] + corner.depth - left, turn, strip);
    MatrixStrip &filled = turn.ring.strips[turn.count % Ring::SLOTS][strip];
    if (left < MatrixTile::DEPTH) filled.end_at(left);
    if (p.bounded && corner.first[role == ULPIAN_A ? N : M] == 0 &&
        !filled.in_range((int)ul_lesser(left, MatrixTile::DEPTH)))
        *p.out_of_range = 1;
}

/* Each warp has its own strip of a, c and d. Two of them take a strip of b in turn. */
UL_DEVICE void ul_gather_ahead(const Product &p, int warp, Turn turn) {
    const int strip_n = warp % STRIPS_N;
    uint32_t steps = warp / STRIPS_N;
    for (uint32_t unit = blockIdx.x; unit < p.units; unit += gridDim.x) {
        const Corner corner = p.corner(unit);
        const bool has_rows = p.left_from(corner, M, warp) > 0;
        const bool has_columns = p.left_from(corner, N, strip_n) > 0;
        const Offsets in_a = ul_row_offsets(p, ULPIAN_A, corner, warp);
        const Offsets in_b = ul_row_offsets(p, ULPIAN_B, corner, strip_n);
        for (int left = corner.depth; left > 0; left -= MatrixTile::DEPTH, steps++) {
            if (has_rows) ul_fill_factor(p, ULPIAN_A, in_a, corner, left, turn, warp);
            if (has_columns && steps % 2)
                ul_fill_factor(p, ULPIAN_B, in_b, corner, left, turn, STRIPS_M + strip_n);
            turn.filled();
        }
        FOR_ROLLED (int role = ULPIAN_C; role <= ULPIAN_D; role++) {
            if (!ul_comes_by_ring(p, role)) continue;
            if (has_rows)
                ul_fill_strip(p, role, ul_row_offsets(p, role, corner, warp), corner.first[N], turn, warp);
            turn.filled();
        }
    }
}

template <bool BOUNDED>
UL_DEVICE void ul_multiply_piece(const Piece &piece, Turn &turn, MatrixTile &tile) {
    for (int left = piece.corner.depth; left > 0; left -= MatrixTile::DEPTH) {
        const MatrixStrip *strips = turn.take();
        tile.add<BOUNDED>(strips[piece.strip_m], strips[STRIPS_M + piece.strip_n],
                          piece.empty() ? 0 : (int)ul_lesser(left, MatrixTile::DEPTH));
        turn.give_back(1);
    }
}

/* The short way. Returns a bit for each quad that must still take the long one. */
UL_DEVICE unsigned ul_finish_piece(const Product &p, const Piece &piece, Turn &turn, MatrixTile &tile,
                                   const Sink &sink) {
    const bool adds = ul_comes_by_ring(p, ULPIAN_C);
    const bool checks = ul_comes_by_ring(p, ULPIAN_D);
    const MatrixStrip &c = (adds ? turn.take() : turn.ring.strips[0])[piece.strip_m];
    const MatrixStrip &got = (checks ? turn.take() : turn.ring.strips[0])[piece.strip_m];
    unsigned left = 0;
    if (!piece.empty() && checks) {
        /* These sums stay in registers, where the caller's live across calls. */
        Sink own = {sink.port, sink.grid, sink.tally, sink.threshold};
        left = adds                ? tile.screen<true, true>(p, piece, c, got, own)
               : p.ordinary.random ? tile.screen<true, false>(p, piece, c, got, own)
                                   : tile.screen<false, false>(p, piece, c, got, own);
        own.close();
    } else if (!piece.empty()) {
        tile.store(p, piece, c);
    }
    turn.give_back(adds + checks);
    return left;
}

UL_DEVICE void ul_multiply_tiles(const Product &p, int warp, Turn turn, ul_tally *tally) {
    Sink sink = {p.port(ULPIAN_D), p.grid, tally};
    for (uint32_t unit = blockIdx.x; unit < p.units; unit += gridDim.x) {
        const Piece piece(p, unit, warp);
        MatrixTile tile;
        if (p.bounded)
            ul_multiply_piece<true>(piece, turn, tile);
        else
            ul_multiply_piece<false>(piece, turn, tile);
        if (!ul_join_splits(p, unit, tile)) continue;
        const unsigned left = ul_fits_ring(p) ? ul_finish_piece(p, piece, turn, tile, sink) : ~0U;
        if (UL_ANY(left != 0)) ul_sink_piece(p, piece, tile, left, sink);
    }
    sink.close();
}

UL_DEVICE void ul_multiply(const Product &p, Ring &ring, ul_tally *tally) {
    /* For each thread: at the start, and then by its role. */
    enum { REGISTERS = 168, TO_GATHER = 120, TO_MULTIPLY = 192 };
    if (threadIdx.x < Ring::SLOTS)
        ring.filled[threadIdx.x].prepare(STRIPS_M), ring.emptied[threadIdx.x].prepare(WARPS);
    __syncthreads();
    const int warp = ul_warp();
    if (warp < WARPS) {
        ul_claim_registers<TO_MULTIPLY>();
        ul_multiply_tiles(p, warp, {ring, 0}, tally);
        ul_shed_registers<REGISTERS>();
        __syncthreads();
    } else {
        ul_shed_registers<TO_GATHER>();
        ul_gather_ahead(p, warp - WARPS, {ring, 0});
        /* Or the others might never get their share. */
        __syncthreads();
        ul_claim_registers<REGISTERS>();
    }
}
#endif

#endif
