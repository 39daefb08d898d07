/* Loads and stores of single elements, and stores of four. */
#ifndef ULPIAN_REF_GPU_ELEMENT_H
#define ULPIAN_REF_GPU_ELEMENT_H

#include "ref_gpu/gpu.h"

constexpr int QUAD = 4;

UL_DEVICE float ul_widen_f16(uint32_t bits) {
    return __half2float(__ushort_as_half((unsigned short)bits));
}

UL_DEVICE double ul_gpu_load(ulpian_dtype dtype, const void *data, int64_t offset) {
    return dtype == ULPIAN_F16 ? ul_widen_f16(((const uint16_t *)data)[offset])
                               : ul_load(dtype, data, offset);
}

UL_DEVICE double ul_gpu_load(const ul_port &port, int64_t offset, double absent) {
    return ul_present(&port) ? ul_gpu_load(port.dtype, port.data, offset) : absent;
}

/* Whether ul_round_16 is one instruction. The emulation takes the paths that count on it. */
#if __CUDA_ARCH__ >= 900 || defined(UL_GPU_EMULATION)
#define UL_ROUNDS_QUICKLY true
#else
#define UL_ROUNDS_QUICKLY false
#endif

/* To f16 or bf16. For any value but NaN, the same bits as ul_store. */
UL_DEVICE uint16_t ul_round_16(ulpian_dtype dtype, double value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    uint16_t bits;
    if (dtype == ULPIAN_F16)
        asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    else
        asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    return bits;
#else
    return dtype == ULPIAN_F16 ? ul_encode_f16(value) : ul_encode_bf16(value);
#endif
}

/* Not NaN. */
UL_DEVICE void ul_store_number(ulpian_dtype dtype, void *data, int64_t offset, double value) {
    if (dtype == ULPIAN_F64)
        ((double *)data)[offset] = value;
    else if (dtype == ULPIAN_F32)
        ((float *)data)[offset] = (float)value;
    else
        ((uint16_t *)data)[offset] = ul_round_16(dtype, value);
}

UL_DEVICE void ul_gpu_store(ulpian_dtype dtype, void *data, int64_t offset, double value) {
    if (value == value)
        ul_store_number(dtype, data, offset, value);
    else
        ul_store(dtype, data, offset, NAN);
}

/* Four adjacent, aligned elements of a type below f64, in one store. */
UL_DEVICE void ul_store_vector(ulpian_dtype dtype, void *data, int64_t offset,
                               const ul_estimate (&four)[QUAD]) {
    if (dtype == ULPIAN_F32) {
        *(uint4 *)((float *)data + offset) =
            uint4{ul_encode_f32(four[0].value), ul_encode_f32(four[1].value), ul_encode_f32(four[2].value),
                  ul_encode_f32(four[3].value)};
        return;
    }
    uint16_t half[QUAD];
    UNROLLED (i, QUAD)
        ul_gpu_store(dtype, half, i, four[i].value);
    *(uint2 *)((uint16_t *)data + offset) =
        uint2{half[0] | (uint32_t)half[1] << 16, half[2] | (uint32_t)half[3] << 16};
}

/* Calls `body` with the type as a compile-time constant. */
template <class Body>
UL_DEVICE void ul_with_type(ulpian_dtype dtype, Body body) {
    if (dtype == ULPIAN_F32)
        body(ULPIAN_F32);
    else if (dtype == ULPIAN_F16)
        body(ULPIAN_F16);
    else if (dtype == ULPIAN_BF16)
        body(ULPIAN_BF16);
    else
        body(ULPIAN_F64);
}

#endif
