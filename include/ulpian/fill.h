/* Making, copying and fingerprinting test data. On a GPU, fill and convert are queued on the stream. */
#ifndef ULPIAN_FILL_H
#define ULPIAN_FILL_H

#include <ulpian/device.h>
#include <ulpian/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ULPIAN_UNIFORM,  /* in (-1, 1) */
    ULPIAN_NORMAL,   /* bell-shaped with deviation 1: the sum of four uniform draws */
    ULPIAN_CONSTANT, /* 1 */
    ULPIAN_INTEGERS, /* a share `density` is one of -2, -1, 1, 2, and the rest is 0 */
    ULPIAN_OUTLIERS, /* uniform, with a share `density` 100 times as large */
    ULPIAN_SPECIALS, /* uniform, with a share `density` NaN, infinity or minus infinity */
    ULPIAN_SORTED,   /* rises from -1 to 1 over each `period` elements */
    ULPIAN_SPIKE,    /* uniform times `density`, but 1 in the last of each `period` elements */
    ULPIAN_RELU,     /* normal, with 0 for what is negative */
    ULPIAN_SKEWED,   /* about exp(3 * normal) */
    ULPIAN_PERIODIC, /* uniform; each `period` elements repeat their first 1 / `density` */
    ULPIAN_FLIPPED,  /* normal, negated in the second half of each `period` elements */
    ULPIAN_DISTRIBUTIONS
} ulpian_distribution;

/* Each element is centre + spread * draw, rounded once. */
typedef struct {
    ulpian_distribution distribution;
    uint64_t seed;
    double centre, spread;
    double density;
    int64_t period; /* counts elements in row-major order; 0 is the whole tensor */
} ulpian_fill_spec;

/*
 * An element's bits depend on the spec, the type and its row-major position alone: not on the layout, the
 * device, the thread count or the release. An axis of stride 0 is filled at index 0. Where elements overlap
 * otherwise, the tensor's whole span is filled as one row.
 */
ULPIAN_API ulpian_status ulpian_fill(const ulpian_device *device, const ulpian_tensor *tensor,
                                     const ulpian_fill_spec *spec, ulpian_error *error);

/* Copies between tensors of one shape and any types and layouts, rounding once. Within a type, bits are kept.
 */
ULPIAN_API ulpian_status ulpian_convert(const ulpian_device *device, const ulpian_tensor *to,
                                        const ulpian_tensor *from, ulpian_error *error);

/* Memory set to this byte reads as NaN in every type. */
#define ULPIAN_POISON 0xFF

typedef struct {
    uint64_t checksum; /* of each element's bits and offset */
    int64_t poisoned;  /* elements whose bytes are all ULPIAN_POISON */
} ulpian_scan_result;

/* Scans `count` tensors, with one wait for the device. */
ULPIAN_API ulpian_status ulpian_scan(const ulpian_device *device, int count, const ulpian_tensor *tensors,
                                     ulpian_scan_result *results, ulpian_error *error);

#ifdef __cplusplus
}
#endif
#endif
