/* Enough of HIP to run the GPU kernels on the CPU, so that their logic is tested where there is no GPU. */
#ifndef ULPIAN_TESTS_EMULATION_RUNTIME_H
#define ULPIAN_TESTS_EMULATION_RUNTIME_H

#include "core/scalar.h"

#include <stdlib.h>
#include <string.h>

#define UL_RUNTIME_NAME "emulation"
#define UL_GPU_TARGETS gfx90a
#define UL_ARGUMENT const
#define UL_BOUNDS(threads, blocks)
#define UL_SHUFFLE_XOR(value, bit) emulated_shuffle(value, bit)
#define UL_ANY(condition) emulated_any(condition)
#define UL_SAME_IN_WARP(value) (value)
#define UL_LOAD_ONCE(pointer) (*(pointer))
#define UL_DYNAMIC_SHARED(Type, name) static Type name
#define UL_ALLOW_SHARED(kernel, bytes) hipSuccess

// NOLINTBEGIN(bugprone-reserved-identifier): these are HIP's own names
#define __global__
#define __device__
#define __host__
#define __shared__ static

void __syncthreads();

inline uint16_t __ushort_as_half(unsigned short bits) {
    return bits;
}

inline float __half2float(uint16_t bits) {
    return ul_decode_f16(bits);
}
// NOLINTEND(bugprone-reserved-identifier)

inline void atomicMax(uint32_t *to, uint32_t value) {
    if (value > *to) *to = value;
}

struct emulated_index {
    unsigned x;
};
extern emulated_index threadIdx, blockIdx, blockDim, gridDim;

/* With the real alignment, so that a misaligned vector load fails under the sanitizer. */
struct __attribute__((aligned(16), may_alias)) uint4 {
    uint32_t x, y, z, w;
};
struct __attribute__((aligned(8), may_alias)) uint2 {
    uint32_t x, y;
};

struct double2 {
    double x, y;
};

/* Gives `word` to the thread's warp, and returns what all 32 gave. */
const uint64_t *emulated_exchange(uint64_t word);
/* Lets the other warps run. */
void emulated_poll();
/* `source` is the file that holds the kernel. See scheduler.hip for the faults that a test can give it. */
void emulated_launch(const char *source, int blocks, int count, void (*run)(const void *),
                     const void *closure);
extern bool emulated_votes_fail;

template <class T>
T emulated_shuffle(T value, unsigned bit) {
    uint64_t word = 0;
    memcpy(&word, &value, sizeof value);
    memcpy(&value, &emulated_exchange(word)[(threadIdx.x ^ bit) % 32], sizeof value);
    return value;
}

inline bool emulated_any(bool condition) {
    const uint64_t *all = emulated_exchange(condition);
    uint64_t any = 0;
    for (int lane = 0; lane < 32; lane++)
        any |= all[lane];
    return any && !emulated_votes_fail;
}

template <class Closure>
void emulated_launch(const char *source, int blocks, int threads, const Closure &closure) {
    emulated_launch(source, blocks, threads, [](const void *c) { (*(const Closure *)c)(); }, &closure);
}

#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...)                                         \
    ((void)(stream), emulated_launch(__BASE_FILE__, grid, block, [&] { kernel(__VA_ARGS__); }))

/* The instructions of ref_gpu/matrix_unit.h and ref_gpu/gate.h. */
#define UL_HAS_MATRIX_UNIT 1
#define UL_HAS_PANEL_PRODUCTS true
#define UL_SCALE_DOWN 16
#define ul_has_matrix_unit(kernel, shared_bytes) true
#define ul_rough_root sqrtf

struct Gate {
    int warps, arrived;
    uint32_t round;

    void prepare(int count) {
        *this = {count / 32, 0, 0};
    }

    /* Whole warps arrive, and must all see the same round. */
    void arrive() {
        emulated_exchange(0);
        if (threadIdx.x % 32 == 0 && ++arrived == warps) *this = {warps, 0, round + 1};
    }

    static void copy(void *to, const void *from, int bytes) {
        memcpy(to, from, bytes);
    }

    void await(uint32_t wanted) const {
        while (round % 2 == wanted % 2)
            emulated_poll();
    }
};

template <int>
void ul_shed_registers() {}
template <int>
void ul_claim_registers() {}

template <class Sum, class Word, class Product>
void emulated_multiply(Sum (&sum)[4], const Word (&left)[4], const Word (&right)[2], Product product) {
    const Word *own[] = {left, right};
    const Word *const *lanes[32];
    const uint64_t *all = emulated_exchange((uintptr_t)own);
    memcpy(lanes, all, sizeof lanes);
    const unsigned lane = threadIdx.x % 32;
    for (int e = 0; e < 4; e++)
        for (int t = 0; t < 4; t++)
            for (int half = 0; half < 2; half++)
                sum[e] += product(lanes[lane / 4 * 4 + t][0][2 * half + e / 2],
                                  lanes[(lane % 4 * 2 + e % 2) * 4 + t][1][half]);
    emulated_exchange(0);
}

inline void ul_multiply_f64(double (&sum)[4], const double (&left)[4], const double (&right)[2]) {
    emulated_multiply(sum, left, right, [](double a, double b) { return a * b; });
}

