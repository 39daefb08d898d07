/* The shapes of packet that a pass over groups is compiled for. */
#ifndef ULPIAN_REF_GPU_SHAPE_H
#define ULPIAN_REF_GPU_SHAPE_H

#include "ref_gpu/packet.h"

/*
 * RUNS runs of WIDTH adjacent elements. The large tensors have the type LARGE, and the others that are read
 * by packets have the type SMALL. The general shape takes any types, and any sizes.
 */
template <int WIDTH_, int RUNS_, ulpian_dtype LARGE_, ulpian_dtype SMALL_>
struct Shape {
    static constexpr int WIDTH = WIDTH_, RUNS = RUNS_, SIZE = WIDTH_ * RUNS_;
    static constexpr ulpian_dtype LARGE = LARGE_, SMALL = SMALL_;
    static constexpr bool GENERAL = LARGE_ == ULPIAN_NONE, TYPED = !GENERAL && LARGE_ != MIXED;
    static constexpr uint32_t FULL = (1U << RUNS) - 1;
    using Index = std::conditional_t<GENERAL, int64_t, uint32_t>; /* of a box */

    static UL_DEVICE bool has(uint32_t runs, int i) {
        return runs >> i / WIDTH & 1;
    }

    static UL_DEVICE uint32_t runs_of_quad(int first) {
        return ul_first(QUAD / WIDTH) << first / WIDTH;
    }

    /* A bit for each of the elements from `first` to `first + 3`. */
    static UL_DEVICE uint32_t quad_mask(uint32_t runs, int first) {
        return WIDTH == 1 ? runs >> first & ul_first(QUAD) : has(runs, first) ? ul_first(QUAD) : 0;
    }
};

template <ulpian_dtype LARGE, ulpian_dtype SMALL>
using VectorShape = Shape<QUAD, 4, LARGE, SMALL>;
template <ulpian_dtype LARGE, ulpian_dtype SMALL>
using ScalarShape = Shape<1, 16, LARGE, SMALL>;
using GeneralShape = Shape<1, QUAD, ULPIAN_NONE, ULPIAN_NONE>;

template <class S>
using LargePacket = Packet<S::WIDTH, S::SIZE, S::LARGE>;

/* Small tensors stay in cache, so they are read four elements at a time, just before their use. */
template <class S>
using SmallQuad = Packet<S::WIDTH, QUAD, S::SMALL>;

#endif
