/*
 * Exact products from 8-bit ones (Ozaki's second scheme). Over its lowest set bit, a matrix of floats is one
 * of integers. Their product is taken modulo each of several coprime numbers of 8 bits, and the Chinese
 * remainder theorem gives it back, if the product of those moduli is more than twice its size.
 */
#ifndef ULPIAN_REF_GPU_RESIDUES_H
#define ULPIAN_REF_GPU_RESIDUES_H

#include "ref_gpu/multiply_plan.h"

constexpr int MOST_MODULI = 15, LIMBS = 3, LIMB_BITS = 40;

/* Sums of that many products of two residues stay within 2^29. */
constexpr int MOST_RESIDUE_DEPTH = 1 << 15;

/* The bits that some floats use. Zeroed, it is that of zeros. */
struct BitRange {
    uint32_t largest; /* the bits of a magnitude, which are highest for NaN */
    uint32_t finest;  /* those of the value of a lowest set bit, negated */

    UL_DEVICE void add(float value) {
        const uint32_t size = ul_float_bits(fabsf(value));
        const uint32_t lowest = size << 9 ? ul_float_bits(fabsf(value) - ul_float(size & (size - 1))) : size;
        largest = size > largest ? size : largest;
        finest = 0 - lowest > finest ? 0 - lowest : finest;
    }

    double unit() const {
        return finest ? ul_float(0 - finest) : 1;
    }

    double largest_integer() const {
        return ul_float(largest) / unit();
    }
};

struct Modulus {
    Divisor divisor;
    double inverse;
    double weight[LIMBS]; /* 1 modulo this one and 0 modulo the others, in the product's unit */

    /* In the lowest byte, from -128 to 127. `low` is the low word of `integer`, which is below 2^52. */
    UL_DEVICE uint32_t of_factor(double integer, uint32_t low) const {
        return low - (uint32_t)ul_bits(fma(integer, inverse, 0x1.8p52)) * divisor.value;
    }

    /* From 0 to 255. */
    UL_DEVICE uint32_t of_sum(uint32_t sum) const {
        uint32_t positive = sum + (divisor.value << 22);
        return divisor.divide(positive);
    }
};

/* Large integers are split into limbs, the highest first, so short that their sums here are exact. */
struct Moduli {
    int count; /* 0 if the factors span too many bits, or are not finite */
    Modulus each[MOST_MODULI];
    double all[LIMBS], inverse; /* of their product */
    double scale[2];            /* what makes integers of a and of b */

    /* From the sum of the residues times their weights. */
    UL_DEVICE double restore(const double (&limbs)[LIMBS]) const {
        const double excess = fma(limbs[0], inverse, 0x1.8p52) - 0x1.8p52;
        double value = fma(-excess, all[0], limbs[0]);
        for (int i = 1; i < LIMBS; i++)
            value += fma(-excess, all[i], limbs[i]);
        return value;
    }
};

__extension__ typedef unsigned __int128 Wide;

static inline void ul_split_limbs(Wide number, Wide largest, double unit, double (&limbs)[LIMBS]) {
    int shift = ilogb((double)largest) + 1;
    for (double &limb : limbs) {
        shift = (int)ul_greater(shift - LIMB_BITS, 0);
        limb = ldexp((double)(uint64_t)(number >> shift), shift) * unit;
        number -= number >> shift << shift;
    }
}

static inline Moduli ul_choose_moduli(BitRange a, BitRange b, int64_t depth) {
    static const uint32_t coprime[MOST_MODULI] = {256, 255, 253, 251, 247, 241, 239, 233,
                                                  229, 227, 223, 217, 211, 199, 197};
    if (!(a.largest_integer() < 0x1p52 && b.largest_integer() < 0x1p52)) return {};
    /* The margin is for `restore`, which tells the multiple from the highest limb alone. */
    const double needed = 2.001 * (double)depth * a.largest_integer() * b.largest_integer();
    Moduli moduli = {};
    Wide all = 1;
    do {
        if (moduli.count == MOST_MODULI) return {};
        all *= coprime[moduli.count++];
    } while ((double)all < needed);

    const double unit = a.unit() * b.unit();
    for (int i = 0; i < moduli.count; i++) {
        const Wide others = all / coprime[i];
        const uint32_t residue = (uint32_t)(others % coprime[i]);
        uint32_t times = 1;
        while (times * residue % coprime[i] != 1)
            times++;
        moduli.each[i] = {Divisor(coprime[i]), 1.0 / coprime[i], {}};
        ul_split_limbs(others * times, all, unit, moduli.each[i].weight);
    }
    ul_split_limbs(all, all, unit, moduli.all);
    moduli.inverse = 1 / ((double)all * unit);
    moduli.scale[0] = 1 / a.unit();
    moduli.scale[1] = 1 / b.unit();
    return moduli;
}

#endif
