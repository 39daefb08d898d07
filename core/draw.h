/* The counter-based fill and the checksum. Stored case lines depend on these bits: never change them. */
#ifndef ULPIAN_CORE_DRAW_H
#define ULPIAN_CORE_DRAW_H

#include "core/scalar.h"

#include <ulpian/fill.h>

#define UL_GOLDEN UINT64_C(0x9E3779B97F4A7C15)

/* a * b, which nvcc would do in four instructions. */
UL_FN uint64_t ul_times(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    uint64_t product;
    asm("{ .reg .u32 a0, a1, b0, b1, low, high;\n"
        "mov.b64 {a0, a1}, %1; mov.b64 {b0, b1}, %2;\n"
        "mul.wide.u32 %0, a0, b0; mov.b64 {low, high}, %0;\n"
        "mad.lo.u32 high, a0, b1, high; mad.lo.u32 high, a1, b0, high;\n"
        "mov.b64 %0, {low, high}; }"
        : "=l"(product)
        : "l"(a), "l"(b));
    return product;
#else
    return a * b;
#endif
}

UL_FN uint64_t ul_stir(uint64_t z) {
    z = ul_times(z ^ z >> 30, UINT64_C(0xBF58476D1CE4E5B9));
    return ul_times(z ^ z >> 27, UINT64_C(0x94D049BB133111EB));
}

/* SplitMix64's output function, which costs a fifth of Philox where each element needs its own counter. */
UL_FN uint64_t ul_mix(uint64_t z) {
    z = ul_stir(z);
    return z ^ z >> 31;
}

/* An element's counter is a key plus this, so a walk with a fixed step needs one addition for each. */
UL_FN uint64_t ul_ticks(int64_t index) {
    return (uint64_t)index * UL_GOLDEN;
}

/* Exactly fraction / 2^51 - 1, for 52 bits. A GPU takes subnormals at full speed, so it needs no exponent. */
UL_FN double ul_signed_unit(uint64_t fraction) {
#ifdef __CUDA_ARCH__
    return fma(ul_double(fraction), 0x1p1023, -1.0);
#else
    return ul_double(UINT64_C(0x4000000000000000) | fraction) - 3;
#endif
}

UL_FN uint32_t ul_sum_of_quarters(uint64_t bits) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp2a_lo((uint32_t)bits, 0x0101U, __dp2a_lo((uint32_t)(bits >> 32), 0x0101U, 0U));
#else
    const uint64_t mask = UINT64_C(0x0000FFFF0000FFFF);
    const uint64_t pairs = (bits & mask) + (bits >> 16 & mask);
    return (uint32_t)pairs + (uint32_t)(pairs >> 32);
#endif
}

UL_FN double ul_normal(uint64_t bits) {
    const uint32_t sum = ul_sum_of_quarters(bits);
    const double centred = ul_double(UINT64_C(0x4330000000000000) | sum) - (0x1p52 + 2 * 65535);
    return centred * (1.7320508075688772 / 65536);
}

/* Exact at the integers and linear between them. Unlike exp2, it has the same bits everywhere. */
UL_FN double ul_rough_exp2(double power) {
    return ul_double((uint64_t)((int64_t)(power * 0x1p52) + (INT64_C(1023) << 52)));
}

typedef struct {
    ulpian_fill_spec spec; /* with `period` above 0 */
    uint64_t key;
    uint64_t share; /* `density` of 2^32 */
} ul_fill;

/* `distribution` is fill's own; callers pass a constant to lose the switch. Compile without fused
 * multiply-add. */
UL_FN double ul_draw_counted(const ul_fill *fill, ulpian_distribution distribution, int64_t position,
                             uint64_t counter) {
    const uint64_t bits = ul_mix(counter), stirred = ul_stir(counter);
    const uint64_t fraction = stirred >> 12 ^ stirred >> 43; /* bits >> 12, in fewer 32-bit operations */
    const double uniform = ul_signed_unit(fraction | 1);
    const int64_t period = fill->spec.period;
    double draw = uniform;
    switch (distribution) {
    case ULPIAN_NORMAL: draw = ul_normal(bits); break;
    case ULPIAN_RELU: draw = ul_max(0, ul_normal(bits)); break;
    case ULPIAN_SKEWED: draw = ul_rough_exp2(4.328125 * (ul_normal(bits) + uniform / 65536)); break;
    case ULPIAN_FLIPPED: draw = 2 * (position % period) < period ? ul_normal(bits) : -ul_normal(bits); break;
    case ULPIAN_CONSTANT: draw = 1; break;
    case ULPIAN_INTEGERS: {
        const double size = fabs(uniform) < 0.5 ? 1 : 2;
        draw = (bits & UINT32_MAX) < fill->share ? copysign(size, uniform) : 0;
        break;
    }
    case ULPIAN_OUTLIERS: draw = (ul_mix(bits) >> 32) < fill->share ? 100 * uniform : uniform; break;
    case ULPIAN_SPECIALS:
        if ((ul_mix(bits) >> 32) < fill->share)
            draw = fabs(uniform) < 0.4 ? (double)NAN : uniform * UL_INFINITY;
        break;
    case ULPIAN_SORTED: draw = ((double)(2 * (position % period) + 1) + uniform) / (double)period - 1; break;
    case ULPIAN_SPIKE: draw = position % period == period - 1 ? 1 : uniform * fill->spec.density; break;
    default: break;
    }
    return fill->spec.centre + fill->spec.spread * draw;
}

UL_FN double ul_draw(const ul_fill *fill, ulpian_distribution distribution, int64_t position) {
    if (distribution == ULPIAN_PERIODIC && fill->spec.density > 0x1p-60) {
        const int64_t within = position % fill->spec.period, cycle = (int64_t)rint(1 / fill->spec.density);
        position -= within - within % cycle;
    }
    return ul_draw_counted(fill, distribution, position, fill->key + ul_ticks(position));
}

#define UL_SCAN_KEY UL_GOLDEN

UL_FN uint64_t ul_fingerprint_counted(uint64_t bits, uint64_t counter) {
    return ul_mix(bits + counter);
}

/* Summed over a tensor, in any order. Changing any one element changes the sum. */
UL_FN uint64_t ul_fingerprint(uint64_t bits, int64_t offset) {
    return ul_fingerprint_counted(bits, UL_SCAN_KEY + ul_ticks(offset));
}

UL_FN uint64_t ul_poison(int size) {
    return UINT64_MAX >> (64 - 8 * size);
}

#endif
