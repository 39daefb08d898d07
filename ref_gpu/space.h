/* Index spaces, cut down to fit among a kernel's arguments. */
#ifndef ULPIAN_REF_GPU_SPACE_H
#define ULPIAN_REF_GPU_SPACE_H

#include "ref_gpu/gpu.h"

/* A 64-bit division costs several times as much as a 32-bit one. */
UL_DEVICE int64_t ul_divide(int64_t a, int64_t b) {
    return (a | b) >> 32 ? a / b : (int64_t)((uint32_t)a / (uint32_t)b);
}

/* Divides numbers below 2^31 by multiplying. */
struct Divisor {
    uint32_t value, reciprocal;
    int shift;

    Divisor() = default;

    explicit Divisor(int64_t by) : value((uint32_t)by), shift(31) {
        while (INT64_C(1) << (shift - 31) < by)
            shift++;
        reciprocal = (uint32_t)ul_ceil_div(INT64_C(1) << shift, by);
    }

    UL_DEVICE uint32_t quotient(uint32_t number) const {
        return (uint32_t)((uint64_t)number * reciprocal >> shift);
    }

    /* Leaves the quotient in `number`, and returns the remainder. */
    UL_DEVICE uint32_t divide(uint32_t &number) const {
        const uint32_t whole = number;
        number = quotient(whole);
        return whole - number * value;
    }
};

/* Below this, a number has the same quotient by anything larger. */
constexpr int64_t NEAR = 1 << 30;

/* A place among a few axes, innermost first. */
constexpr int FEW_AXES = 3;

struct Index {
    int32_t along[FEW_AXES];
};

/* The axes of a space after its innermost `skipped`, for flat indices below 2^31. */
struct FewAxes {
    Divisor extent[FEW_AXES - 1];

    void set(const ulpian_space *space, int skipped) {
        for (int i = 0; i < FEW_AXES - 1; i++) {
            const int axis = space->rank - 1 - skipped - i;
            extent[i] = Divisor(axis < 0 ? 1 : ul_lesser(space->axis[axis].extent, INT32_MAX));
        }
    }

    UL_DEVICE Index split(uint32_t flat) const {
        Index index;
        UNROLLED (i, FEW_AXES - 1)
            index.along[i] = (int32_t)extent[i].divide(flat);
        index.along[FEW_AXES - 1] = (int32_t)flat;
        return index;
    }
};

/* The strides of ROLES roles from FIRST on, over at most AXES axes, innermost first. */
template <int FIRST, int ROLES, int AXES>
struct Space {
    int rank;
    int64_t count;
    int64_t extent[AXES];
    Divisor near[AXES]; /* the extents, for indices below NEAR */
    int64_t strides[AXES][ROLES];

    void set(const ulpian_space *from) {
        *this = Space{};
        rank = from->rank;
        count = from->count;
        for (int i = 0; i < rank; i++) {
            extent[i] = from->axis[rank - 1 - i].extent;
            near[i] = Divisor(ul_lesser(extent[i], NEAR));
            for (int r = 0; r < ROLES; r++)
                strides[i][r] = from->axis[rank - 1 - i].stride[FIRST + r];
        }
    }

    UL_DEVICE int64_t stride(int axis, int role) const {
        return strides[axis][role - FIRST];
    }

    UL_DEVICE int64_t offset(int role, int64_t index) const {
        if (rank == 1) return index * stride(0, role);
        return index < NEAR ? unravel(role, (uint32_t)index) : unravel_far(role, index);
    }

    template <class Number>
    UL_DEVICE int64_t unravel(int role, Number index) const {
        int64_t offset = 0;
        FOR_ROLLED (int axis = 0; axis < rank - 1; axis++) {
            const Number outer =
                sizeof index == 4 ? near[axis].quotient((uint32_t)index) : index / extent[axis];
            offset += (index - outer * (Number)extent[axis]) * stride(axis, role);
            index = outer;
        }
        return offset + index * stride(rank - 1, role);
    }

    UL_COLD int64_t unravel_far(int role, int64_t index) const {
        return unravel(role, index);
    }
};

#endif
