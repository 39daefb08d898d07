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
#define UL_SCALE_DOWN 1 /* the emulation takes at small sizes the paths for large ones */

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

/*
 * Four warps together add the product of 64 rows by 256 columns, both 128 bytes deep and in shared memory,
 * where each eight of them lie as eight steps of 16 bytes each. A warp holds 16 rows of the sum, as 32 sums
 * of 16 x 8.
 */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define UL_HAS_PANEL_PRODUCTS true
// clang-format off
#define UL_TEN(n) "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9,"
#define UL_FOUR(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define UL_SIXTEEN(i) UL_FOUR(i), UL_FOUR(i + 4), UL_FOUR(i + 8), UL_FOUR(i + 12)
#define UL_PANEL_STEP(kind, options)                                                                         \
    "wgmma.mma_async.sync.aligned." kind " {" UL_TEN() UL_TEN(1) UL_TEN(2) UL_TEN(3) UL_TEN(4) UL_TEN(5)     \
    UL_TEN(6) UL_TEN(7) UL_TEN(8) UL_TEN(9) UL_TEN(10) UL_TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127}," \
    "a, b, 1" options "; add.u64 a, a, 16; add.u64 b, b, 16;"
#define UL_MULTIPLY_PANELS(...)                                                                              \
    asm volatile("{.reg .u64 a, b; mov.u64 a, %128; mov.u64 b, %129; wgmma.fence.sync.aligned;"              \
                 UL_PANEL_STEP(__VA_ARGS__) UL_PANEL_STEP(__VA_ARGS__)                                       \
                 UL_PANEL_STEP(__VA_ARGS__) UL_PANEL_STEP(__VA_ARGS__)                                       \
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}"                        \
                 : UL_SIXTEEN(0), UL_SIXTEEN(16), UL_SIXTEEN(32), UL_SIXTEEN(48),                            \
                   UL_SIXTEEN(64), UL_SIXTEEN(80), UL_SIXTEEN(96), UL_SIXTEEN(112)                           \
                 : "l"(ul_describe_panel(left)), "l"(ul_describe_panel(right)) : "memory")
// clang-format on

/* The address, the stride in depth and the stride in rows, all in units of 16 bytes. */
UL_DEVICE uint64_t ul_describe_panel(const void *panel) {
    return (uint32_t)__cvta_generic_to_shared(panel) / 16 % (1 << 14) | 8 << 16 | UINT64_C(64) << 32;
}
#else
#define UL_HAS_PANEL_PRODUCTS false
#define UL_MULTIPLY_PANELS(...)
#endif

struct PanelsOfInt8 {
    UL_DEVICE void operator()(uint32_t (&sums)[128], const void *left, const void *right) const {
        UL_MULTIPLY_PANELS("m64n256k32.s32.s8.s8", "");
    }
};

/* The sums are the bits of floats. */
struct PanelsOfBf16 {
    UL_DEVICE void operator()(uint32_t (&sums)[128], const void *left, const void *right) const {
        UL_MULTIPLY_PANELS("m64n256k16.f32.bf16.bf16", ", 1, 1, 0, 0");
    }
};

UL_DEVICE uint32_t ul_lowest_bytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return __byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410);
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
