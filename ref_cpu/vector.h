/* The widest vector of float64, and the moves that a compiler does not find by itself. */
#ifndef ULPIAN_REF_CPU_VECTOR_H
#define ULPIAN_REF_CPU_VECTOR_H

#include "core/scalar.h"

#if defined(__AVX512F__)
#include <immintrin.h>
enum { WIDTH = 8 };
#elif defined(__AVX2__)
#include <immintrin.h>
enum { WIDTH = 4 };
#else
enum { WIDTH = 2 };
#endif

typedef double ul_vector __attribute__((vector_size(WIDTH * sizeof(double)), may_alias));

/* Each `count` below is at most WIDTH, and no memory is touched past that many elements. */

UL_FN ul_vector ul_load_vector(ulpian_dtype dtype, const void *from, int count) {
#if defined(__AVX512F__)
    const __mmask8 mask = (__mmask8)((1U << count) - 1);
    if (dtype == ULPIAN_F64) return _mm512_maskz_loadu_pd(mask, from);
    if (dtype == ULPIAN_F32) return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(mask, from));
    const __m128i bits = _mm_maskz_loadu_epi16(mask, from);
    return _mm512_cvtps_pd(dtype == ULPIAN_F16
                               ? _mm256_cvtph_ps(bits)
                               : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16)));
#else
#if defined(__AVX2__)
    if (count == WIDTH && dtype == ULPIAN_F64) return _mm256_loadu_pd(from);
    if (count == WIDTH && dtype == ULPIAN_F32) return _mm256_cvtps_pd(_mm_loadu_ps(from));
    if (count == WIDTH) {
        const __m128i bits = _mm_loadl_epi64(from);
        return _mm256_cvtps_pd(dtype == ULPIAN_F16
                                   ? _mm_cvtph_ps(bits)
                                   : _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), bits)));
    }
#endif
    ul_vector values = {0};
    for (int i = 0; i < WIDTH; i++)
        if (i < count) values[i] = ul_load(dtype, from, i);
    return values;
#endif
}

UL_FN void ul_store_vector(double *to, int count, ul_vector values) {
#if defined(__AVX512F__)
    _mm512_mask_storeu_pd(to, (__mmask8)((1U << count) - 1), values);
#else
    if (count == WIDTH) memcpy(to, &values, sizeof values);
    for (int i = 0; i < WIDTH - 1 && count < WIDTH; i++)
        if (i < count) to[i] = values[i];
#endif
}

#if defined(__AVX512F__)
/* Sixteen elements of a type that float32 holds. */
UL_FN __m512 ul_load_floats(ulpian_dtype dtype, const void *from) {
    if (dtype == ULPIAN_F32) return _mm512_loadu_ps(from);
    const __m256i bits = _mm256_loadu_si256(from);
    return dtype == ULPIAN_F16 ? _mm512_cvtph_ps(bits)
                               : _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16));
}

/*
 * Sixteen values in a 16-bit type, as ul_store gives them. They go to float32 toward zero, with the last bit
 * set if that lost anything, so the second rounding is as good as a single one.
 */
UL_FN void ul_store_halves(ulpian_dtype dtype, void *to, const double *from) {
    __m256 narrow[2];
    __mmask8 inexact[2];
    for (int i = 0; i < 2; i++, from += WIDTH) {
        const __m512d wide = _mm512_loadu_pd(from);
        narrow[i] = _mm512_cvt_roundpd_ps(wide, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
        inexact[i] = _mm512_cmp_pd_mask(_mm512_cvtps_pd(narrow[i]), wide, _CMP_NEQ_OQ);
    }
    const __m512 values = _mm512_insertf32x8(_mm512_castps256_ps512(narrow[0]), narrow[1], 1);
    const __m512i one = _mm512_set1_epi32(1), cut = _mm512_castps_si512(values);
    const __m512i odd = _mm512_mask_or_epi32(cut, _mm512_kunpackb(inexact[1], inexact[0]), cut, one);
    /* bf16 is the upper half, so a tie goes to even if that half's last bit joins what is added. */
    const __m512i carry = _mm512_add_epi32(_mm512_srli_epi32(odd, 16) & one, _mm512_set1_epi32(0x7FFF));
    const __m256i halves = dtype == ULPIAN_F16
                               ? _mm512_cvtps_ph(_mm512_castsi512_ps(odd), _MM_FROUND_TO_NEAREST_INT)
                               : _mm512_cvtepi32_epi16(_mm512_srli_epi32(_mm512_add_epi32(odd, carry), 16));
    const __m256i nan = _mm256_set1_epi16(dtype == ULPIAN_F16 ? UL_F16_NAN : UL_BF16_NAN);
    _mm256_storeu_si256(to,
                        _mm256_mask_mov_epi16(halves, _mm512_cmp_ps_mask(values, values, _CMP_UNORD_Q), nan));
}

/* Swaps the odd runs of `run` elements in `a` with the even ones in `b`. */
UL_FN void ul_exchange(ul_vector *a, ul_vector *b, int run) {
    const __m512i place = _mm512_set_epi64(7, 6, 5, 4, 3, 2, 1, 0);
    const __m512i low = place + (place & run) * ((WIDTH - run) / run);
    const ul_vector first = _mm512_permutex2var_pd(*a, low, *b);
    *b = _mm512_permutex2var_pd(*a, low + run, *b);
    *a = first;
}
#else
UL_FN void ul_exchange(ul_vector *a, ul_vector *b, int run) {
    const ul_vector x = *a, y = *b;
#if defined(__AVX2__)
    *a = run == 1 ? _mm256_unpacklo_pd(x, y) : _mm256_permute2f128_pd(x, y, 0x20);
    *b = run == 1 ? _mm256_unpackhi_pd(x, y) : _mm256_permute2f128_pd(x, y, 0x31);
#else
    (void)run;
    *a = (ul_vector){x[0], y[0]};
    *b = (ul_vector){x[1], y[1]};
#endif
}
#endif

UL_FN void ul_transpose(ul_vector square[WIDTH]) {
#pragma GCC unroll 3
    for (int stage = 0; stage < __builtin_ctz(WIDTH); stage++)
#pragma GCC unroll 8
        for (int i = 0; i < WIDTH; i++)
            if (!(i >> stage & 1)) ul_exchange(&square[i], &square[i + (1 << stage)], 1 << stage);
}

#endif
