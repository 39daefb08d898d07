/*
 * What a pass is given to work with. A pass is a class with: Sums, State and Inputs; the roles that it may
 * touch (FIRST_ROLE, ROLES), those that it reads by packets (STREAMS) and its outputs (FIRST_OUTPUT, OUTPUTS,
 * the large one last); and the steps that the kernel in reduce.h calls.
 */
#ifndef ULPIAN_REF_GPU_PASS_H
#define ULPIAN_REF_GPU_PASS_H

#include "ref_gpu/boxes.h"
#include "ref_gpu/shape.h"
#include "ref_gpu/sink.h"

/* The `lanes` threads that share a group, in a block of `teams` such. A thread with no lane has THREADS. */
struct Team {
    enum { SPAN = 16 }; /* a thread adds up this many values at most */
    int teams, lanes;
    int index, lane;

    /* The whole block calls this together. Every member gets the same bits. */
    template <int N>
    UL_DEVICE void add(double (&values)[N]) const {
        if (lanes == 1) return;
        double (*shared)[THREADS] = exchange();
        auto publish = [&] {
            UNROLLED (i, N)
                shared[i][lane * teams + index] = values[i];
        };
        auto gather = [&](int first, int end, int step) {
            UNROLLED (i, N)
                values[i] = 0;
            _Pragma("unroll 8") for (int other = first; other < end; other += step) UNROLLED (i, N)
                values[i] += shared[i][other * teams + index];
        };
        if (lane < lanes) publish();
        __syncthreads();
        if (lanes > SPAN) {
            if (lane < SPAN) gather(lane, lanes, SPAN), publish();
            __syncthreads();
        }
        gather(0, (int)ul_lesser(lanes, SPAN), 1);
        __syncthreads();
    }

    static UL_DEVICE double (*exchange()) [THREADS] {
        __shared__ double shared[4][THREADS];
        return shared;
    }
};

template <class Pass>
struct Launch {
    static constexpr int LAST_OUTPUT = Pass::FIRST_OUTPUT + Pass::OUTPUTS - 1;
    static constexpr int SLOTS = __builtin_popcount(Pass::STREAMS);
    using At = Place<SLOTS>;

    ul_model model;
    ul_port ports[Pass::ROLES];
    ul_grid grid;
    Space<Pass::FIRST_ROLE, Pass::ROLES, Pass::GROUP_AXES> groups;
    Boxes<1, Pass::GROUP_AXES> panels; /* its offsets are the groups' numbers */
    Boxes<SLOTS, Pass::MEMBER_AXES> boxes;
    bool sums, applies;
    Stage stage;
    int64_t splits, split_boxes;
    typename Pass::Sums *partial, *total; /* by group and split; by group */
    ul_tally *tallies;
    void *notes; /* if the large output is left to another kernel: what that needs of each group */

    /* Of a stream. A variance takes rstd's. */
    static constexpr __host__ __device__ int slot_of(int role) {
        int slot = 0;
        FOR_UNROLLED (int before = 0; before < ULPIAN_ROLES; before++)
            slot += before < role && Pass::STREAMS >> before & 1;
        return slot;
    }

    UL_DEVICE const ul_port &port(int role) const {
        return ports[role - Pass::FIRST_ROLE];
    }

    UL_DEVICE double of_group(int role, int64_t group, double absent) const {
        return ul_present(&port(role)) ? ul_gpu_load(port(role), groups.offset(role, group), absent) : absent;
    }

    /* Of element i of a packet, from the packet's start. */
    template <class S>
    UL_DEVICE int32_t within(int role, int i) const {
        return boxes.run_offset[slot_of(role)][i / S::WIDTH] + i % S::WIDTH;
    }

    template <class S>
    UL_DEVICE int64_t offset(int role, const At &at, int i) const {
        return at.offset[slot_of(role)] + within<S>(role, i);
    }

    template <class S, Reuse REUSE>
    UL_DEVICE LargePacket<S> load(int role, const At &at, bool ones = false) const {
        LargePacket<S> packet;
        /* A load of single elements leaves part of its cache lines to other loads. */
        packet.template load<S::WIDTH == 1 ? AGAIN : REUSE>(
            port(role), at.offset[slot_of(role)], [&](int run) { return within<S>(role, run * S::WIDTH); },
            at.runs, ones);
        return packet;
    }

    /* Whether any packet has an element `first`. In small groups, none may. */
    template <class S>
    UL_DEVICE bool reaches(int first) const {
        return first < boxes.runs * S::WIDTH;
    }

    /* For a sum. Vectors are not worth the branch, which keeps later loads from starting early. */
    template <class S>
    UL_DEVICE bool ends_before(const At &at, int first) const {
        return S::WIDTH == 1 && at.runs != S::FULL && !reaches<S>(first);
    }

    /* Elements `first` to `first + 3` of a packet of an optional tensor, which lies as the stream `role`
     * does. */
    template <class S>
    UL_DEVICE SmallQuad<S> load_quad(const ul_port &from, int role, const At &at, int first,
                                     bool ones = false) const {
        SmallQuad<S> quad;
        quad.template load<AGAIN>(
            from, at.offset[slot_of(role)], [&](int run) { return within<S>(role, first + run * S::WIDTH); },
            ul_present(&from) ? at.runs >> first / S::WIDTH : 0, ones);
        return quad;
    }

    template <class S>
    UL_DEVICE SmallQuad<S> load_quad(int role, const At &at, int first, bool ones = false) const {
        return load_quad<S>(port(role), role, at, first, ones);
    }
};

/* Shares a group's small outputs among its team. */
template <class Pass>
struct Emitter {
    const Launch<Pass> &launch;
    ul_tally *tallies;
    int64_t group;
    int lane; /* past every output where this team emits none */

    template <class Estimate>
    UL_DEVICE void emit(int outputs, Estimate estimate) const {
        FOR_ROLLED (int i = lane; i < outputs; i += launch.boxes.threads) {
            const int role = Pass::FIRST_OUTPUT + i;
            if (!ul_present(&launch.port(role))) continue;
            const ul_estimate e = estimate(role);
            ul_sink_one(&launch.port(role), &tallies[i], launch.groups.offset(role, group), e.value, e.bound);
        }
    }
};

#endif
