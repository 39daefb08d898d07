/* The four number formats, for host and device. Nothing here branches in a way that stops vector code. */
#ifndef ULPIAN_CORE_SCALAR_H
#define ULPIAN_CORE_SCALAR_H

#include <math.h>
#include <string.h>
#include <ulpian/tensor.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define UL_FN static inline __attribute__((host, device, always_inline))
#else
#define UL_FN static inline __attribute__((always_inline))
#endif

#define UL_INFINITY ((double)INFINITY)
#define UL_EXPONENT UINT64_C(0x7FF0000000000000)
#define UL_SIGN UINT64_C(0x8000000000000000)

UL_FN uint64_t ul_bits(double value) {
    uint64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

UL_FN double ul_double(uint64_t bits) {
    double value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

UL_FN uint32_t ul_high_word(double value) {
#ifdef __CUDA_ARCH__
    return (uint32_t)__double2hiint(value);
#else
    return (uint32_t)(ul_bits(value) >> 32);
#endif
}

UL_FN uint32_t ul_float_bits(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

UL_FN float ul_float(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

/* Both return `a` when either is NaN. */
UL_FN double ul_max(double a, double b) {
    return b > a ? b : a;
}

UL_FN double ul_min(double a, double b) {
    return b < a ? b : a;
}

UL_FN int64_t ul_lesser(int64_t a, int64_t b) {
    return b < a ? b : a;
}

UL_FN int64_t ul_greater(int64_t a, int64_t b) {
    return b > a ? b : a;
}

UL_FN int64_t ul_magnitude(int64_t a) {
    return a < 0 ? -a : a;
}

UL_FN int64_t ul_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

UL_FN bool ul_finite(double value) {
    return fabs(value) < UL_INFINITY;
}

UL_FN double ul_finite_or_zero(double value) {
    return ul_finite(value) ? value : 0;
}

/* The power of two at or below |value|. */
UL_FN double ul_binade(double value) {
    return ul_double(ul_bits(value) & UL_EXPONENT);
}

UL_FN int ul_size(ulpian_dtype dtype) {
    return dtype == ULPIAN_F64 ? 8 : dtype == ULPIAN_F32 ? 4 : 2;
}

/* Half the gap between 1 and the next value. */
UL_FN double ul_roundoff(ulpian_dtype dtype) {
    return dtype == ULPIAN_F64   ? 0x1p-53
           : dtype == ULPIAN_F32 ? 0x1p-24
           : dtype == ULPIAN_F16 ? 0x1p-11
                                 : 0x1p-8;
}

UL_FN double ul_min_normal(ulpian_dtype dtype) {
    return dtype == ULPIAN_F64 ? 0x1p-1022 : dtype == ULPIAN_F16 ? 0x1p-14 : 0x1p-126;
}

UL_FN double ul_max_finite(ulpian_dtype dtype) {
    const double top = dtype == ULPIAN_F64 ? 0x1p1023 : dtype == ULPIAN_F16 ? 0x1p15 : 0x1p127;
    return top * (2 - 2 * ul_roundoff(dtype));
}

UL_FN double ul_ulp(ulpian_dtype dtype, double value) {
    return ul_max(ul_binade(value), ul_min_normal(dtype)) * (2 * ul_roundoff(dtype));
}

UL_FN float ul_decode_f16(uint16_t half) {
    const uint32_t size = half & 0x7FFFU;
    const uint32_t normal = (size << 13) + (size >= 0x7C00U ? 224U << 23 : 112U << 23);
    const uint32_t subnormal = ul_float_bits((float)(int32_t)size * 0x1p-24F);
    return ul_float((size < 0x400U ? subnormal : normal) | (uint32_t)(half & 0x8000U) << 16);
}

UL_FN float ul_decode_bf16(uint16_t half) {
    return ul_float((uint32_t)half << 16);
}

/* |value| on the grid of a 16-bit type. Adding a constant whose last place is the grid's step rounds it once.
 */
UL_FN float ul_snap(ulpian_dtype dtype, double value) {
    const double binade = ul_min(ul_max(ul_binade(value), ul_min_normal(dtype)), 0x1p200);
    const double lever = binade * (ul_roundoff(dtype) * 0x1p53);
    return (float)((fabs(value) + lever) - lever);
}

UL_FN uint32_t ul_sign16(double value) {
    return (uint32_t)(ul_bits(value) >> 48) & 0x8000U;
}

/* Every NaN is stored as one quiet pattern, so that devices agree and none is taken for poison. */
#define UL_F16_NAN 0x7E00U
#define UL_BF16_NAN 0x7FC0U

UL_FN uint16_t ul_encode_f16(double value) {
    const float size = ul_snap(ULPIAN_F16, value);
    const uint32_t bits = ul_float_bits(size);
    const uint32_t subnormal = ul_float_bits(size + 0.5F) & 0x3FFU;
    const uint32_t finite = bits < 113U << 23 ? subnormal : (bits >> 13) - (112U << 10);
    const uint32_t code = (bits < 143U << 23 ? finite : 0x7C00U) | ul_sign16(value);
    return (uint16_t)(size != size ? UL_F16_NAN : code);
}

UL_FN uint16_t ul_encode_bf16(double value) {
    const float size = ul_snap(ULPIAN_BF16, value);
    return (uint16_t)(size != size ? UL_BF16_NAN : ul_float_bits(size) >> 16 | ul_sign16(value));
}

UL_FN uint32_t ul_encode_f32(double value) {
    const float narrow = (float)value;
    return narrow != narrow ? 0x7FC00000U : ul_float_bits(narrow);
}

UL_FN uint64_t ul_encode_f64(double value) {
    return value != value ? UINT64_C(0x7FF8000000000000) : ul_bits(value);
}

UL_FN double ul_load(ulpian_dtype dtype, const void *data, int64_t offset) {
    switch (dtype) {
    case ULPIAN_F64: return ((const double *)data)[offset];
    case ULPIAN_F32: return ((const float *)data)[offset];
    case ULPIAN_F16: return ul_decode_f16(((const uint16_t *)data)[offset]);
    default: return ul_decode_bf16(((const uint16_t *)data)[offset]);
    }
}

UL_FN void ul_store(ulpian_dtype dtype, void *data, int64_t offset, double value) {
    switch (dtype) {
    case ULPIAN_F64: ((double *)data)[offset] = ul_double(ul_encode_f64(value)); break;
    case ULPIAN_F32: ((float *)data)[offset] = ul_float(ul_encode_f32(value)); break;
    case ULPIAN_F16: ((uint16_t *)data)[offset] = ul_encode_f16(value); break;
    default: ((uint16_t *)data)[offset] = ul_encode_bf16(value); break;
    }
}

typedef uint64_t __attribute__((may_alias)) ul_word64;
typedef uint32_t __attribute__((may_alias)) ul_word32;

UL_FN uint64_t ul_load_bits(int size, const void *data, int64_t offset) {
    if (size == 8) return ((const ul_word64 *)data)[offset];
    if (size == 4) return ((const ul_word32 *)data)[offset];
    return ((const uint16_t *)data)[offset];
}

UL_FN void ul_store_bits(int size, void *data, int64_t offset, uint64_t bits) {
    if (size == 8) ((ul_word64 *)data)[offset] = bits;
    if (size == 4) ((ul_word32 *)data)[offset] = (uint32_t)bits;
    if (size == 2) ((uint16_t *)data)[offset] = (uint16_t)bits;
}

#endif
