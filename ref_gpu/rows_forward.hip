/* The forward pass of layernorm and RMSnorm over rows. */
#include "ref_gpu/rows.h"

namespace {

struct RowForward {
    struct alignas(16) State {
        double mean, rstd;
        ul_affine_error error;
    };

    static constexpr RowNeeds NEEDS = {1, ULPIAN_Y, 5, INT32_MAX, 2, sizeof(State), 0};
    static constexpr int OUTPUTS = 3;

    const RowLaunch &launch;
    CrewSink means, spreads;

    UL_DEVICE RowForward(const RowLaunch &of, ul_tally *tallies, uint32_t *thresholds)
        : launch(of), means(of, ULPIAN_MEAN, tallies, thresholds),
          spreads(of, of.spread, tallies + 1, thresholds + 1) {}

    UL_DEVICE void emit(CrewSink &sink, int role, int64_t row, double got, ul_estimate expected) const {
        const ul_estimate one[] = {expected};
        if (sink.port.check) {
            if (!sink.take(one, [&](int) { return got; }, ULPIAN_F32))
                sink.judge_for_all(launch.row_offset(role, row), got, expected);
        } else if (ul_present(&sink.port)) {
            const int64_t offset = launch.row_offset(role, row);
            ul_store(ULPIAN_F32, sink.port.data, offset, expected.value);
            if (sink.port.bounds) sink.port.bounds[offset] = expected.bound;
        }
    }

    template <class S, class Tile>
    UL_DEVICE void conclude(const RowTeam &team, const Tile &tile, const Parameters *, State *states) {
        const ul_moments moments = team.moments_of<S>(launch.model, tile.row(0, team.row), team.leads());
        if (!team.leads()) return;
        const ul_statistics s = team.statistics_of<S>(launch.model, tile, moments, tile.round);
        const ul_frame frame = ul_computed_frame(&launch.model, s);
        states[team.row] = {frame.mean, frame.rstd, ul_affine_bound(&launch.model, frame)};
        if (Tile::Parts::own() > 0) return;
        const RowStatistics got = tile.statistics()[team.row];
        const int64_t row = tile.first_row() + team.row;
        emit(means, ULPIAN_MEAN, row, got.mean, s.mean);
        emit(spreads, launch.spread, row, got.spread, launch.spread == ULPIAN_VAR ? s.var : s.rstd);
    }

    static UL_DEVICE ul_estimate estimate(const ul_model &model, const State &state, double x, double,
                                          double scale, double bias) {
        return ul_affine(&model, state.error, ul_xhat(state.mean, state.rstd, x), scale, bias);
    }

    template <class Apply>
    UL_DEVICE void each_band(Apply apply) {
        means.catch_up();
        spreads.catch_up();
        auto nothing = [](int, const State &, double, double) {};
        apply(Seat(launch.layout, launch.layout.bands - 1),
              nothing); /* apart, so the others lose its tests */
        FOR_ROLLED (int band = launch.layout.bands - 2; band >= 0; band--)
            apply(Seat(launch.layout, band), nothing);
    }

    template <class Work>
    UL_DEVICE void aside(Work work) const {
        work();
    }

    UL_DEVICE void finish(const Crew &) const {
        means.finish(launch.own_tally(ULPIAN_MEAN));
        spreads.finish(launch.own_tally(launch.spread));
    }
};

} // namespace

hipError_t ul_gpu_forward(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    RowLaunch launch = {};
    if (!launch.plan(gpu, job, RowForward::NEEDS)) return ul_reduce_forward(gpu, job, tallies);
    UL_HIP(ul_reserve_tallies(gpu, launch.layout.blocks(), &launch.tallies));
    UL_HIP(ul_launch_rows<RowForward>(gpu, launch));
    return ul_collect_tallies(gpu, job, launch.layout.blocks(), tallies);
}