inline void ul_multiply_bf16(float (&sum)[4], const uint32_t (&left)[4], const uint32_t (&right)[2]) {
    emulated_multiply(sum, left, right, [](uint32_t a, uint32_t b) {
        return ul_decode_bf16(a & 0xFFFF) * ul_decode_bf16(b & 0xFFFF) +
               ul_decode_bf16(a >> 16) * ul_decode_bf16(b >> 16);
    });
}

/* Calls `add` on each of the thread's sums, with each 16 bytes of its row and of its column. */
template <class Add>
void emulated_panels(uint32_t (&sums)[128], const void *left, const void *right, Add add) {
    const size_t lane = threadIdx.x % 32;
    for (size_t e = 0; e < 128; e++) {
        const size_t row = (size_t)threadIdx.x / 32 % 4 * 16 + e / 2 % 2 * 8 + lane / 4;
        const size_t column = e / 4 * 8 + lane % 4 * 2 + e % 2;
        for (size_t k = 0; k < 8; k++)
            add(sums[e], (const uint4 *)left + row / 8 * 64 + k * 8 + row % 8,
                (const uint4 *)right + column / 8 * 64 + k * 8 + column % 8);
    }
}

struct PanelsOfInt8 {
    void operator()(uint32_t (&sums)[128], const void *left, const void *right) const {
        emulated_panels(sums, left, right, [](uint32_t &sum, const void *a, const void *b) {
            int part = 0;
            for (int i = 0; i < 16; i++)
                part += ((const int8_t *)a)[i] * ((const int8_t *)b)[i];
            sum += part;
        });
    }
};

struct PanelsOfBf16 {
    void operator()(uint32_t (&sums)[128], const void *left, const void *right) const {
        emulated_panels(sums, left, right, [](uint32_t &sum, const void *a, const void *b) {
            float part = 0;
            for (int i = 0; i < 8; i++)
                part += ul_decode_bf16(((const uint16_t *)a)[i]) * ul_decode_bf16(((const uint16_t *)b)[i]);
            sum = ul_float_bits(ul_float(sum) + part);
        });
    }
};

inline uint32_t ul_lowest_bytes(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
    return a | b << 8 | c << 16 | (uint32_t)d << 24;
}

inline uint32_t ul_pair_bf16(float low, float high) {
    return ul_encode_bf16(low) | (uint32_t)ul_encode_bf16(high) << 16;
}

enum hipError_t {
    hipSuccess,
    hipErrorOutOfMemory,
    hipErrorIllegalAddress,
    hipErrorInvalidValue,
    hipErrorNoBinaryForGpu,
    hipErrorInvalidDeviceFunction,
    hipErrorInvalidImage,
    hipErrorInvalidKernelFile
};
enum {
    hipMemcpyDefault,
    hipDeviceAttributeMultiprocessorCount = 3,
    hipDeviceAttributeMaxSharedMemoryPerBlock = 227 << 10
};
using hipStream_t = void *;

struct hipDeviceProp_t {
    char name[32] = "emulated GPU";
    const char *gcnArchName = getenv("EMULATED_GPU_ARCH") ? getenv("EMULATED_GPU_ARCH") : "gfx90a:xnack-";
};

struct hipFuncAttributes {};

inline hipError_t hipFuncGetAttributes(hipFuncAttributes *, const void *) {
    return getenv("EMULATED_GPU_REFUSES_CODE") ? hipErrorInvalidDeviceFunction : hipSuccess;
}

inline hipError_t hipMalloc(void **memory, size_t bytes) {
    return posix_memalign(memory, 256, bytes) == 0 ? hipSuccess : hipErrorOutOfMemory;
}

inline hipError_t hipFree(void *memory) {
    free(memory);
    return hipSuccess;
}

inline const char *hipGetErrorString(hipError_t error) {
    if (error >= hipErrorNoBinaryForGpu) return "no kernel image";
    return error == hipErrorOutOfMemory ? "out of memory" : "an illegal memory access";
}

/* Tests of the harness break the device through the environment, for the rest of the process. */
inline hipError_t hipDeviceSynchronize() {
    return getenv("EMULATED_GPU_FAULTED") ? hipErrorIllegalAddress : hipSuccess;
}

inline hipError_t hipMemsetAsync(void *to, int byte, size_t bytes, hipStream_t) {
    if (!getenv("EMULATED_GPU_LOSES_WRITES")) memset(to, byte, bytes);
    return hipSuccess;
}

#define hipHostMalloc(memory, bytes, flags) hipMalloc(memory, bytes)
#define hipHostFree hipFree
#define hipMemcpyAsync(to, from, bytes, kind, stream) ((void)(stream), memcpy(to, from, bytes), hipSuccess)
#define hipMemGetInfo(free_bytes, total_bytes) (*(free_bytes) = *(total_bytes) = (size_t)4 << 30, hipSuccess)
#define hipGetDeviceCount(count) (*(count) = 1, hipSuccess)
#define hipGetDevice(index) (*(index) = 0, hipSuccess)
#define hipDeviceGetAttribute(value, attribute, index) ((void)(index), *(value) = (attribute), hipSuccess)
#define hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared)                        \
    (*(blocks) = 1, hipSuccess)
#define hipGetDeviceProperties(properties, index) hipSuccess
#define hipSetDevice(index) hipSuccess
#define hipGetLastError() hipSuccess
#define hipStreamSynchronize(stream) hipSuccess

#endif
