/*
 * A region of d by residues, in three kernels: its factors are cut into planes, one of bytes for each modulus
 * and one of bf16 squares; each plane is multiplied; and the sums are restored on their way to the sink.
 */
#ifndef ULPIAN_REF_GPU_RESIDUES_KERNELS_H
#define ULPIAN_REF_GPU_RESIDUES_KERNELS_H

#include "ref_gpu/multiply_ahead.h"
#include "ref_gpu/residues.h"

#ifdef UL_HAS_MATRIX_UNIT
/* PANEL rows, PANEL bytes deep. Row 4g + i of each strip is kept as its row 8i + g, so that the sums come out
 * in the order of an Accumulator. */
constexpr int PANEL = 128, PANEL_STRIPS = PANEL / STRIP;

struct Panel {
    uint4 chunks[PANEL / 8][PANEL / sizeof(uint4)][8]; /* by eight rows, depth and row */
};

/* The products' tiles are a panel of a by two of b. */
constexpr int PANELS_N = 2;

/* The bytes of an element's square, in a factor and in a sum. */
constexpr int FACTOR_SQUARE = 2, SUM_SQUARE = 4;

/* A region of d in one batch, with the rows of a and the columns of b that it takes. */
struct Region {
    Moduli moduli;
    Corner corner;
    uint32_t panels[2]; /* across a and across b */
    uint32_t depth;     /* in panels */
    bool bounded;
    Panel *factors[2]; /* by panel across, plane and depth. The squares come first, as two planes. */
    uint4 *sums;       /* by half strip of a, strip of b, plane and lane. The squares come last, as four. */

    __host__ __device__ uint32_t factor_planes() const {
        return moduli.count + (bounded ? FACTOR_SQUARE : 0);
    }

    __host__ __device__ uint32_t sum_planes() const {
        return moduli.count + (bounded ? SUM_SQUARE : 0);
    }

    void cover(int64_t rows, int64_t columns) {
        panels[0] = (uint32_t)ul_ceil_div(rows, PANEL);
        panels[1] = (uint32_t)ul_ceil_div(columns, (int64_t)PANELS_N * PANEL) * PANELS_N;
    }

    size_t factor_panels(int side) const {
        return (size_t)panels[side] * factor_planes() * depth;
    }

    size_t bytes() const {
        return (factor_panels(0) + factor_panels(1) + (size_t)panels[0] * panels[1] * sum_planes()) *
               sizeof(Panel);
    }

    /* Those before plane 0 hold the squares. */
    UL_DEVICE Panel *panel(int side, uint32_t across, int plane) const {
        return factors[side] + ((size_t)(across + 1) * factor_planes() - moduli.count + plane) * depth;
    }

    UL_DEVICE uint4 *own_sums(uint32_t half_strip, uint32_t strip) const {
        return sums + ((size_t)half_strip * panels[1] * PANEL_STRIPS + strip) * sum_planes() * 32 + ul_lane();
    }
};

using Patches = Patch<float>[MatrixStrip::SLABS];

/* Warps take `strips` strips of a factor, in `steps` steps each, and call `use` on each step's patches. */
template <class Use>
UL_DEVICE void ul_walk_factor(const Product &p, int side, const Corner &corner, uint32_t strips,
                              uint32_t steps, Use use) {
    const int role = ULPIAN_A + side;
    for (uint32_t unit = blockIdx.x * WARPS + ul_warp(); unit < strips * steps; unit += gridDim.x * WARPS) {
        const uint32_t strip = unit / steps;
        const uint32_t step = unit % steps;
        Patches own;
        ul_gather<float, MatrixStrip::SLABS>(
            p, role, ul_row_offsets(p, role, corner, (int)strip), step * MatrixTile::DEPTH,
            [&](const Patches &patches) { __builtin_memcpy(own, patches, sizeof own); });
        use(own, strip, step);
    }
}

