/* A contraction as a batch of matrix products: its modes, and its tiles. */
#ifndef ULPIAN_REF_GPU_MULTIPLY_PLAN_H
#define ULPIAN_REF_GPU_MULTIPLY_PLAN_H

#include "ref_gpu/packet.h"

#include "core/contraction_formulas.h"

/* A warp multiplies a strip of a's rows by a strip of b's columns, a slab of terms at a time. */
constexpr int STRIP = 32, SLAB = 16;
constexpr int STRIPS_M = 4, STRIPS_N = 2, TILE_M = STRIPS_M * STRIP, TILE_N = STRIPS_N * STRIP;

/* Each group has fewer than 2^31 indices. */
enum Group { BATCH, M, N, K, GROUPS };

constexpr int TENSORS = ULPIAN_D + 1 - ULPIAN_A;

/* Each tensor is a batch of matrices. b counts as transposed, so that both factors are read alike. */
UL_FN Group ul_rows_of(int role) {
    return role == ULPIAN_B || role == ULPIAN_B2 ? N : M;
}

UL_FN Group ul_columns_of(int role) {
    return role < ULPIAN_C ? K : N;
}

struct Mode {
    Divisor extent;
    int64_t strides[TENSORS];

    __host__ __device__ int64_t stride(int role) const {
        return strides[role - ULPIAN_A];
    }
};

/* The modes of all groups in one list, which fits among a kernel's arguments. A group's innermost is first.
 */
struct Modes {
    Mode list[ULPIAN_MAX_AXES + GROUPS];
    int first[GROUPS + 1];
    uint32_t count[GROUPS];

    /* Adds the offset of `index` in each of `roles`. */
    template <int ROLES>
    UL_DEVICE void add_offsets(const int (&roles)[ROLES], Group group, uint32_t index,
                               int64_t (&offsets)[ROLES]) const {
        auto add = [&](uint32_t steps, const Mode &mode) {
            UNROLLED (r, ROLES)
                offsets[r] += steps * mode.stride(roles[r]);
        };
        const int last = first[group + 1] - 1;
        FOR_ROLLED (int i = first[group]; i < last; i++)
            add(list[i].extent.divide(index), list[i]);
        add(index, list[last]);
    }
};

/* Where a tile starts in each group, and how many terms it sums. */
struct Corner {
    uint32_t first[GROUPS];
    int depth;
};

/* Tiles go down bands of BAND tiles' height, so that those in work at one time share most of what they read.
 */
struct Tiling {
    enum { BAND = 8 };
    Divisor all, per_batch, per_band, last_height;
    uint32_t full_bands;
    Corner origin;

    void set(const Corner &from, int64_t batches, int64_t rows, int64_t columns) {
        const int64_t down = ul_ceil_div(rows, TILE_M);
        const int64_t across = ul_ceil_div(columns, TILE_N);
        origin = from;
        all = Divisor(batches * down * across);
        per_batch = Divisor(down * across);
        per_band = Divisor(ul_lesser(down, BAND) * across);
        full_bands = (uint32_t)(down / BAND);
        last_height = Divisor(ul_greater(down % BAND, 1));
    }

    UL_DEVICE Corner corner(uint32_t tile) const {
        uint32_t band = per_batch.divide(tile);
        uint32_t column = per_band.divide(band);
        uint32_t row = column % BAND;
        if (band < full_bands)
            column /= BAND;
        else
            row = last_height.divide(column);
        const uint32_t *first = origin.first;
        return {{first[BATCH] + tile, first[M] + (band * BAND + row) * TILE_M, first[N] + column * TILE_N, 0},
                0};
    }
};

/* Where each four elements are adjacent and aligned, so that one load takes them. */
enum Vectors { NO_VECTORS, IN_ROWS, IN_COLUMNS };

/* How a tile ends on the matrix units: the long way, or by one of the short ones for ordinary elements. */
enum Ending { SINK_ALL, STORE, SCREEN, SCREEN_16_BIT, SCREEN_WITH_C };

struct Product {
    ul_model model;
    ul_ordinary_product ordinary;
    float least_squares; /* that the matrix units can be trusted with */
    ul_grid grid;
    ul_port ports[TENSORS];
    Vectors vectors[TENSORS];
    Modes modes;
    Tiling tiling;
    Stage stage;
    uint32_t first_unit, units; /* of work: the tiles, or with SUM_SPLITS those of each split */
    uint32_t splits, split_depth;
    bool bounded;
    Ending ending;
    uint32_t by_ring[2]; /* whether c, and the candidate, are gathered ahead */
    double2 *partial;    /* sums and squares, by split, tile, element and thread */
    int64_t *out_of_range;
    ul_tally *tallies; /* by block */
    /* High words of the sink's threshold. A launch starts from number `turn`, and raises the other. */
    uint32_t *thresholds;
    uint32_t turn;

    __host__ __device__ const ul_port &port(int role) const {
        return ports[role - ULPIAN_A];
    }

    UL_DEVICE Corner corner(uint32_t unit) const {
        Corner corner = tiling.corner(tiling.all.divide(unit));
        corner.first[K] = unit * split_depth;
        if (stage != APPLY_SPLITS)
            corner.depth = (int)ul_lesser(modes.count[K] - corner.first[K], split_depth);
        return corner;
    }

    /* The rows or columns from a strip of a tile to the end of the matrix: none, if 0 or less. */
    UL_DEVICE int left_from(const Corner &corner, Group group, int strip) const {
        return (int)(modes.count[group] - corner.first[group]) - strip * STRIP;
    }
};

/* Large products on the int8 matrix units, a batch at a time. Whether one is `done` depends on its data. */
bool ul_may_suit_residues(const Gpu *gpu, const Product &p);
hipError_t ul_multiply_by_residues(Gpu *gpu, const Product &p, uint32_t batch, bool *done);

#endif
