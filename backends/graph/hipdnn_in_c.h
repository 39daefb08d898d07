/* hipdnn_backend.h is C but for two constexpr constants, and leaves out two enumerations that it takes. */
#ifndef ULPIAN_BACKENDS_HIPDNN_IN_C_H
#define ULPIAN_BACKENDS_HIPDNN_IN_C_H

#define constexpr static const
#include <HipdnnBackendPluginLoadingMode.h>
#include <HipdnnBackendPluginUnloadingMode.h>
#undef constexpr

#include <HipdnnNormFwdPhase.h>
#include <HipdnnPointwiseMode.h>
#include <hipdnn_backend.h>

#endif
