/* Loads and stores. A packet holds raw bits until an element is used, so that all of its loads are in flight
 * at once. */
#ifndef ULPIAN_REF_GPU_PACKET_H
#define ULPIAN_REF_GPU_PACKET_H

#include "ref_gpu/space.h"

#include <type_traits>

enum { QUAD = 4 };

constexpr uint32_t LARGE = ULPIAN_BIT(ULPIAN_X) | ULPIAN_BIT(ULPIAN_DY) | ULPIAN_BIT(ULPIAN_Y) |
                           ULPIAN_BIT(ULPIAN_DX) | (ULPIAN_BIT(ULPIAN_D + 1) - ULPIAN_BIT(ULPIAN_A));

/* In the place of a type: each tensor has its own, but none is f64. */
constexpr ulpian_dtype MIXED = (ulpian_dtype)(ULPIAN_BF16 + 1);

/* A mask of the first `count` runs or elements. */
UL_DEVICE uint32_t ul_first(int count) {
    return (1U << count) - 1;
}

/*
 * RUNS runs of WIDTH adjacent elements. The large tensors have the type LARGE, and the others that are read
 * by packets have the type SMALL. The general shape takes any types, and any sizes.
 */
template <int WIDTH_, int RUNS_, ulpian_dtype LARGE_, ulpian_dtype SMALL_>
struct Shape {
    static constexpr int WIDTH = WIDTH_, RUNS = RUNS_, SIZE = WIDTH_ * RUNS_;
    static constexpr ulpian_dtype LARGE = LARGE_, SMALL = SMALL_;
    static constexpr bool GENERAL = LARGE_ == ULPIAN_NONE, TYPED = !GENERAL && LARGE_ != MIXED;
    static constexpr uint32_t FULL = (1U << RUNS) - 1;
    using Index = std::conditional_t<GENERAL, int64_t, uint32_t>; /* of a box */

    static UL_DEVICE bool has(uint32_t runs, int i) {
        return runs >> i / WIDTH & 1;
    }

    static UL_DEVICE uint32_t runs_of_quad(int first) {
        return ul_first(QUAD / WIDTH) << first / WIDTH;
    }

    /* A bit for each of the elements from `first` to `first + 3`. */
    static UL_DEVICE uint32_t quad_mask(uint32_t runs, int first) {
        return WIDTH == 1 ? runs >> first & ul_first(QUAD) : has(runs, first) ? ul_first(QUAD) : 0;
    }
};

template <ulpian_dtype LARGE, ulpian_dtype SMALL>
using VectorShape = Shape<QUAD, 4, LARGE, SMALL>;
template <ulpian_dtype LARGE, ulpian_dtype SMALL>
using ScalarShape = Shape<1, 16, LARGE, SMALL>;
using GeneralShape = Shape<1, QUAD, ULPIAN_NONE, ULPIAN_NONE>;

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

/* To f16 or bf16. For any value but NaN, the same bits as ul_store, through an instruction where there is
 * one. */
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
        UNROLLED (i, QUAD / 2)
            differ |= word[0][i] ^ (bits[2 * i] | (uint32_t)bits[2 * i + 1] << 16);
    return differ == 0;
}

template <class S>
using LargePacket = Packet<S::WIDTH, S::SIZE, S::LARGE>;

/* Small tensors stay in cache, so they are read four elements at a time, just before their use. */
template <class S>
using SmallQuad = Packet<S::WIDTH, QUAD, S::SMALL>;

#endif
