/* The neighbouring threads that sum one row of a tile. */
#ifndef ULPIAN_REF_GPU_ROWS_TEAM_H
#define ULPIAN_REF_GPU_ROWS_TEAM_H

#include "ref_gpu/rows_tile.h"
#include "ref_gpu/sink.h"

#include "core/norm_formulas.h"

/* Where the warps of a team meet. */
template <int N>
using WarpSums = double[ROW_THREADS / 32][N];

struct RowTeam {
    const Crew &crew;
    const RowLayout &layout;
    int row, lane;
    bool active;

    UL_DEVICE RowTeam(const Crew &of, int first, int rows)
        : crew(of), layout(of.layout), row(first + (int)layout.team.quotient(ul_crew_thread(layout))),
          lane(ul_crew_thread(layout) - (row - first) * layout.team_width), active(row < rows) {}

    UL_DEVICE bool leads() const {
        return active && lane == 0;
    }

    /* Shares out the whole quads, and column i of each other quad. */
    template <class S, class OfQuad, class OfColumn>
    UL_DEVICE void walk(OfQuad of_quad, OfColumn of_column) const {
        if (!active) return;
        const int turn = ((int)threadIdx.x - lane) >> layout.turn_shift & layout.turn_mask;
        int quad = lane;
        _Pragma("unroll 2") for (int step = 0; step < layout.steps; step++, quad += layout.team_width)
            of_quad(quad ^ turn);
        if (quad < layout.whole_quads) of_quad(quad ^ turn);
        FOR_ROLLED (int slot = layout.whole_quads * QUAD + lane; !S::ALIGNED && slot < layout.quads * QUAD;
                    slot += layout.team_width) {
            const int column = S{layout.quads}.column(slot / QUAD, slot % QUAD);
            if (column < layout.columns) of_column(column, slot);
        }
    }

    /* The whole crew calls this together, and with each N once for a tile. Only a `wanted` total is right. */
    template <int N>
    UL_DEVICE void add(double (&values)[N], bool wanted) const {
        alignas(16) __shared__ WarpSums<N> by_warp;
        if (layout.team_width <= 32) return ul_add_in_warp(layout.team_width - 1, values);
        if constexpr (N == 4) {
            const double total = ul_add_four_in_warp(values);
            if (lane % 8 == 0) by_warp[threadIdx.x / 32][lane % 32 / 8] = total;
        } else {
            ul_add_in_warp(31, values);
            if (lane % 32 == 0)
                UNROLLED (i, N)
                    by_warp[threadIdx.x / 32][i] = values[i];
        }
        crew.synchronize();
        if (!wanted) return;
        const int first = ((int)threadIdx.x - lane) / 32;
        UNROLLED (i, N)
            values[i] = by_warp[first][i] + by_warp[first + 1][i];
        FOR_ROLLED (int warp = 2; warp < layout.team_width / 32; warp++)
            UNROLLED (i, N)
                values[i] += by_warp[first + warp][i];
    }

    /*
     * A centre for the moments: the mean of a quad for each lane of a warp, which is 1/32 of a row of 4,096.
     * At worst, the variance then loses that factor to cancellation. A constant row gives its own value.
     */
    template <class S>
    UL_DEVICE double centre_of(const char *x) const {
        float first = 0;
        float sum[] = {0};
        if (active) first = (float)S::element(x, 0);
        if (active && layout.steps > 0) {
            const typename S::Quad four = S{layout.quads}.load(x, lane % 32);
            UNROLLED (i, QUAD)
                sum[0] += four.narrow(i) - first;
        }
        ul_add_in_warp(layout.sample_lanes - 1, sum);
        return ul_finite_or_zero(first + sum[0] * layout.sample_share);
    }

    template <class S>
    UL_DEVICE ul_moments moments_of(const ul_model &model, const char *x, bool wanted) const {
        const double centre = model.centred ? centre_of<S>(x) : 0;
        double sums[] = {0, 0};
        auto one = [&](double value) {
            const double deviation = value - centre;
            sums[0] += deviation;
            sums[1] += deviation * deviation;
        };
        walk<S>(
            [&](int quad) {
                const typename S::Quad four = S{layout.quads}.load(x, quad);
                UNROLLED (i, QUAD)
                    one(four[i]);
            },
            [&](int column, int) { one(S::element(x, column)); });
        add(sums, wanted);
        return {model.count, centre, sums[0], sums[1]};
    }

    /* By the leader of each row, and any others of its team whose moments are right. See RowParts for `turn`.
     */
    template <class S, class Tile>
    UL_DEVICE ul_statistics statistics_of(const ul_model &model, const Tile &tile, ul_moments m,
                                          [[maybe_unused]] int turn) const {
        double first = S::element(tile.row(0, row), 0);
        if constexpr (S::PARTED) {
            const Message *parts =
                Tile::Parts::exchange(tile, turn, row, leads(), {m.centre, m.sum, m.squares, first});
            m = Tile::Parts::join(model, layout, parts);
            first = parts[0].of[3];
        }
        return ul_group_statistics(&model, m, first);
    }
};

#endif
