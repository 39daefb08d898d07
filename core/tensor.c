#include "core/overlap.h"
#include "core/scalar.h"
#include "core/text.h"

#include <stdckdint.h>
#include <strings.h>

#define MAX_ELEMENTS (INT64_C(1) << 48)
#define MAX_SPAN (INT64_C(1) << 56)

static const char *const DTYPE_NAMES[][4] = {
    [ULPIAN_NONE] = {"none"},
    [ULPIAN_F64] = {"f64", "fp64", "float64", "double"},
    [ULPIAN_F32] = {"f32", "fp32", "float32", "float"},
    [ULPIAN_F16] = {"f16", "fp16", "float16", "half"},
    [ULPIAN_BF16] = {"bf16", "bfp16", "bfloat16"},
};

static bool is_dtype(ulpian_dtype dtype) {
    return dtype >= ULPIAN_F64 && dtype <= ULPIAN_BF16;
}

size_t ulpian_dtype_size(ulpian_dtype dtype) {
    return is_dtype(dtype) ? (size_t)ul_size(dtype) : 0;
}

const char *ulpian_dtype_name(ulpian_dtype dtype) {
    return DTYPE_NAMES[is_dtype(dtype) ? dtype : ULPIAN_NONE][0];
}

ulpian_dtype ulpian_dtype_from_name(const char *name) {
    for (ulpian_dtype dtype = ULPIAN_F64; dtype <= ULPIAN_BF16; dtype++)
        for (int i = 0; i < 4 && DTYPE_NAMES[dtype][i]; i++)
            if (strcasecmp(name, DTYPE_NAMES[dtype][i]) == 0) return dtype;
    return ULPIAN_NONE;
}

double ulpian_round(ulpian_dtype dtype, double value) {
    switch (dtype) {
    case ULPIAN_F32: return (float)value;
    case ULPIAN_F16: return ul_decode_f16(ul_encode_f16(value));
    case ULPIAN_BF16: return ul_decode_bf16(ul_encode_bf16(value));
    default: return value;
    }
}

double ulpian_ulp(ulpian_dtype dtype, double value) {
    return ul_ulp(dtype, value);
}

/* The axis at `depth`, counted from the innermost. */
static int axis_at(ulpian_layout layout, int rank, int depth) {
    if (layout == ULPIAN_COLUMN_MAJOR) return depth;
    if (layout == ULPIAN_ROW_MAJOR || rank < 3 || depth == rank - 1) return rank - 1 - depth;
    return depth == 0 ? 1 : rank - depth;
}

ulpian_tensor ulpian_tensor_packed(void *data, ulpian_dtype dtype, int rank, const int64_t *dims,
                                   ulpian_layout layout) {
    ulpian_tensor tensor = {.data = data, .dtype = dtype, .rank = rank};
    int64_t stride = 1;
    for (int depth = 0; depth < rank && rank <= ULPIAN_MAX_RANK; depth++) {
        const int axis = axis_at(layout, rank, depth);
        tensor.dims[axis] = dims[axis];
        tensor.strides[axis] = stride;
        if (ckd_mul(&stride, stride, ul_greater(dims[axis], 1))) stride = INT64_MAX;
    }
    return tensor;
}

static ulpian_status validate_sizes(const ulpian_tensor *tensor, const char *name, ulpian_error *error) {
    int64_t elements = 1;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->dims[i] < 0)
            return ulpian_fail(error, ULPIAN_INVALID, "%s has shape %s: an extent must not be negative", name,
                               ul_shape(tensor).text);
        if (ckd_mul(&elements, elements, ul_greater(tensor->dims[i], 1)) || elements > MAX_ELEMENTS)
            return ulpian_fail(error, ULPIAN_INVALID,
                               "%s has shape %s: its size overflows the limit of 2^48 elements", name,
                               ul_shape(tensor).text);
    }
    int64_t span = 0;
    for (int i = 0; i < tensor->rank; i++) {
        int64_t reach = 0;
        if (tensor->dims[i] > 1 && (ckd_mul(&reach, tensor->dims[i] - 1, tensor->strides[i]) ||
                                    reach > MAX_SPAN - span || reach < span - MAX_SPAN))
            return ulpian_fail(
                error, ULPIAN_INVALID,
                "%s has shape %s and strides %s: its span overflows the limit of 2^56 elements", name,
                ul_shape(tensor).text, ul_strides(tensor).text);
        span += ul_magnitude(reach);
    }
    return ULPIAN_OK;
}

