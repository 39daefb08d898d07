/*
 * A warp's STRIP x STRIP piece of a tile, and its way to the sink whatever it holds. Lane 4g + t has rows 4g
 * to 4g + 3 and columns 8t to 8t + 7. Its quad 2i + h is its row i, from its column 4h on.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_SINK_H
#define ULPIAN_REF_GPU_MULTIPLY_SINK_H

#include "ref_gpu/multiply_gather.h"
#include "ref_gpu/sink.h"

constexpr int WARPS = STRIPS_M * STRIPS_N, OWN_ROWS = 4, OWN_COLUMNS = 8,
              OWN_QUADS = OWN_ROWS * OWN_COLUMNS / QUAD;

UL_DEVICE int ul_own_row() {
    return ul_lane() / 4 * OWN_ROWS;
}

UL_DEVICE int ul_own_column() {
    return ul_lane() % 4 * OWN_COLUMNS;
}

/* The sums of the terms and of their squares, in the order of the matrix instructions. */
template <class Square_>
struct Accumulator {
    using Square = Square_;
    double sum[2][4][4] = {};
    Square squares[2][4][4] = {};

    UL_DEVICE double &sum_at(int i, int j) {
        return sum[i / 2][j % 4][i % 2 * 2 + j / 4];
    }

    UL_DEVICE Square &squares_at(int i, int j) {
        return squares[i / 2][j % 4][i % 2 * 2 + j / 4];
    }
};

struct Piece {
    Corner corner;
    int strip_m, strip_n;
    int rows, columns; /* from here to the end of d */

    UL_DEVICE Piece(const Product &p, uint32_t unit, int warp)
        : corner(p.corner(unit)), strip_m(warp % STRIPS_M), strip_n(warp / STRIPS_M),
          rows(p.left_from(corner, M, strip_m)), columns(p.left_from(corner, N, strip_n)) {}

    UL_DEVICE bool empty() const {
        return rows <= 0 || columns <= 0;
    }

    /* The elements that exist in the thread's row i; or less than 0, or more than it has. */
    UL_DEVICE int count(int i) const {
        return ul_own_row() + i < rows ? columns - ul_own_column() : 0;
    }
};

/* Where c or d has a piece. The whole warp must ask together. */
struct PieceOffsets {
    Offsets rows, columns;

    UL_DEVICE PieceOffsets(const Product &p, int role, const Piece &piece)
        : rows(ul_row_offsets(p, role, piece.corner, piece.strip_m)),
          columns(ul_column_offsets(p, role, piece.corner.first[N] + piece.strip_n * STRIP)) {}

    UL_DEVICE int64_t row(int i) const {
        return rows[ul_own_row() + i];
    }

    UL_DEVICE int64_t column(int j) const {
        return columns[ul_own_column() + j];
    }

    UL_DEVICE void of_quad(int quad, int64_t (&offsets)[QUAD]) const {
        const int64_t start = row(quad / 2);
        UNROLLED (i, QUAD)
            offsets[i] = start + column(quad % 2 * QUAD + i);
    }
};

UL_DEVICE void ul_load_quad(const ul_port &port, const int64_t (&offsets)[QUAD], double (&to)[QUAD]) {
    ul_with_type(port.dtype, [&](ulpian_dtype type) {
        UNROLLED (i, QUAD)
            to[i] = ul_gpu_load(type, port.data, offsets[i]);
    });
}

/* Sinks the rows whose bits are set in `wanted`. They go through memory, which keeps the loop rolled and
 * frees their registers for the judge. */
