/* Chooses the shape, the teams and the splits for a pass, and launches it. */
#ifndef ULPIAN_REF_GPU_PLAN_H
#define ULPIAN_REF_GPU_PLAN_H

#include "ref_gpu/order.h"
#include "ref_gpu/reduce.h"

inline int ul_bits_for(int64_t count) {
    int bits = 0;
    while (bits < 8 && INT64_C(1) << bits < count)
        bits++;
    return bits;
}

template <class Pass>
void ul_plan_teams(Launch<Pass> *launch, const ul_job *job, int blocks, int packet_size) {
    const ulpian_axis *group = &job->groups.axis[job->groups.rank - 1];
    const int64_t packets = launch->packets.count;
    launch->across = ul_lies_across(job, job->lead);
    bool crossed = false;
    for (int role = 0; role < ULPIAN_ROLES; role++)
        crossed |=
            LARGE >> role & 1 && ul_present(&job->port[role]) && ul_lies_across(job, role) != launch->across;

    /* Enough work for each thread to pay for concluding, and no more, so that the group is still in cache
     * after. */
    const int input_bytes = ul_size(job->port[job->lead].dtype) * (job->pass == UL_FORWARD ? 1 : 2);
    int bits = ul_bits_for(packets * packet_size / ul_lesser(512 / input_bytes, 192));
    if (!launch->across && launch->packets.width == 1)
        bits = (int)ul_greater(bits, ul_lesser(3, ul_bits_for(packets)));
    while (bits < ul_bits_for(packets) && job->groups.count << bits < (int64_t)blocks * THREADS)
        bits++;
    if (launch->across) bits = (int)ul_lesser(bits, 8 - ul_lesser(ul_bits_for(group->extent), 6));
    if (crossed) {
        /* A block then reads 16 adjacent elements of each tensor at a time. */
        bits = (int)ul_lesser(4, ul_bits_for(packets / 2));
        launch->across = true;
    }
    launch->team_bits = bits;
    launch->panels = ul_ceil_div(job->groups.count, THREADS >> bits);
}

template <class Pass>
void ul_plan_splits(Launch<Pass> *launch, int blocks) {
    const int64_t packets = launch->packets.count;
    const int bits = launch->team_bits;

    /* Just under a whole number of rounds of the resident blocks, with at least 8 packets for each thread. */
    const int64_t splits = ul_greater(ul_lesser(4 * blocks / launch->panels, packets >> (bits + 3)), 1);
    launch->split_packets = ul_greater(ul_ceil_div(packets, splits << bits), 1) << bits;
    launch->splits = ul_greater(ul_ceil_div(packets, launch->split_packets), 1);
}

template <class Pass, class S>
hipError_t ul_launch_reduction(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    constexpr auto kernel = ul_reduce_kernel<Pass, S>;
    const int resident = ul_resident_blocks<kernel>(gpu);
    const ul_port *large = &job->port[Launch<Pass>::LAST_OUTPUT];
    Launch<Pass> launch = {};
    launch.model = job->model;
    memcpy(launch.ports, &job->port[Pass::FIRST_ROLE], sizeof launch.ports);
    launch.grid = ul_port_grid(large);
    launch.groups.set(&job->groups);
    launch.members.set(&job->members);
    launch.packets.set(&job->members, S::WIDTH, S::RUNS);
    launch.sums = job->pass != UL_FORWARD || !job->model.given;
    launch.notes = job->pass == UL_GRADIENTS ? gpu->results.memory : nullptr;
    launch.applies = !launch.notes && Pass::APPLIES && ul_present(large);
    ul_plan_teams(&launch, job, resident, S::SIZE);
    if (!S::GENERAL && S::WIDTH == 1 && launch.packets.one_row &&
        launch.packets.count >> launch.team_bits >= 32)
        launch.packets.segment(launch.team_bits, S::RUNS);
    ul_plan_splits(&launch, resident);

    auto blocks = [&] { return (int)ul_lesser(resident, launch.panels * launch.splits); };
    UL_HIP(ul_reserve_tallies(gpu, resident, &launch.tallies));
    if (launch.splits > 1 && launch.sums) {
        const int64_t groups = job->groups.count;
        UL_HIP(
            ul_reserve(&gpu->scratch, (size_t)(groups * (launch.splits + 1)) * sizeof(typename Pass::Sums)));
        launch.total = (typename Pass::Sums *)gpu->scratch.memory;
        launch.partial = launch.total + groups;
        launch.stage = SUM_SPLITS;
        hipLaunchKernelGGL(kernel, blocks(), THREADS, 0, gpu->stream, launch);
        hipLaunchKernelGGL(ul_merge_kernel<Pass>, (int)ul_ceil_div(groups, THREADS / 32), THREADS, 0,
                           gpu->stream, launch);
        launch.stage = APPLY_SPLITS;
        if (!launch.applies) launch.splits = 1;
    }
    hipLaunchKernelGGL(kernel, blocks(), THREADS, 0, gpu->stream, launch);
    return launch.notes ? hipSuccess : ul_collect_tallies(gpu, job, blocks(), tallies);
}

