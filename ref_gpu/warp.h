/* Sums and merges across the threads of a warp or a block. */
#ifndef ULPIAN_REF_GPU_WARP_H
#define ULPIAN_REF_GPU_WARP_H

#include "ref_gpu/gpu.h"

template <class Record>
UL_DEVICE Record ul_shuffle_record(Record record, int bit) {
    uint32_t words[sizeof(Record) / 4];
    __builtin_memcpy(words, &record, sizeof record);
    FOR_UNROLLED (uint32_t &word : words)
        word = UL_SHUFFLE_XOR(word, bit);
    __builtin_memcpy(&record, words, sizeof record);
    return record;
}

/* Over the lanes that differ only in the bits of `mask`. Each gets the same bits. */
template <class Number, int N>
UL_DEVICE void ul_add_in_warp(unsigned mask, Number (&values)[N]) {
    FOR_UNROLLED (unsigned bit = 1; bit < 32; bit *= 2)
        if (mask & bit)
            FOR_UNROLLED (Number &value : values)
                value += UL_SHUFFLE_XOR(value, bit);
}

/* The same for four values and a whole warp, in a third of the shuffles. Lane 8i gets the total of value i.
 */
UL_DEVICE double ul_add_four_in_warp(const double (&values)[4]) {
    auto halve = [](double low, double high, unsigned bit) {
        const bool upper = threadIdx.x & bit;
        return (upper ? high : low) + UL_SHUFFLE_XOR(upper ? low : high, bit);
    };
    double total[] = {halve(halve(values[0], values[2], 16), halve(values[1], values[3], 16), 8)};
    ul_add_in_warp(7, total);
    return total[0];
}

/* Merges every thread's record in a fixed order, and writes the block's to `out`. */
template <class Record, void MERGE(Record *, const Record *)>
UL_COLD void ul_merge_block(const Record *own, Record *out) {
    __shared__ Record total;
    Record record = *own;
    FOR_ROLLED (int bit = 1; bit < 32; bit *= 2) {
        const Record other = ul_shuffle_record(record, bit);
        MERGE(&record, &other);
    }
    FOR_ROLLED (unsigned first = 0; first < blockDim.x; first += 32) {
        if (threadIdx.x == first) {
            if (first > 0) MERGE(&record, &total);
            *(first + 32 < blockDim.x ? &total : out) = record;
        }
        __syncthreads();
    }
}

#endif
