/* The walk of a sweep. A thread takes a line of elements along one axis, so it steps by additions alone, and
 * neighbouring threads take neighbouring memory whatever the layout. */
#ifndef ULPIAN_REF_GPU_LINES_H
#define ULPIAN_REF_GPU_LINES_H

#include "ref_gpu/space.h"

#include <assert.h>
#include <type_traits>

/* The elements in a sector of memory, at most. A store to part of a sector can cost a read of the rest. */
constexpr int SECTOR = 16;

/* The axis `along` is cut into parts of equal extent, and a line takes the same element of each part. */
struct Lines {
    static constexpr int WARP = 32;

    Space<0, 2, ULPIAN_MAX_RANK> starts; /* the first part */
    int along;
    int full_parts;
    int64_t remainder; /* the extent of the part that is not full */
    int64_t step[2];
    uint64_t reciprocal[ULPIAN_MAX_RANK]; /* of each extent: a quotient comes out right or one too small */
    bool turned;                          /* each row of starts is rotated, so that warps begin on sectors */
    int phase;                            /* the first slot's offset 0, within its sector */

    /* Takes the outermost axis that gives lines of nearly `length`, or else the longest. */
    void choose_axis(int length, int64_t *part) {
        int64_t inner = 1;
        full_parts = 0;
        for (int axis = 0; axis < starts.rank; inner *= starts.extent[axis++]) {
            const int64_t extent = starts.extent[axis];
            const int64_t grain =
                ul_greater(ul_ceil_div(WARP, inner), extent / length / SECTOR >= 4 ? SECTOR : 1);
            const int64_t own = ul_lesser(ul_ceil_div(extent, length * grain) * grain, extent);
            if (extent / own < ul_lesser(full_parts, length * 3 / 4)) continue;
            along = axis, *part = own, full_parts = (int)(extent / own);
        }
    }

    void set(const ul_sweep *sweep, int length) {
        starts.set(&sweep->space);
        assert(starts.rank > 0);
        int64_t part = 1;
        choose_axis(length, &part);
        remainder = starts.extent[along] % part;
        starts.count = starts.count / starts.extent[along] * part;
        starts.extent[along] = part;
        for (int slot = 0; slot < 2; slot++)
            step[slot] = part * starts.strides[along][slot];
        for (int axis = 0; axis < starts.rank; axis++)
            reciprocal[axis] = UINT64_MAX / (uint64_t)starts.extent[axis];
        turned = starts.strides[0][0] == 1 && starts.extent[0] >= WARP;
        phase = (int)((uintptr_t)sweep->port[0].data / ul_size(sweep->port[0].dtype) % SECTOR);
    }

    /* Returns the index along `axis`, and leaves in `rest` that over the axes outside it. */
    UL_DEVICE int64_t peel(int axis, int64_t &rest) const {
        const int64_t outer = (int64_t)((unsigned __int128)(uint64_t)rest * reciprocal[axis] >> 64);
        const int64_t index = rest - outer * starts.extent[axis];
        const bool over = index >= starts.extent[axis];
        rest = outer + over;
        return over ? index - starts.extent[axis] : index;
    }

    /* Gives the line's first offset in both slots, and returns its length. */
    UL_DEVICE int locate(int64_t line, int64_t (&first)[2]) const {
        int length = full_parts;
        first[0] = first[1] = 0;
        const auto move = [&](int axis, int64_t index) {
            UNROLLED (slot, 2)
                first[slot] += index * starts.stride(axis, slot);
            length += axis == along && index < remainder;
        };
        int64_t rest = line, column = peel(0, rest);
        FOR_ROLLED (int axis = 1; axis < starts.rank; axis++)
            move(axis, peel(axis, rest));
        if (turned) column += (line - column - first[0] - phase) & (SECTOR - 1);
        move(0, column < starts.extent[0] ? column : column - starts.extent[0]);
        return length;
    }
};

/* An offset, a counter or an address that goes up by a fixed step. */
template <class Value, class Step = Value>
struct Stepper {
    Value value;
    Step step;

    UL_DEVICE Value next() {
        const Value current = value;
        value += step;
        return current;
    }
};

using Offsets = Stepper<int64_t>;
using Counters = Stepper<uint64_t>;
using Addresses = Stepper<char *, int64_t>;

UL_DEVICE Addresses addresses_of(const ul_port &port, int size, Offsets offsets) {
    return {(char *)port.data + offsets.value * size, offsets.step * size};
}

/* Calls `visit(first slot's offsets, second's, length)` for each of the thread's lines. */
template <class Visit>
UL_DEVICE void each_line(const Lines &lines, Visit visit) {
    const int64_t threads = (int64_t)gridDim.x * THREADS;
    for (int64_t line = (int64_t)blockIdx.x * THREADS + threadIdx.x; line < lines.starts.count;
         line += threads) {
        int64_t first[2];
        const int length = lines.locate(line, first);
        visit(Offsets{first[0], lines.step[0]}, Offsets{first[1], lines.step[1]}, length);
    }
}

/* Calls `take(count)`, with counts that are compile-time constants and add up to `length`. */
template <int SIZE, class Take>
UL_DEVICE void in_batches(int length, Take take) {
    FOR_ROLLED (; length >= SIZE; length -= SIZE)
        take(std::integral_constant<int, SIZE>{});
    FOR_ROLLED (; length > 0; length--)
        take(std::integral_constant<int, 1>{});
}

#endif
