/* A packet holds raw bits until an element is used, so that all of its loads are in flight at once. */
#ifndef ULPIAN_REF_GPU_PACKET_H
#define ULPIAN_REF_GPU_PACKET_H

#include "ref_gpu/element.h"
#include "ref_gpu/space.h"

#include <type_traits>

/* In the place of a type: each tensor has its own, but none is f64. */
constexpr ulpian_dtype MIXED = (ulpian_dtype)(ULPIAN_BF16 + 1);

/* A mask of the first `count` runs or elements. */
UL_DEVICE uint32_t ul_first(int count) {
    return (1U << count) - 1;
}

/* Whether the data will be read again soon. */
enum Reuse { AGAIN, ONCE };

template <Reuse REUSE, class Word>
UL_DEVICE Word ul_fetch(const void *from) {
    return REUSE == ONCE ? UL_LOAD_ONCE((const Word *)from) : *(const Word *)from;
}

/* A word full of ones. */
UL_DEVICE uint32_t ul_ones(ulpian_dtype dtype) {
    return dtype == ULPIAN_F16 ? 0x3C003C00U : dtype == ULPIAN_BF16 ? 0x3F803F80U : 0x3F800000U;
}

/* SIZE elements in runs of WIDTH. Run i is `within(i)` past `start`. Those not in `runs` read as 0, or as 1
 * with `ones`. */
template <int WIDTH, int SIZE, ulpian_dtype TYPE>
struct Packet {
    static constexpr bool PAIRS = TYPE != ULPIAN_F32 && WIDTH > 1;
    static constexpr int WORDS = PAIRS ? WIDTH / 2 : WIDTH;
    using Bits = std::conditional_t<TYPE == ULPIAN_F32, uint32_t, uint16_t>;
    uint32_t word[SIZE / WIDTH][WORDS];

    template <Reuse REUSE, class Within>
    UL_DEVICE void load(const ul_port &port, int64_t start, Within within, uint32_t runs, bool ones = false,
                        ulpian_dtype dtype = TYPE) {
        const Bits *from = ul_kept((const Bits *)port.data + start);
        UNROLLED (run, SIZE / WIDTH)
            read_run<REUSE>(run, from + within(run), runs >> run & 1, ones ? ul_ones(dtype) : 0);
    }

    template <Reuse REUSE>
    UL_DEVICE void read_run(int run, const void *from, bool exists, uint32_t absent = 0) {
        uint32_t *to = word[run];
        UNROLLED (i, WORDS)
            to[i] = absent;
        if (!exists) return;
        if constexpr (WORDS == 4) {
            const uint4 four = ul_fetch<REUSE, uint4>(from);
            to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
        } else if constexpr (WORDS == 2) {
            const uint2 two = ul_fetch<REUSE, uint2>(from);
            to[0] = two.x, to[1] = two.y;
        } else {
            to[0] = ul_fetch<REUSE, Bits>(from);
        }
    }

    UL_DEVICE double operator[](int i) const {
        return narrow(i);
    }

    UL_DEVICE float narrow(int i) const {
        const uint32_t bits = word[i / WIDTH][PAIRS ? i % WIDTH / 2 : i % WIDTH];
        const bool high = PAIRS && i % 2;
        if (TYPE == ULPIAN_F16) return ul_widen_f16(high ? bits >> 16 : bits);
        return ul_float(TYPE == ULPIAN_F32 ? bits : high ? bits & 0xFFFF0000U : bits << 16);
    }
};

/* The type is looked at for each element, so that no load waits for another. */
template <int WIDTH, int SIZE>
struct Packet<WIDTH, SIZE, MIXED> {
    uint32_t word[SIZE / WIDTH][WIDTH];
    ulpian_dtype dtype;

    template <Reuse REUSE, class Within>
    UL_DEVICE void load(const ul_port &port, int64_t start, Within within, uint32_t runs, bool ones = false) {
        auto as = [&](auto packet) {
            packet.template load<REUSE>(port, start, within, runs, ones, dtype);
            UNROLLED (run, SIZE / WIDTH)
                UNROLLED (i, WIDTH)
                    word[run][i] = i < packet.WORDS ? packet.word[run][i] : 0;
        };
        dtype = port.dtype;
        if (dtype == ULPIAN_F16 || dtype == ULPIAN_BF16)
            as(Packet<WIDTH, SIZE, ULPIAN_BF16>{});
        else
            as(Packet<WIDTH, SIZE, ULPIAN_F32>{});
    }

    UL_DEVICE double operator[](int i) const {
        return narrow(i);
    }

    UL_DEVICE float narrow(int i) const {
        const uint32_t *run = word[i / WIDTH];
        const uint32_t pair = run[i % WIDTH / 2];
        const uint32_t half = i % WIDTH % 2 ? pair & 0xFFFF0000U : pair << 16;
        const uint32_t bits = dtype == ULPIAN_BF16 ? half : run[i % WIDTH];
        const float f16 = ul_widen_f16(i % WIDTH % 2 ? pair >> 16 : pair);
        return ul_select(dtype == ULPIAN_F16, f16, ul_float(bits));
    }
};

template <int SIZE>
struct Packet<1, SIZE, ULPIAN_NONE> {
    double value[SIZE];

    template <Reuse, class Within>
    UL_DEVICE void load(const ul_port &port, int64_t start, Within within, uint32_t runs, bool ones = false) {
        ul_with_type(port.dtype, [&](ulpian_dtype type) {
            UNROLLED (i, SIZE)
                value[i] = runs >> i & 1 ? ul_gpu_load(type, port.data, start + within(i)) : ones;
        });
    }

    UL_DEVICE double operator[](int i) const {
        return value[i];
    }
};

/* Whether `got(i)` are the numbers with these bits. */
template <class Got, int N>
UL_DEVICE bool ul_holds(Got got, ulpian_dtype dtype, const uint16_t (&bits)[N]) {
    bool same = true;
    UNROLLED (i, N)
        same &= (dtype == ULPIAN_F16 ? ul_widen_f16(bits[i]) : ul_float((uint32_t)bits[i] << 16)) == got(i);
    return same;
}

/* Four elements of a packet. */
template <int WIDTH, int SIZE, ulpian_dtype TYPE>
struct QuadOf {
    const Packet<WIDTH, SIZE, TYPE> &packet;
    int first;

    UL_DEVICE auto operator()(int i) const {
        if constexpr (TYPE == ULPIAN_NONE)
            return packet[first + i];
        else
            return packet.narrow(first + i);
    }
};

template <int WIDTH, int SIZE, ulpian_dtype TYPE>
UL_DEVICE QuadOf<WIDTH, SIZE, TYPE> ul_quad_of(const Packet<WIDTH, SIZE, TYPE> &packet, int first = 0) {
    return {packet, first};
}

template <int WIDTH, int SIZE, ulpian_dtype TYPE,
          class = std::enable_if_t<TYPE != ULPIAN_NONE && TYPE != ULPIAN_F32>>
UL_DEVICE bool ul_holds(QuadOf<WIDTH, SIZE, TYPE> got, ulpian_dtype, const uint16_t (&bits)[QUAD]) {
    const auto *word = got.packet.word + got.first / WIDTH;
    uint32_t differ = 0;
    if constexpr (WIDTH == 1)
        UNROLLED (i, QUAD)
            differ |= word[i][0] ^ bits[i];
    else
        FOR_UNROLLED (int i = 0; i < QUAD; i += 2)
            differ |= word[0][i / 2] ^ (bits[i] | (uint32_t)bits[i + 1] << 16);
    return differ == 0;
}

#endif
