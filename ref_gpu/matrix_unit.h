/*
 * NVIDIA's matrix instructions, from sm_90 on. Lane 4g + t of a warp holds rows g and g + 8 of the left
 * factor and column g of the right one, each at its own share of the depth, and columns 2t and 2t + 1 of
 * those rows of the sum.
 */
#ifndef ULPIAN_REF_GPU_MATRIX_UNIT_H
#define ULPIAN_REF_GPU_MATRIX_UNIT_H

#include "ref_gpu/gpu.h"

#ifdef __CUDACC__
#define UL_HAS_MATRIX_UNIT 1

/* 16 x 8 x 8 in float64. `left` is both rows at one depth, then both at another. */
UL_DEVICE void ul_multiply_f64(double (&sum)[4], const double (&left)[4], const double (&right)[2]) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+d"(sum[0]), "+d"(sum[1]), "+d"(sum[2]), "+d"(sum[3])
        : "d"(left[0]), "d"(left[1]), "d"(left[2]), "d"(left[3]), "d"(right[0]), "d"(right[1]));
#endif
}

/* 16 x 8 x 16, in the same order, with a pair of bf16 in each word. */
UL_DEVICE void ul_multiply_bf16(float (&sum)[4], const uint32_t (&left)[4], const uint32_t (&right)[2]) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#endif
}

UL_DEVICE uint32_t ul_pair_bf16(float low, float high) {
    uint32_t pair = 0;
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
    return pair;
}

UL_DEVICE float ul_rough_root(float value) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* In shared memory: a gate that opens once in each round, when a fixed number of warps have arrived. */
struct Gate {
    uint64_t state;

    UL_DEVICE uint32_t address() const {
        return (uint32_t)__cvta_generic_to_shared(this);
    }

    /* By one thread, before a __syncthreads. */
    UL_DEVICE void prepare([[maybe_unused]] int warps) {
#if __CUDA_ARCH__ >= 900
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(warps) : "memory");
#endif
    }

    UL_DEVICE void arrive() {
#if __CUDA_ARCH__ >= 900
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
#endif
    }

    /* The round before the first counts as over. */
    UL_DEVICE void await([[maybe_unused]] uint32_t round) const {
#if __CUDA_ARCH__ >= 900
        asm volatile("{.reg .pred open; again: mbarrier.try_wait.parity.shared.b64 open, [%0], %1; @!open "
                     "bra again;}" ::"r"(address()),
                     "r"(round % 2)
                     : "memory");
#endif
    }
};

/* Four warps together hand registers over to others of their block. Only code for sm_90a can. */
template <int KEPT>
UL_DEVICE void ul_shed_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(KEPT));
#endif
}

template <int WANTED>
UL_DEVICE void ul_claim_registers() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(WANTED));
#endif
}

/* Whether the current device runs a build of `kernel` that has the instructions, and has room for it. */
template <class Kernel>
bool ul_has_matrix_unit(Kernel kernel, size_t shared_bytes) {
    cudaFuncAttributes attributes;
    const bool has = cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess &&
                     attributes.ptxVersion >= 90 && UL_ALLOW_SHARED(kernel, (int)shared_bytes) == cudaSuccess;
    if (!has) (void)cudaGetLastError();
    return has;
}
#endif

#endif
