/* The sink on the GPU. All threads of a block must make the same calls, with a mask for what each really has.
 */
#ifndef ULPIAN_REF_GPU_SINK_H
#define ULPIAN_REF_GPU_SINK_H

#include "ref_gpu/packet.h"
#include "ref_gpu/warp.h"

static UL_COLD void ul_judge_one(const ul_port *port, ul_tally *tally, int64_t offset, double got,
                                 double value, double bound) {
    const ul_glance glance =
        ul_screen(ul_port_grid(port), got, {value, bound}, ul_threshold(port, tally->ratio));
    if (glance.clear)
        ul_tally_clear(tally, glance, value);
    else
        ul_judge(port, tally, offset, got, {value, bound});
}

/* One element of a small output. A thread may call this alone. */
static UL_COLD void ul_sink_one(const ul_port *port, ul_tally *tally, int64_t offset, double value,
                                double bound) {
    if (port->check) return ul_judge_one(port, tally, offset, ul_gpu_load(*port, offset, 0), value, bound);
    ul_gpu_store(port->dtype, port->data, offset, value);
    if (port->bounds) port->bounds[offset] = bound;
}

/* The large output, four elements at a time. What clear elements add stays in registers until `close`. */
struct Sink {
    const ul_port &port;
    const ul_grid &grid;
    ul_tally *tally;
    double threshold = ul_threshold(&port, 0);
    struct Part {
        double allowed, bias, magnitude;
        uint32_t inexact, nonzero;
    } sums = {};

    /* What `take` starts from. Adding to -0.0 costs nothing. */
    static UL_DEVICE Part whole(uint32_t count) {
        return {-0.0, -0.0, -0.0, 0, count};
    }

    /* Stands in for a missing element, whose candidate must be the same number. That is the cheapest kind of
     * element to take, and `part` takes it off again. */
    UL_DEVICE ul_estimate filler(Part &part) const {
        part.magnitude -= 2 * grid.floor;
        part.nonzero--;
        return {2 * grid.floor, -2 * grid.least};
    }

    /*
     * Adds the elements if all are clear, and returns whether it did: else each must go to `judge`. A thread
     * may call this alone. `dtype` is the port's, or ULPIAN_NONE to do without the short way for 16 bits.
     */
    template <int N, class Got>
    UL_DEVICE bool take(const ul_estimate (&expected)[N], Got got, ulpian_dtype dtype, Part part = whole(N)) {
        const bool sixteen_bit = UL_ROUNDS_QUICKLY && (dtype == ULPIAN_F16 || dtype == ULPIAN_BF16);
        const double none = part.allowed;
        UNROLLED (i, N)
            part.magnitude += fabs(expected[i].value);
        if (!sixteen_bit || __builtin_expect(!are_rounded(expected, got, dtype, part), 0)) {
            if (sixteen_bit) UL_KEEP_BRANCH();
            part.allowed = none;
            if (!are_clear(expected, got, part)) return false;
            sums.bias += part.bias;
            sums.inexact += part.inexact;
        }
        sums.allowed += part.allowed;
        sums.magnitude += part.magnitude;
        sums.nonzero += part.nonzero;
        return true;
    }

    /* A right kernel's 16-bit outputs are nearly all the rounded reference, in the normal range. */
    template <int N, class Got>
    UL_DEVICE bool are_rounded(const ul_estimate (&expected)[N], Got got, ulpian_dtype dtype,
                               Part &part) const {
        /* Numbers compare as their high words do, and those as floats, whose sign is dropped for nothing. */
        auto size = [](double value) { return fabsf(ul_float(ul_high_word(value))); };
        uint16_t bits[N];
        float least = size(expected[0].value);
        UNROLLED (i, N) {
            bits[i] = ul_round_16(dtype, expected[i].value);
            if (i > 0) least = fminf(least, size(expected[i].value));
            part.allowed += expected[i].bound + grid.step * ul_binade(expected[i].value);
        }
        const bool normal =
            (least >= size(ul_min_normal(dtype))) & (size(part.magnitude) < size(ul_max_finite(dtype)));
        return ul_holds(got, dtype, bits) & normal & ul_is_small_and_positive(part.allowed);
    }