/* Whether every run of four members of `role` is adjacent and aligned. */
inline bool ul_takes_vectors(const ul_job *job, int role) {
    const ulpian_axis *inner = &job->members.axis[job->members.rank - 1];
    int64_t misaligned =
        inner->extent | (int64_t)((uintptr_t)job->port[role].data / ul_size(job->port[role].dtype));
    for (int i = 0; i < job->groups.rank; i++)
        misaligned |= job->groups.axis[i].stride[role];
    for (int i = 0; i < job->members.rank - 1; i++)
        misaligned |= job->members.axis[i].stride[role];
    return job->members.rank <= (LARGE >> role & 1 ? 2 : 1) && inner->stride[role] == 1 &&
           misaligned % 4 == 0;
}

/* Whether `role` meets the terms of a typed shape. */
inline bool ul_is_usual(const ul_job *job, int role, ulpian_dtype small) {
    const ulpian_space *members = &job->members;
    bool usual = job->port[role].dtype == (LARGE >> role & 1 ? job->port[ULPIAN_X].dtype : small);
    for (const ulpian_axis *axis = members->axis; axis < members->axis + members->rank; axis++)
        usual &= ul_magnitude(axis->stride[role]) <= INT32_MAX;
    return usual;
}

template <class Pass, ulpian_dtype LARGE_TYPE, ulpian_dtype SMALL_TYPE>
hipError_t ul_reduce_typed(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    const int64_t length = job->members.axis[job->members.rank - 1].extent;
    bool usual = job->members.rank <= 1 + FEW_AXES &&
                 job->members.count / length * ul_ceil_div(length, 16) < INT32_MAX / 2;
    bool vectors = length <= INT32_MAX;
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        if (!(Pass::streams() >> role & 1) || !ul_present(&job->port[role])) continue;
        usual &= ul_is_usual(job, role, SMALL_TYPE);
        vectors &= ul_takes_vectors(job, role);
    }
    if constexpr (Pass::APPLIES) {
        if (usual && vectors)
            return ul_launch_reduction<Pass, VectorShape<LARGE_TYPE, SMALL_TYPE>>(gpu, job, tallies);
    }
    if (usual) return ul_launch_reduction<Pass, ScalarShape<LARGE_TYPE, SMALL_TYPE>>(gpu, job, tallies);
    if constexpr ((Pass::streams() & ULPIAN_BIT(ULPIAN_SCALE)) && SMALL_TYPE != LARGE_TYPE)
        return ul_reduce_typed<Pass, LARGE_TYPE, LARGE_TYPE>(gpu, job, tallies);
    else
        return ul_launch_reduction<Pass, GeneralShape>(gpu, job, tallies);
}

/* Runs a norm's pass in the fastest shape that fits the job. */
template <class Pass>
hipError_t ul_reduce(Gpu *gpu, const ul_job *given, ul_tally *tallies) {
    ul_job reordered;
    const ul_job *job = ul_reorder(given, &reordered);
    switch (job->port[ULPIAN_X].dtype) {
    case ULPIAN_F32: return ul_reduce_typed<Pass, ULPIAN_F32, ULPIAN_F32>(gpu, job, tallies);
    case ULPIAN_F16: return ul_reduce_typed<Pass, ULPIAN_F16, ULPIAN_F32>(gpu, job, tallies);
    case ULPIAN_BF16: return ul_reduce_typed<Pass, ULPIAN_BF16, ULPIAN_F32>(gpu, job, tallies);
    default: return ul_launch_reduction<Pass, GeneralShape>(gpu, job, tallies);
    }
}

#endif