ulpian_status ulpian_tensor_validate(const ulpian_tensor *tensor, const char *name, bool written,
                                     ulpian_error *error) {
    if (!tensor) return ulpian_fail(error, ULPIAN_INVALID, "%s is NULL", name);
    if (!is_dtype(tensor->dtype))
        return ulpian_fail(error, ULPIAN_INVALID, "%s has type %d: it must be f64, f32, f16 or bf16", name,
                           (int)tensor->dtype);
    if (tensor->rank < 0 || tensor->rank > ULPIAN_MAX_RANK)
        return ulpian_fail(error, ULPIAN_INVALID, "%s has rank %d: it must be 0 to %d", name, tensor->rank,
                           ULPIAN_MAX_RANK);
    UL_TRY(validate_sizes(tensor, name, error));
    if ((uintptr_t)tensor->data % (unsigned)ul_size(tensor->dtype))
        return ulpian_fail(error, ULPIAN_INVALID, "%s is at %p: an %s tensor must be aligned to %d bytes",
                           name, tensor->data, ulpian_dtype_name(tensor->dtype), ul_size(tensor->dtype));
    const ul_answer overlap = written ? ul_overlaps_itself(tensor) : UL_NO;
    if (overlap != UL_NO)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "%s has shape %s and strides %s: %s, and an output's elements must not overlap",
                           name, ul_shape(tensor).text, ul_strides(tensor).text,
                           overlap == UL_YES ? "some share an address"
                                             : "they interleave too finely to verify");
    return ULPIAN_OK;
}

int64_t ulpian_tensor_elements(const ulpian_tensor *tensor) {
    int64_t elements = 1;
    for (int i = 0; i < tensor->rank; i++)
        elements *= tensor->dims[i];
    return elements;
}

int64_t ulpian_tensor_span(const ulpian_tensor *tensor, int64_t *lowest) {
    int64_t low = 0;
    int64_t span = ulpian_tensor_elements(tensor) > 0;
    for (int i = 0; i < tensor->rank && span; i++) {
        const int64_t reach = (tensor->dims[i] - 1) * tensor->strides[i];
        low += ul_lesser(reach, 0);
        span += ul_magnitude(reach);
    }
    if (lowest) *lowest = low;
    return span;
}

bool ulpian_tensor_has_layout(const ulpian_tensor *tensor, ulpian_layout layout) {
    if (ulpian_tensor_elements(tensor) == 0) return true;
    const ulpian_tensor packed =
        ulpian_tensor_packed(NULL, tensor->dtype, tensor->rank, tensor->dims, layout);
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] > 1 && tensor->strides[i] != packed.strides[i]) return false;
    return true;
}

int64_t ulpian_tensor_offset(const ulpian_tensor *tensor, int64_t position) {
    int64_t offset = 0;
    for (int i = tensor->rank - 1; i >= 0 && position; i--) {
        offset += position % tensor->dims[i] * tensor->strides[i];
        position /= tensor->dims[i];
    }
    return offset;
}

double ulpian_load(const ulpian_tensor *tensor, int64_t offset) {
    return ul_load(tensor->dtype, tensor->data, offset);
}

void ulpian_store(const ulpian_tensor *tensor, int64_t offset, double value) {
    ul_store(tensor->dtype, tensor->data, offset, value);
}
