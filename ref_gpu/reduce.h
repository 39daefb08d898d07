/*
 * One kernel for every pass that sums over groups. A team of 1 to 256 threads takes a group: it sums the
 * members packet by packet, concludes, and goes over them again, from cache, for the large output. The
 * threads of a team are neighbours when the members are innermost in memory, and those of different teams are
 * when the groups are. Few huge groups are split: the kernel then runs twice, with a small merge between.
 */
#ifndef ULPIAN_REF_GPU_REDUCE_H
#define ULPIAN_REF_GPU_REDUCE_H

#include "ref_gpu/pass.h"

/* Calls `put(first, expected, got)` for each quad of a packet. */
template <class Pass, class S, class Put>
UL_DEVICE void ul_each_quad(const Launch<Pass> &launch, const typename Pass::State &state, Place at,
                            bool full, Put put) {
    const auto inputs = Pass::template fetch<S, ONCE>(launch, state, at);
    const bool check = full || launch.port(launch.LAST_OUTPUT).check;
    const LargePacket<S> got =
        launch.template load<S, ONCE>(launch.LAST_OUTPUT, state.out, at.with(check ? at.runs : 0));
    FOR_UNROLLED (int first = 0; first < S::SIZE; first += QUAD) {
        if (!full && !launch.template reaches<S>(first)) break;
        ul_estimate expected[QUAD];
        Pass::template apply<S>(launch, state, inputs, at, first, expected);
        put(first, expected, [&](int i) { return got[first + i]; });
    }
}

/* A check of full packets needs no masks, and leaves only the quads that are not clear to the general code.
 */
template <class Pass, class S>
UL_DEVICE void ul_apply_packet(const Launch<Pass> &launch, const typename Pass::State &state, Place at,
                               Sink &sink) {
    const ulpian_dtype dtype = S::GENERAL ? sink.port.dtype : S::LARGE;
    unsigned done = 0;
    if (!S::GENERAL && sink.port.check && !UL_ANY(at.runs < S::RUNS)) {
        ul_each_quad<Pass, S>(launch, state, at.with(S::RUNS), true,
                              [&](int first, auto &expected, auto got) {
                                  done |= sink.take(expected, got, ul_size(dtype) == 2) ? 15U << first : 0;
                              });
        if (!UL_ANY(done != (1U << S::SIZE) - 1)) return;
        UL_KEEP_BRANCH();
    }
    const Address address = launch.template address<S>(launch.LAST_OUTPUT, state.out, at);
    ul_each_quad<Pass, S>(launch, state, at, false, [&](int first, auto &expected, auto got) {
        sink.put<S::WIDTH == QUAD>(
            dtype, expected, done >> first & 1 ? 0 : at.runs * S::WIDTH - first,
            [&](int i) { return S::offset(address, first + i); }, got);
    });
}

template <class Pass, class S>
__global__ UL_BOUNDS(THREADS, 2) void ul_reduce_kernel(UL_ARGUMENT Launch<Pass> launch) {
    const int lanes = 1 << launch.team_bits;
    const int teams = THREADS >> launch.team_bits;
    const int thread = (int)threadIdx.x;
    const int lane = launch.across ? thread / teams : thread & (lanes - 1);
    const int slot = launch.across ? thread & (teams - 1) : thread >> launch.team_bits;
    const Team team = {(unsigned)(launch.across ? THREADS - teams : lanes - 1)};
    ul_tally tallies[Pass::OUTPUTS] = {};
    Sink sink = {launch.port(launch.LAST_OUTPUT), launch.grid, &tallies[Pass::OUTPUTS - 1]};

    for (int64_t unit = blockIdx.x; unit < launch.panels * launch.splits; unit += gridDim.x) {
        const int64_t split = launch.splits > 1 ? ul_divide(unit, launch.panels) : 0;
        const int64_t wanted = (unit - split * launch.panels) * teams + slot;
        const bool active = wanted < launch.groups.count;
        const int64_t group = active ? wanted : 0;
        const int64_t first = split * launch.split_packets + lane;
        const int64_t left =
            ul_lesser(launch.split_packets, launch.packets.count - split * launch.split_packets);
        const int steps = (int)((left + lanes - 1) >> launch.team_bits);
        const int own_steps = active ? (int)((left - lane + lanes - 1) >> launch.team_bits) : 0;
        auto place = [&](int step) {
            const bool exists = step < own_steps;
            return S::GENERAL ? launch.packets.place(first + ((int64_t)step << launch.team_bits), exists)
                              : launch.packets.near_place(
                                    (uint32_t)first + ((uint32_t)step << launch.team_bits), S::WIDTH, exists);
        };

        typename Pass::State state = Pass::begin(launch, group);
        typename Pass::Sums sums = {};
        if (launch.stage == APPLY_SPLITS) {
            sums = launch.total[group];
        } else if (launch.sums) {
            FOR_ROLLED (int step = 0; step < own_steps; step++) {
                auto add = [&](Place at) {
                    constexpr Reuse REUSE = Pass::APPLIES ? AGAIN : ONCE;
                    Pass::template add<S>(launch, state, sums,
                                          Pass::template fetch<S, REUSE>(launch, state, at), at, step);
                };
                const Place at = place(step);
                /* Long rows have few packets that need masks. */
                if (S::WIDTH == 1 && !S::GENERAL && launch.packets.per_row > 64 && at.runs == S::RUNS)
                    add(at.with(S::RUNS));
                else
                    add(at);
            }
            Pass::combine(launch.model, team, sums);
        }
        if (launch.stage == SUM_SPLITS) {
            if (active && lane == 0) launch.partial[group * launch.splits + split] = sums;
            continue;
        }
        Pass::conclude(launch, state, sums,
                       Emitter<Pass>{launch, tallies, group, active && split == 0 ? lane : THREADS});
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

/* One warp for each group. */
template <class Pass>
__global__ UL_BOUNDS(THREADS, 1) void ul_merge_kernel(UL_ARGUMENT Launch<Pass> launch) {
    const int64_t group = ((int64_t)blockIdx.x * THREADS + threadIdx.x) / 32;
    const bool active = group < launch.groups.count;
    typename Pass::Sums sums = {};
    for (int64_t split = threadIdx.x % 32; active && split < launch.splits; split += 32)
        sums = Pass::merge(launch.model, sums, launch.partial[group * launch.splits + split]);
    Pass::combine(launch.model, Team{31}, sums);
    if (active && threadIdx.x % 32 == 0) launch.total[group] = sums;
}

#endif
