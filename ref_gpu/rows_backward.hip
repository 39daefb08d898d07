/* The whole backward pass of layernorm and RMSnorm over rows, which reads x and dy once. */
#include "ref_gpu/rows.h"
#include "ref_gpu/rows_gradient.h"

namespace {

/* The sums of so many bands stay in registers. A few seats more, as a width of 4,099 needs, use shared
 * memory. */
constexpr int HELD_BANDS = 2, EXTRA_SEATS = 16;

UL_FN int seats_of(const RowLayout &layout) {
    return (layout.bands - 1) * layout.crew_threads + layout.last_band_width * layout.last_phases;
}

/* Only with UNCERTAIN may statistics be missing. */
template <bool UNCERTAIN>
struct RowBackward {
    using State = GradientRow;
    using Sums = QuadSums<UNCERTAIN>;

    /* With UNCERTAIN, registers spill. What is left of shared memory serves as L1, and must hold them. */
    static constexpr int FIXED_BYTES =
        EXTRA_SEATS * sizeof(Sums) + sizeof(WarpSums<4>) + (UNCERTAIN ? 32 << 10 : 0);
    static constexpr RowNeeds NEEDS = {2, ULPIAN_DX,     HELD_BANDS, HELD_BANDS *ROW_THREADS + EXTRA_SEATS,
                                       1, sizeof(State), FIXED_BYTES};
    static constexpr int OUTPUTS = 1;

    const RowLaunch &launch;
    Sums held[HELD_BANDS] = {};

    UL_DEVICE RowBackward(const RowLaunch &of, ul_tally *, uint32_t *) : launch(of) {
        if (threadIdx.x < EXTRA_SEATS) extra() = {};
    }

    static UL_DEVICE Sums &extra() {
        __shared__ Sums shared[EXTRA_SEATS];
        return shared[threadIdx.x % EXTRA_SEATS];
    }

    UL_DEVICE bool has(int role) const {
        return ul_present(&launch.port[role]);
    }

    UL_DEVICE bool lacks_mean() const {
        return UNCERTAIN && launch.model.centred && !has(ULPIAN_MEAN);
    }

    UL_DEVICE bool lacks_rstd() const {
        return UNCERTAIN && !has(ULPIAN_VAR) && !has(ULPIAN_RSTD);
    }

    template <class S, class Tile>
    UL_DEVICE ul_frame frame_of(const RowTeam &team, const Tile &tile) const {
        const ul_model *model = &launch.model;
        const RowStatistics saved = tile.statistics()[team.active ? team.row : 0];
        ul_estimate mean = {has(ULPIAN_MEAN) ? saved.mean : 0, 0};
        ul_estimate rstd = {saved.spread, 0};
        if (has(ULPIAN_VAR)) rstd.value = ul_rstd_of_var(model, rstd.value);
        if (lacks_mean() || lacks_rstd()) {
            const ul_moments moments = team.moments_of<S>(*model, tile.row(0, team.row), team.active);
            if (!team.active) return {};
            const ul_statistics s = team.statistics_of<S>(*model, tile, moments, 2 * tile.round);
            if (lacks_mean()) mean = s.mean;
            if (lacks_rstd()) rstd = s.rstd;
        }
        return ul_given_frame(model, mean, rstd);
    }

    template <class S, class Tile>
    UL_DEVICE void conclude(const RowTeam &team, const Tile &tile, const Parameters *scale,
                            State *states) const {
        const char *x = tile.row(0, team.row);
        const char *dy = tile.row(1, team.row);
        const ul_frame frame = frame_of<S>(team, tile);
        const S shape = {launch.layout.quads};
        ColumnSums<false> sums = {};
        auto add = [&](double one_x, double g) {
            const double xhat = ul_xhat(frame.mean, frame.rstd, one_x);
            sums.set(ul_sums_add_scaled(&launch.model, sums.whole(), g, xhat,
                                        ul_term_reach(&launch.model, frame)));
        };
        team.walk<S>(
            [&](int quad) {
                const typename S::Quad of_x = shape.load(x, quad);
                const typename S::Quad of_dy = shape.load(dy, quad);
                const Parameters of_scale = scale[quad];
                UNROLLED (i, QUAD)
                    add(of_x[i], of_dy[i] * of_scale.of[i]);
            },
            [&](int column, int slot) {
                add(S::element(x, column), S::element(dy, column) * scale[slot / QUAD].of[slot % QUAD]);
            });
        team.add(sums.field, team.leads());
        if (!team.leads()) return;
        if constexpr (S::PARTED) {
            const double *own = sums.field;
            const int turn = lacks_mean() || lacks_rstd() ? 2 * tile.round + 1 : tile.round;
            const Message *parts =
                Tile::Parts::exchange(tile, turn, team.row, true, {own[0], own[1], own[2], own[3]});
            sums = {};
            FOR_ROLLED (const Message *part = parts; part < parts + launch.layout.parts; part++)
                sums.add({part->of[0], part->of[1], part->of[2], part->of[3]});
        }
        states[team.row] = {frame, ul_group_slope(&launch.model, sums.whole(), frame, 1)};
    }

