/* Whether this build has code for a GPU, and what to do if not. */
#ifndef ULPIAN_REF_GPU_TARGETS_H
#define ULPIAN_REF_GPU_TARGETS_H

#include "ref_gpu/gpu.h"

/* Succeeds if the current device, which has this index, can load the kernels. */
hipError_t ul_find_code(int index);

bool ul_means_no_code(hipError_t code);

/* Names the GPU, its architecture and the option that builds for it. Returns ULPIAN_NO_DEVICE. */
ulpian_status ul_explain_no_code(int index, hipError_t code, ulpian_error *error);

#endif
