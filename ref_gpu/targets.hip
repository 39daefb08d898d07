/* Every file of the module is compiled for the same targets, so an empty kernel here stands for them all. */
#include "ref_gpu/targets.h"

#include <stdio.h>
#include <string.h>

#define QUOTED(text) #text
#define EXPANDED(macro) QUOTED(macro)

namespace {

constexpr char BUILT[] = EXPANDED(UL_GPU_TARGETS);

__global__ void empty_kernel() {}

/* As the build option spells it. */
struct Target {
    char name[32];
};

#ifdef __CUDACC__
constexpr char OPTION[] = "nvidia_targets", PREFIX[] = "sm_";

/* The last three: there is PTX, but the driver is older than the toolkit, or cannot or may not compile it. */
constexpr hipError_t NO_CODE[] = {cudaErrorNoKernelImageForDevice, cudaErrorInvalidDeviceFunction,
                                  cudaErrorUnsupportedPtxVersion, cudaErrorJitCompilerNotFound,
                                  cudaErrorJitCompilationDisabled};

Target target_of(const hipDeviceProp_t &properties) {
    Target target;
    snprintf(target.name, sizeof target.name, "%d%d", properties.major, properties.minor);
    return target;
}
#else
constexpr char OPTION[] = "amd_targets", PREFIX[] = "";

constexpr hipError_t NO_CODE[] = {hipErrorNoBinaryForGpu, hipErrorInvalidDeviceFunction, hipErrorInvalidImage,
                                  hipErrorInvalidKernelFile};

/* Without the features that follow it, as in gfx90a:sramecc+:xnack-. */
Target target_of(const hipDeviceProp_t &properties) {
    Target target;
    const char *name = properties.gcnArchName;
    snprintf(target.name, sizeof target.name, "%.*s", (int)strcspn(name, ":"), name);
    return target;
}
#endif

} // namespace

hipError_t ul_find_code([[maybe_unused]] int index) {
#ifndef __CUDACC__
    /* Some HIP runtimes abort when asked for a kernel that has no code, so the names are compared first. */
    hipDeviceProp_t properties;
    UL_HIP(hipGetDeviceProperties(&properties, index));
    if (!strstr(BUILT, target_of(properties).name) && !strstr(BUILT, "generic") && !strstr(BUILT, "spirv"))
        return hipErrorNoBinaryForGpu;
#endif
    [[maybe_unused]] hipFuncAttributes attributes;
    return hipFuncGetAttributes(&attributes, (const void *)empty_kernel);
}

bool ul_means_no_code(hipError_t code) {
    for (const hipError_t one : NO_CODE)
        if (code == one) return true;
    return false;
}

ulpian_status ul_explain_no_code(int index, hipError_t code, ulpian_error *error) {
    (void)hipGetLastError();
    if (!error) return ULPIAN_NO_DEVICE;
    hipDeviceProp_t properties = {};
    (void)hipGetDeviceProperties(&properties, index);
    const Target target = target_of(properties);
    snprintf(
        error->message, sizeof error->message,
        "this build of Ulpian has no code for GPU %d, %.60s (%s%s). Build it again with -D%s=%s, or with "
        "pip's -Csetup-args=-D%s=%s. It was built for %.120s (%.60s)",
        index, properties.name, PREFIX, target.name, OPTION, target.name, OPTION, target.name, BUILT,
        hipGetErrorString(code));
    return ULPIAN_NO_DEVICE;
}