    static UL_DEVICE ul_estimate estimate(const ul_model &, const State &state, double x, double dy,
                                          double scale, double) {
        return state.dx(x, dy, scale);
    }

    /* Frees the registers for rare work. Left to itself, the compiler would keep the sums in memory
     * throughout. */
    template <class Work>
    UL_DEVICE void aside(Work work) {
        constexpr int COUNT = HELD_BANDS * sizeof(Sums) / sizeof(double);
        double values[COUNT];
        volatile double saved[COUNT];
        __builtin_memcpy(values, held, sizeof held);
        UNROLLED (i, COUNT)
            saved[i] = values[i];
        work();
        UNROLLED (i, COUNT)
            values[i] = saved[i];
        __builtin_memcpy(held, values, sizeof held);
    }

    template <class Apply>
    UL_DEVICE void each_band(Apply apply) {
        FOR_UNROLLED (int band = HELD_BANDS; band >= 0; band--) {
            if (band >= launch.layout.bands || (band == HELD_BANDS && threadIdx.x >= EXTRA_SEATS)) continue;
            Sums &sums = band < HELD_BANDS ? held[band % HELD_BANDS] : extra();
            apply(Seat(launch.layout, band), [&](int i, const State &state, double x, double dy) {
                state.gather(launch, sums.of[i], x, dy);
            });
        }
    }

    /* Writes the sums of every seat of every crew. The block's first seats then get the totals. */
    UL_DEVICE void finish(const Crew &own) const {
        if (!launch.column_sums) return;
        const RowLayout &layout = launch.layout;
        const int seats = seats_of(layout);
        Sums *of_block = (Sums *)launch.column_sums + (int64_t)blockIdx.x * layout.crews * seats;
        UNROLLED (band, HELD_BANDS + 1) {
            const int seat = band * layout.crew_threads + ul_crew_thread(layout);
            if (seat < seats)
                of_block[own.index * seats + seat] = band < HELD_BANDS ? held[band % HELD_BANDS] : extra();
        }
        __syncthreads();
        ColumnSums<UNCERTAIN> *sums = of_block->of;
        for (int slot = (int)threadIdx.x; slot < layout.quads * QUAD; slot += ROW_THREADS) {
            const int phases =
                slot >= (layout.bands - 1) * layout.crew_threads * QUAD ? layout.last_phases : 1;
            if (phases * layout.crews == 1) continue;
            ColumnSums<UNCERTAIN> total = {};
            for (int phase = 0; phase < phases; phase++)
                for (int crew = 0; crew < layout.crews; crew++)
                    total.add(sums[(crew * seats + phase * layout.last_band_width) * QUAD + slot]);
            sums[slot] = total;
        }
    }
};

bool plan(Gpu *gpu, const ul_job *job, RowLaunch *launch) {
    RowLayout &layout = launch->layout;
    if (!launch->plan(gpu, job,
                      job->column_model.uncertain ? RowBackward<true>::NEEDS : RowBackward<false>::NEEDS))
        return false;
    if (layout.bands > HELD_BANDS)
        layout.last_phases = (int)ul_lesser(layout.last_phases, EXTRA_SEATS / layout.last_band_width);
    return true;
}

template <bool UNCERTAIN>
hipError_t launch_both(Gpu *gpu, RowLaunch &launch, int blocks) {
    const int64_t seats = (int64_t)launch.layout.crews * seats_of(launch.layout);
    if (!ul_wants_columns(launch)) return ul_launch_rows<RowBackward<UNCERTAIN>>(gpu, launch);
    UL_HIP(ul_reserve(&gpu->scratch, (size_t)(blocks * seats) * sizeof(QuadSums<UNCERTAIN>)));
    launch.column_sums = gpu->scratch.memory;
    UL_HIP(ul_launch_rows<RowBackward<UNCERTAIN>>(gpu, launch));
    const RowLayout &layout = launch.layout;
    const PartialSums partial = {layout.clusters, layout.parts * seats * QUAD, layout.quads * QUAD,
                                 seats * QUAD, layout.apart};
    hipLaunchKernelGGL(ul_columns_kernel<UNCERTAIN>, blocks, THREADS, 0, gpu->stream, launch, partial);
    return hipSuccess;
}

} // namespace

bool ul_suits_rows(Gpu *gpu, const ul_job *job) {
    RowLaunch launch = {};
    return plan(gpu, job, &launch);
}

hipError_t ul_gpu_rows(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    RowLaunch launch = {};
    if (!plan(gpu, job, &launch)) return hipErrorInvalidValue;
    const int blocks = launch.layout.blocks();
    UL_HIP(ul_reserve_tallies(gpu, blocks, &launch.tallies));
    UL_HIP((job->column_model.uncertain ? launch_both<true> : launch_both<false>)(gpu, launch, blocks));
    return ul_collect_tallies(gpu, job, blocks, tallies);
}
