/*
 * NVIDIA's libraries and AMD's are twins that differ mostly in a prefix, so each adapter is one file that is
 * compiled for both. UL_AMD chooses.
 */
#ifndef ULPIAN_BACKENDS_GPU_H
#define ULPIAN_BACKENDS_GPU_H

#include "backends/adapter.h"

#include <string.h>

#ifdef UL_AMD
#include <hip/hip_runtime_api.h>
#define TWIN(nvidia, amd) amd
#else
#include <cuda_runtime_api.h>
#define TWIN(nvidia, amd) nvidia
#endif

/* Indexed by ulpian_dtype. */
#define UL_TYPE_TABLE(f64, f32, f16, bf16)                                                                   \
    {[ULPIAN_F64] = (f64), [ULPIAN_F32] = (f32), [ULPIAN_F16] = (f16), [ULPIAN_BF16] = (bf16)}

/* A library's handle belongs to the device that is current when it is made. */
static inline ulpian_status ul_select_gpu(const ulpian_device *device, ulpian_error *error) {
    const int status = TWIN(cudaSetDevice, hipSetDevice)(device->index);
    if (status == 0) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_NO_DEVICE, "no " TWIN("NVIDIA", "AMD") " GPU %d: %s", device->index,
                       TWIN(cudaGetErrorString, hipGetErrorString)(status));
}

/* Scaling factors are passed in the type of the arithmetic. */
typedef union {
    float f32;
    double f64;
} ul_scalar;

static inline ul_scalar ul_scalar_for(ulpian_dtype data, double value) {
    return data == ULPIAN_F64 ? (ul_scalar){.f64 = value} : (ul_scalar){.f32 = (float)value};
}

/* MI200's matrix units flush 16-bit subnormals. */
static inline void ul_declare_matrix_units(const ulpian_device *device, const ulpian_problem *p,
                                           ulpian_contract *contract) {
    ulpian_device_info info;
    if (TWIN(false, true) && ulpian_dtype_size(p->desc.t[ULPIAN_A].dtype) == 2 &&
        ulpian_device_query(device, &info, NULL) == ULPIAN_OK && strstr(info.name, "MI2"))
        contract->flush = ULPIAN_FLUSH_ALL;
}

#endif