/* Widens the ranges of a and b. Built without the instructions, it reports NaN. */
static __global__ UL_BOUNDS(THREADS, 2) void ul_range_kernel(UL_ARGUMENT Product p, uint32_t batch,
                                                             BitRange *ranges) {
    const Corner corner = {{batch, 0, 0, 0}, 0};
    const auto steps = (uint32_t)ul_ceil_div(p.modes.count[K], MatrixTile::DEPTH);
    FOR_ROLLED (int side = 0; side < 2; side++) {
        const auto strips = (uint32_t)ul_ceil_div(p.modes.count[M + side], STRIP);
        BitRange range = {UL_HAS_PANEL_PRODUCTS ? 0 : ~0U, 0};
        ul_walk_factor(p, side, corner, strips, steps, [&](const Patches &patches, uint32_t, uint32_t) {
            FOR_UNROLLED (const Patch<float> &patch : patches)
                UNROLLED (i, QUAD * QUAD)
                    range.add(patch.at[i / QUAD][i % QUAD]);
        });
        atomicMax(&ranges[side].largest, range.largest);
        atomicMax(&ranges[side].finest, range.finest);
    }
}

/* `word(i)` for i from 0 to 3. */
template <class Word>
UL_DEVICE uint4 ul_chunk_of_words(Word word) {
    return {word(0), word(1), word(2), word(3)};
}

/* The lowest bytes of `byte(i)` for i from 0 to 15. */
template <class Byte>
UL_DEVICE uint4 ul_chunk_of_bytes(Byte byte) {
    return ul_chunk_of_words([&](int i) {
        return ul_lowest_bytes(byte(4 * i), byte(4 * i + 1), byte(4 * i + 2), byte(4 * i + 3));
    });
}

/* The order of the terms is free, so a lane's 16 of one row make a chunk. */
static __global__ UL_BOUNDS(THREADS, 2) void ul_cut_kernel(UL_ARGUMENT Product p, UL_ARGUMENT Region region,
                                                           int side) {
    enum { TERMS = MatrixStrip::SLABS * QUAD, STEPS = PANEL / MatrixTile::DEPTH };
    const int g = ul_lane() / 4;
    const int t = ul_lane() % 4;
    auto cut = [&](const Patches &patches, uint32_t strip, uint32_t step) {
        const int left = (int)(p.modes.count[K] - step * MatrixTile::DEPTH) - t * QUAD;
        UNROLLED (i, QUAD) {
            auto chunk = [&](int plane, uint32_t panel, uint32_t at) -> uint4 & {
                return region.panel(side, strip / PANEL_STRIPS, plane)[panel]
                    .chunks[strip % PANEL_STRIPS * QUAD + i][4 * at + t][g];
            };
            float terms[TERMS];
            UNROLLED (k, TERMS)
                terms[k] = k / QUAD * SLAB + k % QUAD < left ? patches[k / QUAD].at[i][k % QUAD] : 0;
            UNROLLED (half, FACTOR_SQUARE)
                if (region.bounded)
                    chunk(-FACTOR_SQUARE, step, half) = ul_chunk_of_words(
                        [&](int k) { return ul_squared_pair(&terms[half * TERMS / 2 + 2 * k]); });
            double integers[TERMS];
            uint32_t lows[TERMS];
            UNROLLED (k, TERMS) {
                integers[k] = terms[k] * region.moduli.scale[side];
                lows[k] = (uint32_t)(int64_t)integers[k];
            }
            FOR_ROLLED (int plane = 0; plane < region.moduli.count; plane++)
                chunk(plane, step / STEPS, step % STEPS) = ul_chunk_of_bytes(
                    [&](int k) { return region.moduli.each[plane].of_factor(integers[k], lows[k]); });
        }
    };
    ul_walk_factor(p, side, region.corner, region.panels[side] * PANEL_STRIPS, region.depth * STEPS, cut);
}

struct PanelSlot {
    Panel a, b[PANELS_N];
};

/* One warp copies panels ahead, and eight multiply them, 16 rows each. The squares, as plane -1, take twice
 * as long, so they go first. */
