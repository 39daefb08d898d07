/*
 * One kernel for every pass that sums over groups. A team of 1 to 256 threads takes a group: it sums the
 * members packet by packet, concludes, and goes over them again, from cache, for the large output. Few huge
 * groups are split: the kernel then runs twice, with a small merge between.
 */
#ifndef ULPIAN_REF_GPU_REDUCE_H
#define ULPIAN_REF_GPU_REDUCE_H

#include "ref_gpu/pass.h"

/* Calls `put(first, expected, got)` for each quad of a packet. */
template <class Pass, class S, class At, class Put>
UL_DEVICE void ul_each_quad(const Launch<Pass> &launch, const typename Pass::State &state, const At &at,
                            bool full, bool clamps, Put put) {
    const auto inputs = Pass::template fetch<S, ONCE>(launch, at);
    const bool check = full || launch.port(launch.LAST_OUTPUT).check;
    const LargePacket<S> got =
        launch.template load<S, ONCE>(launch.LAST_OUTPUT, at.with(check ? at.runs : 0));
    FOR_UNROLLED (int first = 0; first < S::SIZE; first += QUAD) {
        if (!full && !launch.template reaches<S>(first)) break;
        ul_estimate expected[QUAD];
        Pass::template apply<S>(launch, state, inputs, at, first, expected);
        if constexpr (Pass::MAY_CLAMP)
            if (clamps) Pass::clamp(launch, state, expected);
        put(first, expected, ul_quad_of(got, first));
    }
}

/* A check of full packets needs no masks, and leaves only the quads that are not clear to the general code.
 */
template <class Pass, class S, class At>
UL_DEVICE void ul_apply_packet(const Launch<Pass> &launch, const typename Pass::State &state, At at,
                               Sink &sink) {
    const ulpian_dtype dtype = S::TYPED ? S::LARGE : sink.port.dtype;
    const bool clamps = Pass::MAY_CLAMP && launch.model.activation;
    if (!S::GENERAL && sink.port.check && !UL_ANY(at.runs && at.runs != S::FULL)) {
        auto take_all = [&](bool clamped, ulpian_dtype tried) {
            ul_each_quad<Pass, S>(launch, state, at.with(S::FULL), true, clamped,
                                  [&](int first, auto &expected, auto got) {
                                      if (sink.take(expected, got, tried)) at.runs &= ~S::runs_of_quad(first);
                                  });
        };
        /* An activation leaves too many zeros for the short way. */
        if (at.runs && clamps)
            take_all(true, ULPIAN_NONE);
        else if (at.runs)
            take_all(false, dtype);
        if (!UL_ANY(at.runs)) return;
        UL_KEEP_BRANCH();
    }
    ul_each_quad<Pass, S>(launch, state, at, false, clamps, [&](int first, auto &expected, auto got) {
        sink.put<S::WIDTH == QUAD>(
            dtype, expected, S::quad_mask(at.runs, first),
            [&](int i) { return launch.template offset<S>(launch.LAST_OUTPUT, at, first + i); }, got);
    });
}

template <class Pass, class S>
__global__ UL_BOUNDS(THREADS, 2) void ul_reduce_kernel(UL_ARGUMENT Launch<Pass> launch) {
    const auto in_panel = launch.panels.seat();
    const auto in_box = launch.boxes.seat();
    const bool seated = (int)threadIdx.x < launch.panels.threads * launch.boxes.threads;
    const Team team = {launch.panels.threads, launch.boxes.threads, in_panel.index,
                       seated ? in_box.index : THREADS};
    ul_tally tallies[Pass::OUTPUTS] = {};
    Sink sink = {launch.port(launch.LAST_OUTPUT), launch.grid, &tallies[Pass::OUTPUTS - 1]};

    for (int64_t unit = blockIdx.x; unit < launch.panels.count * launch.splits; unit += gridDim.x) {
        const int64_t split = launch.splits > 1 ? ul_divide(unit, launch.panels.count) : 0;
        const Place<1> wanted = launch.panels.place(in_panel, unit - split * launch.panels.count);
        const bool active = seated && wanted.runs;
        const int64_t group = active ? wanted.offset[0] : 0;
        const int64_t first = split * launch.split_boxes;
        const int steps = (int)ul_lesser(launch.split_boxes, launch.boxes.count - first);
        auto seat = in_box;
        if (!active) seat.runs = 0;
        FOR_UNROLLED (int role = 0; role < ULPIAN_ROLES; role++)
            if ((Pass::STREAMS & LARGE) >> role & 1)
                seat.offset[launch.slot_of(role)] += launch.groups.offset(role, group);
        auto place = [&](int step) { return launch.boxes.place(seat, (typename S::Index)first + step); };

        typename Pass::State state = Pass::begin(launch, group);
        typename Pass::Sums sums = {};
        if (launch.stage == APPLY_SPLITS) {
            sums = launch.total[group];
        } else if (launch.sums) {
            FOR_ROLLED (int step = 0; step < steps; step++) {
                auto add = [&](const auto &at) {
                    constexpr Reuse REUSE = Pass::APPLIES ? AGAIN : ONCE;
                    Pass::template add<S>(launch, state, sums, Pass::template fetch<S, REUSE>(launch, at), at,
                                          step);
                };
                const auto at = place(step);
                if (S::RUNS > QUAD && at.runs == S::FULL)
                    add(at.with(S::FULL));
                else if (at.runs)
                    add(at);
            }
            Pass::combine(launch.model, team, sums);
        }
        if (launch.stage == SUM_SPLITS) {
            if (active && team.lane == 0) launch.partial[group * launch.splits + split] = sums;
            continue;
        }
        Pass::conclude(launch, state, sums,
                       Emitter<Pass>{launch, tallies, group, active && split == 0 ? team.lane : THREADS});
        if constexpr (Pass::APPLIES) {
            /* Backward, so that what was read last is read again first. */
            FOR_ROLLED (int step = launch.applies ? steps - 1 : -1; step >= 0; step--)
                ul_apply_packet<Pass, S>(launch, state, place(step), sink);
        }
    }
    if (launch.stage == SUM_SPLITS) return;
    sink.close();
    FOR_ROLLED (int i = 0; i < Pass::OUTPUTS; i++)
        if (launch.port(Pass::FIRST_OUTPUT + i).check)
            ul_merge_block<ul_tally, ul_tally_merge>(&tallies[i],
                                                     ul_own_tally(launch.tallies, Pass::FIRST_OUTPUT + i));
}

/* With 2^lane_bits threads for each group. */
template <class Pass>
__global__ UL_BOUNDS(THREADS, 1) void ul_merge_kernel(UL_ARGUMENT Launch<Pass> launch, int lane_bits) {
    const int lanes = 1 << lane_bits;
    const Team team = {THREADS >> lane_bits, lanes, (int)threadIdx.x >> lane_bits,
                       (int)threadIdx.x & (lanes - 1)};
    const int64_t group = (int64_t)blockIdx.x * team.teams + team.index;
    const bool active = group < launch.groups.count;
    typename Pass::Sums sums = {};
    for (int64_t split = team.lane; active && split < launch.splits; split += lanes)
        sums = Pass::merge(launch.model, sums, launch.partial[group * launch.splits + split]);
    Pass::combine(launch.model, team, sums);
    if (active && team.lane == 0) launch.total[group] = sums;
}

#endif
