/* Chooses the shape of a pass's packets, and launches it. */
#ifndef ULPIAN_REF_GPU_PLAN_H
#define ULPIAN_REF_GPU_PLAN_H

#include "ref_gpu/reduce.h"

/* The role that a stream reads. */
inline int ul_source(const ul_job *job, int role) {
    return role == ULPIAN_RSTD && ul_present(&job->port[ULPIAN_VAR]) ? ULPIAN_VAR : role;
}

template <class Pass>
void ul_lay_boxes(Launch<Pass> *launch, const ul_job *job, BoxNeeds needs, int64_t least_splits) {
    static_assert(Launch<Pass>::SLOTS <= MOST_STREAMS && sizeof *launch <= MOST_ARGUMENT_BYTES);
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        const bool summed = job->pass == UL_FORWARD ? role == ULPIAN_X : role != ULPIAN_DX;
        if (Pass::STREAMS >> role & 1)
            needs.add(job, ul_source(job, role), (needs.sums && summed) + needs.applies);
    }
    const BoxPlan plan = ul_plan_boxes(needs);
    launch->panels.set_with(plan.groups, [&](int i, int) {
        int64_t inner = 1;
        for (int axis = plan.groups.axis[i] + 1; axis < job->groups.rank; axis++)
            inner *= job->groups.axis[axis].extent;
        return inner;
    });
    launch->boxes.set(plan.members, needs);
    launch->split_boxes =
        ul_greater(ul_ceil_div(launch->boxes.count, ul_greater(plan.splits, least_splits)), 1);
    launch->splits = ul_greater(ul_ceil_div(launch->boxes.count, launch->split_boxes), 1);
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
    launch.sums = job->pass != UL_FORWARD || !job->model.given;
    launch.notes = job->pass == UL_GRADIENTS ? gpu->results.memory : nullptr;
    launch.applies = !launch.notes && Pass::APPLIES && ul_present(large);
    ul_lay_boxes(&launch, job,
                 {&job->groups, &job->members, S::WIDTH, S::RUNS, launch.sums, launch.applies, resident},
                 gpu->route.forced == UL_PATH_BOXES ? 2 : 1);
    if (!launch.notes) gpu->route.taken |= UL_PATH_BOXES;
    if constexpr (!S::GENERAL)
        if (launch.boxes.count >= NEAR) return ul_launch_reduction<Pass, GeneralShape>(gpu, job, tallies);

    auto blocks = [&] { return (int)ul_lesser(resident, launch.panels.count * launch.splits); };
    UL_HIP(ul_reserve_tallies(gpu, resident, &launch.tallies));
    if (launch.splits > 1 && launch.sums) {
        const int64_t groups = job->groups.count;
        UL_HIP(
            ul_reserve(&gpu->scratch, (size_t)(groups * (launch.splits + 1)) * sizeof(typename Pass::Sums)));
        launch.total = (typename Pass::Sums *)gpu->scratch.memory;
        launch.partial = launch.total + groups;
        launch.stage = SUM_SPLITS;
        hipLaunchKernelGGL(kernel, blocks(), THREADS, 0, gpu->stream, launch);
        int lane_bits = 0;
        while (4 << lane_bits < launch.splits && 1 << lane_bits < THREADS)
            lane_bits++;
        hipLaunchKernelGGL(ul_merge_kernel<Pass>, (int)ul_ceil_div(groups, THREADS >> lane_bits), THREADS, 0,
                           gpu->stream, launch, lane_bits);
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
    return inner->stride[role] == 1 && misaligned % QUAD == 0;
}

/* What the streams have in common. */
struct Streams {
    ulpian_dtype large = ULPIAN_NONE, small = ULPIAN_NONE; /* or MIXED */
    bool wide = false;                                     /* one is f64 */
    bool vectors = true;

    Streams(const ul_job *job, uint32_t roles) {
        for (int stream = 0; stream < ULPIAN_ROLES; stream++) {
            const int role = ul_source(job, stream);
            if (!(roles >> stream & 1) || !ul_present(&job->port[role])) continue;
            const ulpian_dtype dtype = job->port[role].dtype;
            ulpian_dtype &common = LARGE >> role & 1 ? large : small;
            common = common == ULPIAN_NONE || common == dtype ? dtype : MIXED;
            wide |= dtype == ULPIAN_F64;
            vectors &= ul_takes_vectors(job, role);
        }
    }
};

template <class Pass, ulpian_dtype LARGE_TYPE, ulpian_dtype SMALL_TYPE>
hipError_t ul_reduce_typed(Gpu *gpu, const ul_job *job, const Streams &streams, ul_tally *tallies) {
    if constexpr (SMALL_TYPE != MIXED && (Pass::STREAMS & ~LARGE)) {
        constexpr bool ALIKE = (Pass::STREAMS & ULPIAN_BIT(ULPIAN_SCALE)) && SMALL_TYPE != LARGE_TYPE;
        constexpr ulpian_dtype NEXT = ALIKE ? LARGE_TYPE : MIXED;
        if (streams.small != SMALL_TYPE && streams.small != ULPIAN_NONE)
            return ul_reduce_typed<Pass, NEXT, NEXT>(gpu, job, streams, tallies);
    }
    if constexpr (Pass::APPLIES)
        if (streams.vectors)
            return ul_launch_reduction<Pass, VectorShape<LARGE_TYPE, SMALL_TYPE>>(gpu, job, tallies);
    return ul_launch_reduction<Pass, ScalarShape<LARGE_TYPE, SMALL_TYPE>>(gpu, job, tallies);
}

/* Runs a pass in the fastest shape that fits the job. */
template <class Pass>
hipError_t ul_reduce(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    const Streams streams(job, Pass::STREAMS);
    if (streams.wide || job->members.count <= GeneralShape::SIZE)
        return ul_launch_reduction<Pass, GeneralShape>(gpu, job, tallies);
    switch (streams.large) {
    case ULPIAN_F32: return ul_reduce_typed<Pass, ULPIAN_F32, ULPIAN_F32>(gpu, job, streams, tallies);
    case ULPIAN_F16: return ul_reduce_typed<Pass, ULPIAN_F16, ULPIAN_F32>(gpu, job, streams, tallies);
    case ULPIAN_BF16: return ul_reduce_typed<Pass, ULPIAN_BF16, ULPIAN_F32>(gpu, job, streams, tallies);
    default: return ul_reduce_typed<Pass, MIXED, MIXED>(gpu, job, streams, tallies);
    }
}

#endif
