/*
 * Copies to shared memory. They go on in the background where the device can, which for long ones is from
 * sm_90 on; elsewhere the threads do, at once.
 */
#ifndef ULPIAN_REF_GPU_COPIES_H
#define ULPIAN_REF_GPU_COPIES_H

#include "ref_gpu/gpu.h"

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

enum { COPY_UNIT = 16 };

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
    uint64_t barrier;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    static constexpr bool BY_ONE_WARP = true;

    static UL_DEVICE uint32_t shared(const void *address) {
        return (uint32_t)__cvta_generic_to_shared(address);
    }

    /* By one thread, before a __syncthreads. */
    UL_DEVICE void prepare(int parts) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;" ::"r"(shared(this)),
                     "r"(32 * parts)
                     : "memory");
    }

    template <class SpanOf>
    UL_DEVICE void start(int thread, int, int spans, SpanOf span_of) {
        FOR_ROLLED (int i = thread % 32; i < spans; i += 32) {
            const Span span = span_of(i);
            if (span.whole > 0)
                asm volatile("mbarrier.expect_tx.shared.b64 [%0], %3;"
                             "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], "
                             "%3, [%0];" ::"r"(shared(this)),
                             "r"(shared(span.to)), "l"(span.from), "r"(span.whole)
                             : "memory");
            span.copy_rest();
        }
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(this)) : "memory");
    }

    UL_DEVICE void await(int round) const {
        asm volatile("{.reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
                     "@!done bra again;}" ::"r"(shared(this)),
                     "r"(round & 1)
                     : "memory");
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
