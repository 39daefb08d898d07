/* NVIDIA's barriers in shared memory, from sm_90 on, and the copies in the background that they can wait for.
 */
#ifndef ULPIAN_REF_GPU_GATE_H
#define ULPIAN_REF_GPU_GATE_H

#include "ref_gpu/gpu.h"

#ifdef __CUDACC__
/* Opens once in each round, after a fixed number of arrivals. */
struct Gate {
    uint64_t state;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#define UL_GATE_ASM(...) asm volatile(__VA_ARGS__ : "memory")
#define UL_SM90_ASM(...) asm(__VA_ARGS__)
#else
#define UL_GATE_ASM(...)
#define UL_SM90_ASM(...)
#endif

    static UL_DEVICE uint32_t shared(const void *address) {
        return (uint32_t)__cvta_generic_to_shared(address);
    }

    /* By one thread, before a __syncthreads. */
    UL_DEVICE void prepare(int arrivals) {
        UL_GATE_ASM("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;" ::"r"(shared(this)),
                    "r"(arrivals));
    }

    UL_DEVICE void arrive() {
        UL_GATE_ASM("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(this)));
    }

    /* Starts a copy to shared memory, in units of 16 bytes, before the thread arrives. */
    UL_DEVICE void copy(void *to, const void *from, int bytes) {
        UL_GATE_ASM(
            "mbarrier.expect_tx.shared.b64 [%0], %3;"
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::"r"(
                shared(this)),
            "r"(shared(to)), "l"(from), "r"(bytes));
    }

    /* The round before the first counts as over. */
    UL_DEVICE void await(uint32_t round) const {
        UL_GATE_ASM("{.reg .pred open; again: mbarrier.try_wait.parity.shared.b64 open, [%0], %1; @!open bra "
                    "again;}" ::"r"(shared(this)),
                    "r"(round % 2));
    }
};
#endif

#endif
