/*
 * Copies to shared memory. They go on in the background where the device can, which for long ones is from
 * sm_90 on; elsewhere the threads do, at once.
 */
#ifndef ULPIAN_REF_GPU_COPIES_H
#define ULPIAN_REF_GPU_COPIES_H

#include "ref_gpu/gate.h"

/* One word, which is there after ul_await_copies. */
UL_DEVICE void ul_copy_ahead(float *shared, const float *from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"((unsigned)__cvta_generic_to_shared(shared)),
                 "l"(from)
                 : "memory");
#else
    *shared = *from;
#endif
}

UL_DEVICE void ul_await_copies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

constexpr int COPY_UNIT = 16;

/* Both addresses and `whole` are multiples of the unit. The bytes from there up to `bytes` go one by one. */
struct Span {
    char *to;
    const char *from;
    int whole, bytes;

    UL_DEVICE void copy_rest() const {
        FOR_ROLLED (int i = whole; i < bytes; i++)
            to[i] = from[i];
    }
};

/*
 * Lives in shared memory, for one round of copies after another. A round has `parts` calls of `start`, each
 * by one warp if BY_ONE_WARP, and else by `threads` threads, of which this is number `thread`.
 */
struct Copies {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    static constexpr bool BY_ONE_WARP = true;
    Gate gate;

    /* By one thread, before a __syncthreads. */
    UL_DEVICE void prepare(int parts) {
        gate.prepare(32 * parts);
    }

    template <class SpanOf>
    UL_DEVICE void start(int thread, int, int spans, SpanOf span_of) {
        FOR_ROLLED (int i = thread % 32; i < spans; i += 32) {
            const Span span = span_of(i);
            if (span.whole > 0) gate.copy(span.to, span.from, span.whole);
            span.copy_rest();
        }
        gate.arrive();
    }

    UL_DEVICE void await(int round) const {
        gate.await((uint32_t)round);
    }
#else
    static constexpr bool BY_ONE_WARP = false;

    UL_DEVICE void prepare(int) {}

    template <class SpanOf>
    UL_DEVICE void start(int thread, int threads, int spans, SpanOf span_of) {
        FOR_ROLLED (int i = 0; i < spans; i++) {
            const Span span = span_of(i);
            for (int unit = thread; unit < span.whole / COPY_UNIT; unit += threads)
                ((uint4 *)span.to)[unit] = ((const uint4 *)span.from)[unit];
            if (thread == 0) span.copy_rest();
        }
    }

    UL_DEVICE void await(int) const {
        __syncthreads();
    }
#endif
};

#endif
