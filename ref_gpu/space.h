/* Index spaces, cut down to fit among a kernel's arguments, and the packets in which threads walk them. */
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

/* A place among a few axes, innermost first. */
enum { FEW_AXES = 3 };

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
    int64_t strides[AXES][ROLES];

    void set(const ulpian_space *from) {
        *this = Space{};
        rank = from->rank;
        count = from->count;
        for (int i = 0; i < rank; i++) {
            extent[i] = from->axis[rank - 1 - i].extent;
            for (int r = 0; r < ROLES; r++)
                strides[i][r] = from->axis[rank - 1 - i].stride[FIRST + r];
        }
    }

    UL_DEVICE int64_t stride(int axis, int role) const {
        return strides[axis][role - FIRST];
    }

    /* Of `index` over the axes from `axis` outward. */
    UL_DEVICE int64_t offset(int role, int64_t index, int axis = 0) const {
        return rank <= axis + 1 ? index * stride(axis, role) : unravel(role, index, axis);
    }

    UL_COLD int64_t unravel(int role, int64_t index, int axis) const {
        int64_t offset = 0;
        for (; axis < rank - 1; axis++) {
            const int64_t outer = ul_divide(index, extent[axis]);
            offset += (index - outer * extent[axis]) * stride(axis, role);
            index = outer;
        }
        return offset + index * stride(axis, role);
    }
};

/* Where a packet starts, and how many of its runs exist. */
struct Place {
    int64_t row, column;
    int runs;
    Index outer = {}; /* from near_place: `row` again, axis by axis */

    UL_DEVICE Place with(int other_runs) const {
        return {row, column, other_runs, outer};
    }
};

/*
 * A row, which is one pass along the innermost axis, is cut into as many equal parts as a packet has runs. A
 * packet takes one run of adjacent elements from each part, so neighbouring threads read neighbouring memory.
 */
struct Packets {
    int64_t count, per_row;
    int64_t gap;       /* the elements in a part */
    int64_t remainder; /* those in the part that is not full */
    int full_parts;
    int width;
    bool one_row;
    Divisor near_row; /* per_row, for counts below 2^31 */
    FewAxes outer;
    int segment_bits; /* see `segment`; or -1 */

    void set(const ulpian_space *space, int run_width, int runs) {
        const int64_t length = space->axis[space->rank - 1].extent;
        width = run_width;
        segment_bits = -1;
        per_row = ul_ceil_div(length, (int64_t)width * runs);
        count = space->count / length * per_row;
        gap = per_row * width;
        full_parts = (int)(length / gap);
        remainder = length % gap;
        one_row = space->rank == 1;
        near_row = Divisor(ul_lesser(per_row, INT32_MAX));
        outer.set(space, 1);
    }

    /* Cuts one long row of single elements into segments of 2^bits packets first, so that those lie together.
     */
    void segment(int bits, int runs) {
        remainder += full_parts * gap; /* now the row's length */
        segment_bits = bits;
        gap = INT64_C(1) << bits;
        count = ul_ceil_div(remainder, gap * runs) * gap;
        full_parts = runs;
    }

    UL_DEVICE Place near_place(uint32_t packet, int run_width, bool exists) const {
        if (run_width == 1 && segment_bits >= 0) {
            const uint32_t lane = packet & ((uint32_t)gap - 1);
            const int64_t column = (int64_t)(packet - lane) * full_parts + lane;
            return {0, column,
                    exists ? (int)ul_lesser((remainder - column + gap - 1) >> segment_bits, full_parts) : 0};
        }
        const int32_t column = (int32_t)(near_row.divide(packet) * run_width);
        const int runs = exists ? full_parts + (column < (int32_t)remainder) : 0;
        return {(int32_t)packet, column, runs, outer.split(packet)};
    }

    UL_DEVICE Place place(int64_t packet, bool exists) const {
        const int64_t row = one_row || !exists ? 0 : ul_divide(packet, per_row);
        const int64_t column = (packet - row * per_row) * width;
        return {row, column, exists ? full_parts + (column < remainder) : 0};
    }
};

/* The offset of a packet's first run in one tensor, and the step to each next one. */
struct Address {
    int64_t first, step;
};

template <class AnySpace>
UL_DEVICE Address ul_address(const AnySpace &space, const Packets &packets, int role, int64_t base,
                             Place at) {
    const int64_t row = packets.one_row ? 0 : space.offset(role, at.row, 1);
    return {base + row + at.column * space.stride(0, role), packets.gap * space.stride(0, role)};
}

#endif
