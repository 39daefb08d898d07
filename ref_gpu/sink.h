/* The sink on the GPU. All threads of a block must make the same calls, with a mask for what each really has.
 */
#ifndef ULPIAN_REF_GPU_SINK_H
#define ULPIAN_REF_GPU_SINK_H

#include "ref_gpu/packet.h"

template <class Record>
UL_DEVICE Record ul_shuffle_record(Record record, int bit) {
    uint32_t words[sizeof(Record) / 4];
    __builtin_memcpy(words, &record, sizeof record);
    FOR_UNROLLED (uint32_t &word : words)
        word = UL_SHUFFLE_XOR(word, bit);
    __builtin_memcpy(&record, words, sizeof record);
    return record;
}

/* Merges every thread's record in a fixed order, and writes the block's to `out`. */
template <class Record, void MERGE(Record *, const Record *)>
UL_COLD void ul_merge_block(const Record *own, Record *out) {
    __shared__ Record by_warp[MOST_THREADS / 32];
    Record record = *own;
    FOR_ROLLED (int bit = 1; bit < 32; bit *= 2) {
        const Record other = ul_shuffle_record(record, bit);
        MERGE(&record, &other);
    }
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = record;
    __syncthreads();
    if (threadIdx.x == 0) {
        FOR_ROLLED (unsigned warp = 1; warp < blockDim.x / 32; warp++)
            MERGE(&record, &by_warp[warp]);
        *out = record;
    }
    __syncthreads();
}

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

    /*
     * Adds four elements if all are clear, and returns whether it did: else each must go to `judge`. One that
     * does not exist must be 0 in value, bound and `got(i)`. A thread may call this alone.
     */
    template <class Got>
    UL_DEVICE bool take(const ul_estimate (&expected)[QUAD], Got got) {
        Part part = {-0.0, -0.0, -0.0, 0, QUAD};
        bool clear = true;
        bool zeros = false;
        UNROLLED (i, QUAD) {
            const ul_glance glance = ul_screen(grid, got(i), expected[i], threshold);
            clear &= glance.clear;
            zeros |= expected[i].value == 0;
            part.allowed += glance.allowed;
            part.magnitude += fabs(expected[i].value);
            /* Without its high word a number is below 2^-1042, which is as good as 0 and half the work. */
            const uint32_t high = glance.inexact ? (uint32_t)(ul_bits(glance.outward) >> 32) : 0;
            part.bias += ul_double((uint64_t)high << 32 | (uint32_t)ul_bits(glance.outward));
            part.inexact += glance.inexact;
        }
        if (__builtin_expect(!clear | zeros, 0)) {
            UL_KEEP_BRANCH();
            if (!clear) return false;
            UNROLLED (i, QUAD)
                part.nonzero -= expected[i].value == 0;
        }
        sums = {sums.allowed + part.allowed, sums.bias + part.bias, sums.magnitude + part.magnitude,
                sums.inexact + part.inexact, sums.nonzero + part.nonzero};
        return true;
    }

    UL_DEVICE void judge(int64_t offset, double got, ul_estimate expected) {
        ul_judge_one(&port, tally, offset, got, expected.value, expected.bound);
        threshold = ul_max(threshold, ul_threshold(&port, tally->ratio));
    }

    /* After `judge`. With one threshold for the warp, a new worst element is rare enough to cost nothing. */
    UL_DEVICE void share_threshold() {
        FOR_ROLLED (int bit = 1; bit < 32; bit *= 2)
            threshold = ul_max(threshold, UL_SHUFFLE_XOR(threshold, bit));
    }

    /* The first `count` elements exist, and the rest have `got(i)` at 0. Element i is at `offset(i)`. A
     * VECTOR is adjacent and aligned, and exists wholly or not at all. */
    template <bool VECTOR, class Offset, class Got>
    UL_DEVICE void put(ulpian_dtype dtype, ul_estimate (&expected)[QUAD], int count, Offset offset, Got got) {
        if (!port.check) return store<VECTOR>(dtype, expected, count, offset);
        if (!VECTOR && UL_ANY(count < QUAD)) {
            UL_KEEP_BRANCH();
            UNROLLED (i, QUAD)
                expected[i] = i < count ? expected[i] : ul_estimate{0, 0};
        }
        const bool taken = count <= 0 || take(expected, got);
        if (__builtin_expect(!UL_ANY(!taken), 1)) return;
        struct {
            int64_t offset;
            double got;
            ul_estimate expected;
        } spilled[QUAD];
        UNROLLED (i, QUAD)
            spilled[i] = {offset(i), got(i), expected[i]};
        FOR_ROLLED (int i = 0; !taken && i < count && i < QUAD; i++)
            judge(spilled[i].offset, spilled[i].got, spilled[i].expected);
        share_threshold();
    }

    template <bool VECTOR, class Offset>
    UL_DEVICE void store(ulpian_dtype dtype, const ul_estimate (&expected)[QUAD], int count,
                         Offset offset) const {
        if (VECTOR && count > 0) ul_store_vector(dtype, port.data, offset(0), expected);
        if (!VECTOR)
            ul_with_type(dtype, [&](ulpian_dtype type) {
                UNROLLED (i, QUAD)
                    if (i < count) ul_gpu_store(type, port.data, offset(i), expected[i].value);
            });
        if (!port.bounds) return;
        UNROLLED (i, QUAD)
            if (i < count) port.bounds[offset(i)] = expected[i].bound;
    }

    /* Elements `first` to `first + 3` of a packet, which `estimate(i)` gives for i from 0 to 3. */
    template <class S, class Estimate>
    UL_DEVICE void put_quad(const LargePacket<S> &got, Address address, Place at, int first,
                            Estimate estimate) {
        ul_estimate expected[QUAD];
        UNROLLED (i, QUAD)
            expected[i] = estimate(i);
        put<S::WIDTH == QUAD>(
            S::GENERAL ? port.dtype : S::LARGE, expected, at.runs * S::WIDTH - first,
            [&](int i) { return S::offset(address, first + i); }, [&](int i) { return got[first + i]; });
    }

    UL_DEVICE void close() const {
        tally->allowed += sums.allowed;
        tally->bias += sums.inexact ? sums.bias : 0;
        tally->magnitude += sums.magnitude;
        tally->inexact += sums.inexact;
        tally->nonzero += sums.nonzero;
    }
};

#endif
