/* Slots in shared memory that some warps of a block fill in turn, and the others take in the same order. */
#ifndef ULPIAN_REF_GPU_MULTIPLY_RING_H
#define ULPIAN_REF_GPU_MULTIPLY_RING_H

#include "ref_gpu/gate.h"
#include "ref_gpu/matrix_unit.h"

#ifdef UL_HAS_MATRIX_UNIT
template <class Slot>
struct Ring {
    static constexpr uint32_t SLOTS = 4;
    Slot slots[SLOTS];
    Gate filled[SLOTS], emptied[SLOTS];

    /* By all threads. Every lane arrives at the gates, as race checkers do not follow one lane that speaks
     * for a warp. */
    UL_DEVICE void prepare(int filling_warps, int taking_warps) {
        if (threadIdx.x < SLOTS)
            filled[threadIdx.x].prepare(32 * filling_warps), emptied[threadIdx.x].prepare(32 * taking_warps);
        __syncthreads();
    }
};

/* A warp's way round a ring. */
template <class Slot>
struct Turn {
    static constexpr uint32_t SLOTS = Ring<Slot>::SLOTS;
    Ring<Slot> &ring;
    uint32_t count;

    UL_DEVICE Slot &slot() const {
        return ring.slots[count % SLOTS];
    }

    UL_DEVICE Slot &await_empty() const {
        ring.emptied[count % SLOTS].await(count / SLOTS - 1);
        return slot();
    }

    /* Starts a copy into the empty slot, which is not full before it ends. */
    UL_DEVICE void copy(void *to, const void *from, int bytes) const {
        if (threadIdx.x % 32 == 0) ring.filled[count % SLOTS].copy(to, from, bytes);
    }

    /* A warp that had nothing to put in must not get a round ahead either. */
    UL_DEVICE void filled() {
        await_empty();
        ring.filled[count++ % SLOTS].arrive();
    }

    /* Waits for the next slot to be full. */
    UL_DEVICE const Slot &take() {
        ring.filled[count % SLOTS].await(count / SLOTS);
        return ring.slots[count++ % SLOTS];
    }

    /* With `age` 1, the slot that was taken last. */
    UL_DEVICE void give_back(uint32_t age) const {
        ring.emptied[(count - age) % SLOTS].arrive();
    }
};
#endif

#endif
