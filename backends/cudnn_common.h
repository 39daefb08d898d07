/* What the adapters of cuDNN's two APIs share. */
#ifndef ULPIAN_BACKENDS_CUDNN_COMMON_H
#define ULPIAN_BACKENDS_CUDNN_COMMON_H

#include <cudnn.h>
#include <stdio.h>

/* cuDNN answers "not supported" or "bad parameter" to what it does not do. */
static inline bool ul_cudnn_refused(cudnnStatus_t status) {
    const int category = CUDNN_STATUS_CATEGORY(status);
    return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
}

static inline const char *ul_cudnn_version(void) {
    static char text[64];
    const size_t number = cudnnGetVersion();
    snprintf(text, sizeof text, "cuDNN %zu.%zu.%zu", number / 10000, number / 100 % 100, number % 100);
    return text;
}

#endif
