/* The groups or the members as a kernel walks them: box after box, with a seat for each thread. */
#ifndef ULPIAN_REF_GPU_BOXES_H
#define ULPIAN_REF_GPU_BOXES_H

#include "ref_gpu/box_plan.h"
#include "ref_gpu/space.h"

/* Where a packet starts in each of SLOTS tensors, and a bit for each of its runs that exists. */
template <int SLOTS>
struct Place {
    int64_t offset[SLOTS];
    uint32_t runs;

    UL_DEVICE Place with(uint32_t other_runs) const {
        Place other = *this;
        other.runs = other_runs;
        return other;
    }
};

/* A thread's place in the first box. */
template <int SLOTS>
struct BoxSeat : Place<SLOTS> {
    uint64_t edges; /* for each cut axis, MOST_RUNS bits: the runs that exist in the last box along it */
    int index;      /* among the threads that differ only along these axes */
};

template <int SLOTS, int AXES>
struct Boxes {
    int rank;
    int threads, runs;
    int64_t count;
    struct {
        int64_t boxes;
        int64_t leap[SLOTS];
    } axis[AXES];
    struct {
        Divisor below, threads, boxes;
        int last; /* the length of the last box */
        uint8_t run_at[MOST_RUNS];
        int64_t stride[SLOTS];
    } cut[CUT_AXES];
    int32_t run_offset[SLOTS][MOST_RUNS];

    /* `stride(i, slot)` is along the space's axis i. */
    template <class Stride>
    void set_with(const CutSpace &from, Stride stride) {
        *this = Boxes{from.space->rank, 1, 1, from.space->count > 0};
        for (int i = 0; i < rank; i++) {
            const Cut own = i < CUT_AXES ? from.cut[i] : Cut{1, 1, 1};
            const int length = own.threads * own.runs;
            axis[i].boxes = ul_ceil_div(from.extent(i), length);
            count *= axis[i].boxes;
            for (int slot = 0; slot < SLOTS; slot++)
                axis[i].leap[slot] = stride(i, slot) * length;
            if (i >= CUT_AXES) continue;
            cut[i] = {Divisor(own.below), Divisor(own.threads), Divisor(ul_lesser(axis[i].boxes, NEAR)),
                      (int)((from.extent(i) - 1) % length) + 1};
            for (int slot = 0; slot < SLOTS; slot++)
                cut[i].stride[slot] = stride(i, slot);
            for (int run = 0; run < MOST_RUNS; run++) {
                cut[i].run_at[run] = (uint8_t)(run / runs % own.runs);
                for (int slot = 0; slot < SLOTS; slot++)
                    run_offset[slot][run] +=
                        (int32_t)(cut[i].stride[slot] * own.threads * cut[i].run_at[run]);
            }
            threads *= own.threads;
            runs *= own.runs;
        }
    }

    void set(const CutSpace &from, const BoxNeeds &needs) {
        set_with(from, [&](int i, int slot) {
            return needs.stream[slot].visits ? from.stride(i, needs.stream[slot].role) : 0;
        });
    }

    UL_DEVICE BoxSeat<SLOTS> seat() const {
        BoxSeat<SLOTS> seat = {{{}, (1U << runs) - 1}, 0, 0};
        FOR_ROLLED (int i = (int)ul_lesser(rank, CUT_AXES) - 1; i >= 0; i--) {
            uint32_t rest = cut[i].below.quotient(threadIdx.x);
            const int at = (int)cut[i].threads.divide(rest);
            const int apart = (int)cut[i].threads.value;
            seat.index = seat.index * apart + at;
            UNROLLED (slot, SLOTS)
                seat.offset[slot] += at * cut[i].stride[slot];
            uint32_t edge = 0;
            FOR_ROLLED (int run = 0; run < runs; run++)
                edge |= (uint32_t)(at + apart * cut[i].run_at[run] < cut[i].last) << run;
            seat.edges = seat.edges << MOST_RUNS | edge;
        }
        return seat;
    }

    /* A 32-bit `box` must be below NEAR. */
    template <class Index>
    UL_DEVICE Place<SLOTS> place(const BoxSeat<SLOTS> &seat, Index box) const {
        Place<SLOTS> at = seat;
        auto move = [&](int i) {
            Index along = box;
            if (i < rank - 1) {
                const bool near = i < CUT_AXES && (sizeof box == 4 || box < NEAR);
                box = near ? cut[i].boxes.quotient((uint32_t)box) : box / (Index)axis[i].boxes;
                along -= box * (Index)axis[i].boxes;
            }
            UNROLLED (slot, SLOTS)
                at.offset[slot] += along * axis[i].leap[slot];
            if (i < CUT_AXES && along + 1 == (Index)axis[i].boxes)
                at.runs &= (uint32_t)(seat.edges >> i * MOST_RUNS);
        };
        move(0);
        if (rank > 1) move(1);
        FOR_ROLLED (int i = 2; i < rank; i++)
            move(i);
        return at;
    }
};

#endif
