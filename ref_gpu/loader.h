#ifndef ULPIAN_REF_GPU_LOADER_H
#define ULPIAN_REF_GPU_LOADER_H

#include "core/engine.h"

/* The engine of the first GPU module that finds a device. ULPIAN_NO_DEVICE says what each one lacked.
 * Nothing that it computes is self-tested: compare/selftest/tested.h adds that. */
ulpian_status ul_load_gpu_engine(const ul_engine **engine, ulpian_error *error);

#endif
