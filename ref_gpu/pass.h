/*
 * What a pass is given to work with. A pass is a class with: Sums, State and Inputs; the roles that it may
 * touch (FIRST_ROLE, ROLES), those that it reads by packets (streams) and its outputs (FIRST_OUTPUT, OUTPUTS,
 * the large one last); and the steps that the kernel in reduce.h calls.
 */
#ifndef ULPIAN_REF_GPU_PASS_H
#define ULPIAN_REF_GPU_PASS_H

#include "ref_gpu/sink.h"

/* The threads whose indices differ only in the bits of `mask`. */
struct Team {
    unsigned mask;

    /* Every member gets the same bits. */
    template <int N>
    UL_DEVICE void add(double (&values)[N]) const {
        ul_add_in_warp(mask, values);
        const unsigned warps = mask & ~31U;
        if (!warps) return;
        double(*shared)[THREADS] = exchange();
        UNROLLED (i, N)
            shared[i][threadIdx.x] = values[i], values[i] = 0;
        __syncthreads();
        unsigned warp = 0;
        do {
            UNROLLED (i, N)
                values[i] += shared[i][(threadIdx.x & ~warps) | warp];
            warp = (warp - warps) & warps;
        } while (warp);
        __syncthreads();
    }

    static UL_DEVICE double (*exchange())[THREADS] {
        __shared__ double shared[4][THREADS];
        return shared;
    }
};

template <class Pass>
struct Launch {
    static constexpr int LAST_OUTPUT = Pass::FIRST_OUTPUT + Pass::OUTPUTS - 1;

    ul_model model;
    ul_port ports[Pass::ROLES];
    ul_grid grid;
    Space<Pass::FIRST_ROLE, Pass::ROLES, Pass::GROUP_AXES> groups;
    Space<Pass::FIRST_ROLE, Pass::ROLES, Pass::MEMBER_AXES> members;
    Packets packets;
    int team_bits;
    bool across, sums, applies;
    Stage stage;
    int64_t panels, splits, split_packets;
    typename Pass::Sums *partial, *total; /* by group and split; by group */
    ul_tally *tallies;
    void *notes; /* if the large output is left to another kernel: what that needs of each group */

    UL_DEVICE const ul_port &port(int role) const {
        return ports[role - Pass::FIRST_ROLE];
    }

    UL_DEVICE double of_group(int role, int64_t group, double absent) const {
        return ul_present(&port(role)) ? ul_gpu_load(port(role), groups.offset(role, group), absent) : absent;
    }

    template <class S>
    UL_DEVICE Address address(int role, int64_t base, Place at) const {
        if constexpr (S::GENERAL) {
            return ul_address(members, packets, role, base, at);
        } else {
            const int64_t stride = S::WIDTH > 1 ? 1 : (int32_t)members.stride(0, role);
            int64_t row = S::WIDTH > 1 && LARGE >> role & 1 ? at.row * (int32_t)members.stride(1, role) : 0;
            UNROLLED (i, S::WIDTH == 1 ? FEW_AXES : 0)
                row += (int64_t)at.outer.along[i] * (int32_t)members.stride(1 + i, role);
            return {base + (row + at.column * stride), (int32_t)packets.gap * stride};
        }
    }

    template <class S, Reuse REUSE>
    UL_DEVICE LargePacket<S> load(int role, int64_t base, Place at) const {
        LargePacket<S> packet;
        /* A load of single elements leaves part of its cache lines to other loads. */
        packet.template load<S::WIDTH == 1 ? AGAIN : REUSE>(port(role), address<S>(role, base, at), at.runs);
        return packet;
    }

    /* Whether any packet has an element `first`. In short rows, none may. */
    template <class S>
    UL_DEVICE bool reaches(int first) const {
        return first == 0 || first <= packets.full_parts * S::WIDTH;
    }

    /* Elements `first` to `first + 3` of a packet of an optional tensor. */
    template <class S>
    UL_DEVICE SmallQuad<S> load_quad(int role, int64_t base, Place at, int first, bool ones = false) const {
        const Address from = address<S>(role, base, at);
        SmallQuad<S> quad;
        quad.template load<AGAIN>(port(role), {S::offset(from, first), from.step},
                                  ul_present(&port(role)) ? at.runs - first / S::WIDTH : 0, ones);
        return quad;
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
        FOR_ROLLED (int i = lane; i < outputs; i += 1 << launch.team_bits) {
            const int role = Pass::FIRST_OUTPUT + i;
            if (!ul_present(&launch.port(role))) continue;
            const ul_estimate e = estimate(role);
            ul_sink_one(&launch.port(role), &tallies[i], launch.groups.offset(role, group), e.value, e.bound);
        }
    }
};

#endif