    template <int N, class Got>
    UL_DEVICE bool are_clear(const ul_estimate (&expected)[N], Got got, Part &part) const {
        const double share = ul_kept(threshold);
        bool clear = true;
        bool zeros = false;
        UNROLLED (i, N) {
            const ul_glance glance = ul_screen(grid, got(i), expected[i], share);
            part.allowed += glance.allowed;
            clear &= glance.clear;
            zeros |= (ul_high_word(expected[i].value) & INT32_MAX) == 0;
            /* Without its high word a number is below 2^-1042, which is as good as 0 and half the work. */
            const uint32_t inexact = (uint32_t)((int32_t)ul_high_word(glance.spare) >> 31);
            part.bias += ul_double(ul_bits(glance.outward) & ((uint64_t)inexact << 32 | UINT32_MAX));
            part.inexact -= inexact;
        }
        if (__builtin_expect(clear & !zeros, 1)) return true;
        UL_KEEP_BRANCH();
        UNROLLED (i, N)
            part.nonzero -= expected[i].value == 0;
        return clear;
    }

    UL_DEVICE void judge(int64_t offset, double got, ul_estimate expected) {
        ul_judge_one(&port, tally, offset, got, expected.value, expected.bound);
        threshold = ul_max(threshold, ul_threshold(&port, tally->ratio));
    }

    UL_DEVICE void raise_to(uint32_t high_word) {
        if (high_word > ul_high_word(threshold)) threshold = ul_double((uint64_t)high_word << 32);
    }

    /* After `judge`. With one threshold for the warp, a new worst element is rare enough to cost nothing. */
    UL_DEVICE void share_threshold() {
        FOR_ROLLED (int bit = 1; bit < 32; bit *= 2)
            threshold = ul_max(threshold, UL_SHUFFLE_XOR(threshold, bit));
    }

    /* The elements in `mask` exist. Element i is at `offset(i)`. A VECTOR is adjacent and aligned, and exists
     * wholly or not at all. */
    template <bool VECTOR, class Offset, class Got>
    UL_DEVICE void put(ulpian_dtype dtype, ul_estimate (&expected)[QUAD], uint32_t mask, Offset offset,
                       Got got) {
        if (!port.check) return store<VECTOR>(dtype, expected, mask, offset);
        decltype(got(0)) candidate[QUAD];
        UNROLLED (i, QUAD)
            candidate[i] = got(i);
        Part part = whole(QUAD);
        if (!VECTOR && UL_ANY(mask != ul_first(QUAD))) {
            UL_KEEP_BRANCH();
            UNROLLED (i, QUAD)
                if (!(mask >> i & 1)) expected[i] = filler(part), candidate[i] = 2 * grid.floor;
        }
        auto filled = [&](int i) { return candidate[i]; };
        const bool taken = !mask || take(expected, filled, dtype, part);
        if (__builtin_expect(!UL_ANY(!taken), 1)) return;
        struct {
            int64_t offset;
            double got;
            ul_estimate expected;
        } spilled[QUAD];
        UNROLLED (i, QUAD)
            spilled[i] = {offset(i), candidate[i], expected[i]};
        FOR_ROLLED (int i = 0; !taken && i < QUAD; i++)
            if (mask >> i & 1) judge(spilled[i].offset, spilled[i].got, spilled[i].expected);
        share_threshold();
    }

    template <bool VECTOR, class Offset>
    UL_DEVICE void store(ulpian_dtype dtype, const ul_estimate (&expected)[QUAD], uint32_t mask,
                         Offset offset) const {
        if (VECTOR && mask) ul_store_vector(dtype, port.data, offset(0), expected);
        if (!VECTOR)
            ul_with_type(dtype, [&](ulpian_dtype type) {
                UNROLLED (i, QUAD)
                    if (mask >> i & 1) ul_gpu_store(type, port.data, offset(i), expected[i].value);
            });
        if (!port.bounds) return;
        UL_KEEP_BRANCH();
        UNROLLED (i, QUAD)
            if (mask >> i & 1) port.bounds[offset(i)] = expected[i].bound;
    }

    UL_DEVICE void close() const {
        tally->allowed += sums.allowed;
        tally->bias += sums.inexact ? sums.bias : 0;
        tally->magnitude += sums.magnitude;
        tally->inexact += sums.inexact;
        tally->nonzero += sums.nonzero;
    }

    /* Closes, and writes the block's tally. */
    UL_DEVICE void finish(ul_tally *out) const {
        close();
        if (port.check) ul_merge_block<ul_tally, ul_tally_merge>(tally, out);
    }
};

#endif
