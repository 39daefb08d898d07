/* The HIP calls and intrinsics in use, mapped onto CUDA under nvcc. No kernel assumes the wave size. */
#ifndef ULPIAN_REF_GPU_RUNTIME_H
#define ULPIAN_REF_GPU_RUNTIME_H

#if defined(UL_GPU_EMULATION)
#include UL_GPU_EMULATION
#elif defined(__CUDACC__)
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define UL_RUNTIME_NAME "cuda"
#define hipDeviceAttributeMaxSharedMemoryPerBlock cudaDevAttrMaxSharedMemoryPerBlockOptin
#define hipDeviceAttributeMultiprocessorCount cudaDevAttrMultiProcessorCount
#define hipDeviceGetAttribute cudaDeviceGetAttribute
#define hipDeviceProp_t cudaDeviceProp
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipErrorInvalidValue cudaErrorInvalidValue
#define hipErrorOutOfMemory cudaErrorMemoryAllocation
#define hipError_t cudaError_t
#define hipFree cudaFree
#define hipFuncAttributes cudaFuncAttributes
#define hipFuncGetAttributes cudaFuncGetAttributes
#define hipGetDevice cudaGetDevice
#define hipGetDeviceCount cudaGetDeviceCount
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipGetLastError cudaGetLastError
#define hipHostFree cudaFreeHost
#define hipHostMalloc cudaHostAlloc
#define hipMalloc cudaMalloc
#define hipMemGetInfo cudaMemGetInfo
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDefault cudaMemcpyDefault
#define hipMemsetAsync cudaMemsetAsync
#define hipOccupancyMaxActiveBlocksPerMultiprocessor cudaOccupancyMaxActiveBlocksPerMultiprocessor
#define hipSetDevice cudaSetDevice
#define hipStreamSynchronize cudaStreamSynchronize
#define hipStream_t cudaStream_t
#define hipSuccess cudaSuccess
#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...)                                         \
    kernel<<<grid, block, shared, stream>>>(__VA_ARGS__)

#define UL_ARGUMENT const __grid_constant__
#define UL_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#define UL_SHUFFLE_XOR(value, bit) __shfl_xor_sync(0xFFFFFFFFU, value, bit, 32)
#define UL_ANY(condition) __any_sync(0xFFFFFFFFU, condition)
#define UL_SAME_IN_WARP(value) __shfl_sync(0xFFFFFFFFU, value, 0) /* so it can live in a uniform register */
#define UL_LOAD_ONCE(pointer) __ldcs(pointer)
#define UL_ALLOW_SHARED(kernel, bytes)                                                                       \
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)
#else
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#define UL_RUNTIME_NAME "hip"
#define UL_ARGUMENT const
#define UL_BOUNDS(threads, blocks) __launch_bounds__((threads) + 0 * (blocks)) /* or hipcc warns: unused */
#define UL_SHUFFLE_XOR(value, bit) __shfl_xor(value, bit, 32)
#define UL_ANY(condition) __any(condition)
#define UL_SAME_IN_WARP(value) (value)
#define UL_LOAD_ONCE(pointer) (*(pointer))
#define UL_ALLOW_SHARED(kernel, bytes) hipSuccess
#endif

#ifndef UL_DYNAMIC_SHARED
#define UL_DYNAMIC_SHARED(Type, name)                                                                        \
    extern __shared__ uint4 ul_dynamic_shared[];                                                             \
    Type &name = *(Type *)ul_dynamic_shared
#endif

#define UL_DEVICE __device__ inline __attribute__((always_inline))
#define UL_COLD __device__ __attribute__((noinline, unused))
/* In a rare branch: keeps its work, and its loads, from being done up front by every thread. */
#define UL_KEEP_BRANCH() asm volatile("" ::: "memory")
#define FOR_UNROLLED(...) _Pragma("unroll") for (__VA_ARGS__)
#define FOR_ROLLED(...) _Pragma("unroll 1") for (__VA_ARGS__)
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a declarator
#define UNROLLED(i, count) FOR_UNROLLED (int i = 0; i < (count); i++)

/* What leads to `value` is not done again later, and what follows from it is not done earlier. */
UL_DEVICE double ul_kept(double value) {
#ifdef __CUDA_ARCH__
    asm volatile("" : "+d"(value));
#endif
    return value;
}

/* An address in global memory, to which several offsets are added. */
template <class T>
UL_DEVICE const T *ul_kept(const T *address) {
#ifdef __CUDA_ARCH__
    asm("" : "+l"(address));
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

/* Never a branch. */
UL_DEVICE float ul_select(bool first, float a, float b) {
#ifdef __CUDA_ARCH__
    asm("{.reg .pred p; setp.ne.u32 p, %2, 0; selp.f32 %0, %0, %1, p;}" : "+f"(a) : "f"(b), "r"((int)first));
    return a;
#else
    return first ? a : b;
#endif
}

UL_DEVICE void ul_prefetch([[maybe_unused]] const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

#endif