static __global__ UL_BOUNDS(THREADS + 32, 1) void ul_planes_kernel(UL_ARGUMENT Region region) {
    UL_DYNAMIC_SHARED(Ring<PanelSlot>, ring);
    ring.prepare(1, WARPS);
    Turn<PanelSlot> turn = {ring, 0};
    const int warp = ul_warp();
    const uint32_t across = region.panels[1] / PANELS_N;
    const uint32_t tiles = region.panels[0] * across;
    for (uint32_t unit = blockIdx.x; unit < tiles * (region.moduli.count + region.bounded);
         unit += gridDim.x) {
        const int plane = (int)(unit / tiles) - region.bounded;
        const uint32_t row = unit % tiles / across;
        const uint32_t column = unit % across * PANELS_N;
        if (warp == WARPS) {
            const int first = plane < 0 ? -FACTOR_SQUARE : plane;
            for (uint32_t k = 0; k < (plane + 1 - first) * region.depth; k++) {
                PanelSlot &slot = turn.await_empty();
                turn.copy(&slot.a, region.panel(0, row, first) + k, sizeof(Panel));
                UNROLLED (i, PANELS_N)
                    turn.copy(&slot.b[i], region.panel(1, column + i, first) + k, sizeof(Panel));
                turn.filled();
            }
            continue;
        }
        uint32_t sums[128] = {};
        auto multiply = [&](auto instruction, uint32_t depth) {
            FOR_ROLLED (uint32_t k = 0; k < depth; k++) {
                const PanelSlot &slot = turn.take();
                instruction(sums, slot.a.chunks[(size_t)warp / 4 * 8], slot.b);
                turn.give_back(1);
            }
        };
        auto own = [&](int strip) {
            return region.own_sums(row * WARPS + warp, column * PANEL_STRIPS + strip);
        };
        if (plane < 0) {
            multiply(PanelsOfBf16(), FACTOR_SQUARE * region.depth);
            UNROLLED (quad, 32)
                own(quad / 4)[(size_t)(region.moduli.count + quad % 4) * 32] =
                    ul_chunk_of_words([&](int i) { return sums[4 * quad + i]; });
        } else {
            multiply(PanelsOfInt8(), region.depth);
            UNROLLED (strip, 8)
                own(strip)[(size_t)plane * 32] = ul_chunk_of_bytes(
                    [&](int i) { return region.moduli.each[plane].of_sum(sums[16 * strip + i]); });
        }
    }
}

UL_DEVICE uint32_t ul_word(uint4 chunk, int i) {
    return i == 0 ? chunk.x : i == 1 ? chunk.y : i == 2 ? chunk.z : chunk.w;
}

/* Loads every plane before it uses any. Past the last modulus the weights are 0. */
UL_DEVICE void ul_restore_half(const Region &region, const uint4 *from, double (&sums)[4][4],
                               float (&squares)[4][4]) {
    const Moduli &moduli = region.moduli;
    uint4 residues[MOST_MODULI];
    UNROLLED (plane, MOST_MODULI)
        residues[plane] = from[ul_lesser(plane, moduli.count - 1) * 32];
    UNROLLED (j, 4) {
        double limbs[4][LIMBS] = {};
        UNROLLED (plane, MOST_MODULI) {
            if (plane % 2 == 0 && plane >= moduli.count) break;
            UNROLLED (e, 4)
                UNROLLED (limb, LIMBS)
                    limbs[e][limb] +=
                        (uint8_t)(ul_word(residues[plane], j) >> 8 * e) * moduli.each[plane].weight[limb];
        }
        UNROLLED (e, 4)
            sums[j][e] = moduli.restore(limbs[e]);
    }
    UNROLLED (j, 4) {
        const uint4 four = region.bounded ? from[(size_t)(moduli.count + j) * 32] : uint4{};
        UNROLLED (e, 4)
            squares[j][e] = ul_float(ul_word(four, e));
    }
}

static __global__ UL_BOUNDS(MatrixTile::BLOCK, 1) void ul_restore_kernel(UL_ARGUMENT Product p,
                                                                         UL_ARGUMENT Region region) {
    UL_DYNAMIC_SHARED(MatrixTile::Memory, ring);
    ul_tally tally = {};
    ul_work_tiles<false>(
        p, ring, &tally, [&](uint32_t, const Piece &piece, Turn<MatrixSlot> &, MatrixTile &tile) {
            const uint32_t strip_m = (piece.corner.first[M] - region.corner.first[M]) / STRIP + piece.strip_m;
            const uint32_t strip_n = (piece.corner.first[N] - region.corner.first[N]) / STRIP + piece.strip_n;
            UNROLLED (half, 2)
                ul_restore_half(region, region.own_sums(2 * strip_m + half, strip_n), tile.sum[half],
                                tile.squares[half]);
            return true;
        });
    ul_report_block(p, tally);
}
#endif

#endif
