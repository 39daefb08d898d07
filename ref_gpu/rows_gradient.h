/* What the two kernels share that take columns down the rows for dx, and sum them for dscale and dbias on the
 * way.
 */
#ifndef ULPIAN_REF_GPU_ROWS_GRADIENT_H
#define ULPIAN_REF_GPU_ROWS_GRADIENT_H

#include "ref_gpu/rows_job.h"
#include "ref_gpu/sink.h"

#include "core/gradient_formulas.h"

/* UNCERTAIN is the columns' model's. Without it, no register is spent on a sum that stays 0. */
template <bool UNCERTAIN>
struct ColumnSums {
    double field[4 + UNCERTAIN];

    UL_DEVICE ul_sums whole() const {
        return {field[0], field[1], field[2], field[3], 0, UNCERTAIN ? field[3 + UNCERTAIN] : 0};
    }

    UL_DEVICE void set(ul_sums s) {
        field[0] = s.g, field[1] = s.gx, field[2] = s.g_squares, field[3] = s.gx_squares;
        if constexpr (UNCERTAIN) field[4] = s.gx_slack;
    }

    UL_DEVICE void add(const ColumnSums &other) {
        set(ul_sums_merge(whole(), other.whole()));
    }
};

template <bool UNCERTAIN>
struct alignas(16) QuadSums {
    ColumnSums<UNCERTAIN> of[QUAD];
};

struct alignas(16) GradientRow {
    ul_frame frame;
    ul_slope slope;

    UL_DEVICE ul_estimate dx(double x, double dy, double scale) const {
        return ul_dx(slope, ul_xhat(frame.mean, frame.rstd, x), dy * scale);
    }

    template <bool UNCERTAIN>
    UL_DEVICE void gather(const RowJob &job, ColumnSums<UNCERTAIN> &sums, double x, double dy) const {
        const double xhat = ul_xhat(frame.mean, frame.rstd, x);
        const ul_sums s = ul_sums_add(sums.whole(), dy, xhat, ul_term_reach(&job.column_model, frame));
        sums.set(UNCERTAIN ? ul_sums_add_uncertain(&job.column_model, s, dy, xhat, frame) : s);
    }
};

UL_DEVICE ul_estimate ul_column_gradient(const ul_model *model, int role, ul_sums sums) {
    return role == ULPIAN_DBIAS ? ul_dbias(model, sums) : ul_column_dscale(model, sums);
}

/* `count` sums for each column, which are `stride` apart. They lie quad by quad, in sheets of a block's
 * columns. */
struct PartialSums {
    int count;
    int64_t stride;
    int sheet_columns;
    int64_t sheet_stride;
    bool apart; /* see ul_lie_apart */

    UL_DEVICE int64_t slot(int64_t column) const {
        const int64_t sheet = ul_divide(column, sheet_columns);
        const int within = (int)(column - sheet * sheet_columns);
        const int gap = sheet_columns / QUAD;
        return sheet * sheet_stride + (apart ? within % gap * QUAD + within / gap : within);
    }
};

/* Finishes dscale and dbias. */
template <bool UNCERTAIN>
__global__ UL_BOUNDS(THREADS, 1) void ul_columns_kernel(UL_ARGUMENT RowJob job, PartialSums partial) {
    constexpr int LANES = 8, TEAMS = THREADS / LANES;
    const int lane = (int)threadIdx.x % LANES;
    ul_tally tallies[2] = {};
    for (int64_t first = (int64_t)blockIdx.x * TEAMS; first < job.columns;
         first += (int64_t)gridDim.x * TEAMS) {
        const int64_t column = first + threadIdx.x / LANES;
        const bool exists = column < job.columns;
        ColumnSums<UNCERTAIN> sums = {};
        const int64_t slot = partial.slot(column);
        _Pragma("unroll 6") for (int part = lane; part < (exists ? partial.count : 0); part += LANES)
            sums.add(((const ColumnSums<UNCERTAIN> *)job.column_sums)[part * partial.stride + slot]);
        ul_add_in_warp(LANES - 1, sums.field);
        const int role = ULPIAN_DBIAS + lane;
        if (!exists || role > ULPIAN_DSCALE || !ul_present(&job.port[role])) continue;
        const ul_estimate e = ul_column_gradient(&job.column_model, role, sums.whole());
        ul_sink_one(&job.port[role], &tallies[lane], column * job.column_stride[role], e.value, e.bound);
    }
    FOR_ROLLED (int i = 0; i < 2; i++)
        if (job.port[ULPIAN_DBIAS + i].check)
            ul_merge_block<ul_tally, ul_tally_merge>(&tallies[i], job.own_tally(ULPIAN_DBIAS + i));
}

inline bool ul_wants_columns(const RowJob &job) {
    return ul_present(&job.port[ULPIAN_DBIAS]) || ul_present(&job.port[ULPIAN_DSCALE]);
}

#endif