template <class Tile>
UL_DEVICE void ul_sink_piece(const Product &p, const Piece &piece, Tile &tile, unsigned wanted,
                             Sink &caller) {
    /* Sums that live across the judge's calls are kept in memory, which those of the caller must not be. */
    caller.close();
    Sink sink = {caller.port, caller.grid, caller.tally, caller.threshold};
    struct alignas(16) {
        double sums[QUAD];
        typename Tile::Square squares[QUAD];
    } quads[OWN_QUADS];
    UNROLLED (i, OWN_ROWS) {
        UNROLLED (j, OWN_COLUMNS) {
            quads[2 * i + j / QUAD].sums[j % QUAD] = tile.sum_at(i, j);
            quads[2 * i + j / QUAD].squares[j % QUAD] = tile.squares_at(i, j);
        }
    }
    const ul_port &d = p.port(ULPIAN_D);
    const PieceOffsets in_c(p, ULPIAN_C, piece);
    const PieceOffsets in_d(p, ULPIAN_D, piece);
    bool in_range = true;
    FOR_ROLLED (int quad = 0; quad < OWN_QUADS; quad++) {
        const int count = wanted >> quad / 2 & 1 ? piece.count(quad / 2) - quad % 2 * QUAD : 0;
        if (!UL_ANY(count > 0)) continue;
        const auto [sums, squares] = quads[quad];
        int64_t offsets[QUAD];
        double c[QUAD] = {};
        double got[QUAD] = {};
        if (ul_present(&p.port(ULPIAN_C))) {
            in_c.of_quad(quad, offsets);
            ul_load_quad(p.port(ULPIAN_C), offsets, c);
        }
        in_d.of_quad(quad, offsets);
        if (d.check) ul_load_quad(d, offsets, got);
        ul_estimate expected[QUAD];
        UNROLLED (i, QUAD) {
            in_range &= (i >= count) | Tile::in_range(p, sums[i], squares[i]);
            expected[i] = ul_contract(&p.model, sums[i], squares[i], Tile::root(squares[i]), c[i]);
        }
        sink.put<false>(
            d.dtype, expected, ul_first((int)ul_greater(ul_lesser(count, QUAD), 0)),
            [&](int i) { return offsets[i]; }, [&](int i) { return got[i]; });
    }
    if (!in_range) *p.out_of_range = 1;
    sink.close();
    caller.threshold = sink.threshold;
    caller.sums = {};
}

/* Keeps the sums of one split, or adds up those of all. Returns whether the sums are complete. */
template <class Tile>
UL_DEVICE bool ul_join_splits(const Product &p, uint32_t unit, Tile &tile) {
    auto each = [&](size_t of_unit, auto visit) {
        double2 *partial = p.partial + of_unit * TILE_M * TILE_N + threadIdx.x;
        UNROLLED (i, OWN_ROWS)
            UNROLLED (j, OWN_COLUMNS)
                visit(partial[(size_t)(i * OWN_COLUMNS + j) * THREADS], tile.sum_at(i, j),
                      tile.squares_at(i, j));
    };
    using Square = typename Tile::Square;
    if (p.stage == SUM_SPLITS)
        each(unit, [](double2 &kept, double sum, Square squares) { kept = double2{sum, squares}; });
    FOR_ROLLED (uint32_t split = 0; p.stage == APPLY_SPLITS && split < p.splits; split++)
        each(split * p.units + unit,
             [](double2 kept, double &sum, Square &squares) { sum += kept.x, squares += (Square)kept.y; });
    return p.stage != SUM_SPLITS;
}

UL_DEVICE Sink ul_open_sink(const Product &p, ul_tally *tally) {
    Sink sink = {p.port(ULPIAN_D), p.grid, tally};
    if (sink.port.check) sink.raise_to(p.thresholds[p.turn]);
    return sink;
}

/*
 * Each new worst element holds a warp up, and each warp would meet several of its own. So a check first takes
 * one tile for each block, and every later launch starts from the worst so far.
 */
template <class Launch>
void ul_launch_units(Gpu *gpu, Product p, uint32_t units, Launch launch) {
    const auto blocks = (uint32_t)ul_lesser(gpu->processors, units);
    const bool in_two =
        p.port(ULPIAN_D).check && p.stage == WHOLE && gpu->launches == 0 && units >= 4 * blocks;
    for (p.first_unit = 0; p.first_unit < units; p.first_unit = p.units) {
        p.units = in_two && p.first_unit == 0 ? blocks : units;
        p.turn = gpu->launches++ % 2;
        launch((int)blocks, p);
    }
}

/* By all threads. It adds to the block's tally, as a product may take several launches. */
UL_DEVICE void ul_report_block(const Product &p, const ul_tally &tally) {
    __shared__ ul_tally of_block;
    if (!p.port(ULPIAN_D).check) return;
    ul_merge_block<ul_tally, ul_tally_merge>(&tally, &of_block);
    if (threadIdx.x > 0) return;
    ul_tally_merge(&p.tallies[blockIdx.x], &of_block);
    atomicMax(&p.thresholds[1 - p.turn], p.thresholds[p.turn]);
    atomicMax(&p.thresholds[1 - p.turn], ul_high_word(ul_threshold(&p.port(ULPIAN_D), of_block.ratio)));
}

#endif
