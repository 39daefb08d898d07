/* Makes a file's bytes usable as a tensor, and copies them only where it must. */
#include "cases/files/given.h"
#include "core/text.h"

#include <ulpian/check.h>
#include <ulpian/fill.h>

#include <math.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

/* A layout with wider gaps than this is not worth rebuilding. */
enum { MOST_SPREAD = 4, FREE_GAPS = 1 << 20 };

static size_t element_size(const ulpian_tensor *tensor) {
    return tensor->dtype ? ulpian_dtype_size(tensor->dtype) : 2;
}

static void *allocate(size_t bytes, const ul_source *source, ulpian_error *error) {
    void *memory = calloc(bytes + 1, 1);
    if (!memory)
        ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory to convert the %zu bytes of %s", bytes, source->path);
    return memory;
}

static void adopt(ul_source *source, void *copy) {
    free(source->copy);
    source->copy = copy;
}

static ulpian_status make_native(ul_source *source, ulpian_error *error) {
    ul_stored *stored = &source->stored;
    const size_t size = element_size(&stored->tensor);
    if (!stored->big_endian && (uintptr_t)stored->tensor.data % size == 0) return ULPIAN_OK;
    unsigned char *copy = allocate(stored->bytes, source, error);
    if (!copy) return ULPIAN_NO_MEMORY;
    const unsigned char *bytes = stored->tensor.data;
    if (!stored->big_endian) memcpy(copy, bytes, stored->bytes);
    for (size_t i = 0; stored->big_endian && i < stored->bytes; i++)
        copy[i] = bytes[i ^ (size - 1)];
    adopt(source, stored->tensor.data = copy);
    return ULPIAN_OK;
}

/* Copies the values into `tensor`, which has no address yet. */
static ulpian_status convert_into(ul_source *source, ulpian_tensor *tensor, ulpian_error *error) {
    int64_t lowest;
    const size_t size = element_size(tensor);
    char *copy = allocate((size_t)ulpian_tensor_span(tensor, &lowest) * size, source, error);
    if (!copy) return ULPIAN_NO_MEMORY;
    tensor->data = copy + (size_t)-lowest * size;
    const ulpian_status status = ulpian_convert(NULL, tensor, &source->stored.tensor, error);
    adopt(source, copy);
    source->stored.tensor = *tensor;
    return status;
}

static bool is_dense(const ulpian_tensor *tensor) {
    return ulpian_tensor_has_layout(tensor, ULPIAN_ROW_MAJOR) ||
           ulpian_tensor_has_layout(tensor, ULPIAN_COLUMN_MAJOR);
}

/* Whether rounding to `dtype`, or to integers for ULPIAN_NONE, changes no value. */
static bool survives_rounding(const ulpian_tensor *tensor, ulpian_dtype dtype) {
    const int64_t count = ulpian_tensor_elements(tensor);
    const bool dense = is_dense(tensor);
    for (int64_t i = 0; i < count; i++) {
        const double value = ulpian_load(tensor, dense ? i : ulpian_tensor_offset(tensor, i));
        if (dtype ? ulpian_round(dtype, value) != value && !isnan(value) : value - rint(value) != 0)
            return false;
    }
    return true;
}

bool ul_holds_integers(const ulpian_tensor *tensor) {
    return survives_rounding(tensor, ULPIAN_NONE);
}

/* A dense tensor goes through the library's vector code, a piece at a time. */
bool ul_fits_type(const ulpian_tensor *tensor, ulpian_dtype dtype) {
    enum { PIECE = 8192 };
    static const ulpian_rule EQUAL = {.kind = ULPIAN_RULE_CLOSE};
    if (!is_dense(tensor)) return survives_rounding(tensor, dtype);
    double rounded[PIECE];
    char *next = tensor->data;
    for (int64_t left = ulpian_tensor_elements(tensor), count; left > 0; left -= count) {
        count = left < PIECE ? left : PIECE;
        const ulpian_tensor wide = ulpian_tensor_packed(next, tensor->dtype, 1, &count, ULPIAN_ROW_MAJOR);
        const ulpian_tensor narrow = ulpian_tensor_packed(rounded, dtype, 1, &count, ULPIAN_ROW_MAJOR);
        ulpian_output_result result;
        if (ulpian_convert(NULL, &narrow, &wide, NULL) != ULPIAN_OK ||
            ulpian_compare(NULL, &wide, &narrow, &EQUAL, &result, NULL) != ULPIAN_OK || result.failed)
            return false;
        next += (size_t)count * ulpian_dtype_size(tensor->dtype);
    }
    return true;
}

ulpian_status ul_source_settle(ul_source *source, ulpian_role role, ulpian_dtype wanted, bool required,
                               ulpian_error *error) {
    ulpian_tensor *tensor = &source->stored.tensor;
    const char *name = ulpian_role_name(role);
    if (!tensor->dtype && wanted != ULPIAN_F16 && wanted != ULPIAN_BF16)
        return ulpian_fail(
            error, ULPIAN_INVALID,
            "%s: %s holds two-byte elements and does not say of what type: add %s.dtype=bf16 or %s.dtype=f16",
            name, source->path, name, name);
    if (!tensor->dtype) tensor->dtype = wanted;
    UL_TRY(make_native(source, error));
    UL_TRY(ulpian_tensor_validate(tensor, name, false, error));
    if (!wanted || wanted == tensor->dtype) return ULPIAN_OK;

    /* People widen bf16 to save it. Judged as f32, such an output would fail for its own rounding. */
    const bool widened = ulpian_dtype_size(wanted) < ulpian_dtype_size(tensor->dtype);
    if (widened && ul_fits_type(tensor, wanted)) {
        ulpian_tensor narrow = *tensor;
        narrow.dtype = wanted;
        return convert_into(source, &narrow, error);
    }
    if (!required) return ULPIAN_OK;
    return ulpian_fail(
        error, ULPIAN_INVALID, "%s is %s in the case, but %s in %s%s: if the file is right, say %s.dtype=%s",
        name, ulpian_dtype_name(wanted), ulpian_dtype_name(tensor->dtype), source->path,
        widened ? ", with values that the narrower type lacks" : "", name, ulpian_dtype_name(tensor->dtype));
}

/* A dump may run on through the last row's padding; one with an offset may be part of any larger buffer. */
static ulpian_status place_raw(const ul_source *source, ulpian_role role, const ulpian_block *block,
                               ulpian_tensor *tensor, ulpian_error *error) {
    const size_t size = element_size(tensor), held = source->own.size;
    size_t most = block->bytes;
    for (int i = 0; i < tensor->rank && block->bytes > 0; i++) {
        size_t reach;
        const size_t stride =
            tensor->strides[i] < 0 ? -(size_t)tensor->strides[i] : (size_t)tensor->strides[i];
        if (ckd_mul(&reach, stride, (size_t)tensor->dims[i] * size)) reach = SIZE_MAX;
        if (reach > most) most = reach;
    }
    if (block->bytes > (size_t)ulpian_tensor_span(tensor, NULL) * size) most = SIZE_MAX;
    if (held < block->bytes || held > most)
        return ulpian_fail(
            error, ULPIAN_INVALID, "%s has %zu bytes, but as %s with its shape and strides, %s takes %zu",
            source->path, held, ulpian_dtype_name(tensor->dtype), ulpian_role_name(role), block->bytes);
    tensor->data = block->bytes > 0 ? (void *)(source->own.data + block->origin) : NULL;
    return ULPIAN_OK;
}

ulpian_status ul_source_place(ul_source *source, ulpian_role role, const ulpian_block *block,
                              ulpian_tensor *tensor, ulpian_error *error) {
    if (source->raw) return place_raw(source, role, block, tensor, error);
    ulpian_tensor *stored = &source->stored.tensor;
    const int64_t elements = ulpian_tensor_elements(tensor);
    if (ulpian_tensor_elements(stored) != elements)
        return ulpian_fail(
            error, ULPIAN_INVALID, "%s has shape %s in %s: it must have one element for each group, as in %s",
            ulpian_role_name(role), ul_shape(stored).text, source->path, ul_shape(tensor).text);
    if (source->flat)
        *stored =
            ulpian_tensor_packed(stored->data, stored->dtype, tensor->rank, tensor->dims, ULPIAN_ROW_MAJOR);
    bool same = true;
    for (int i = 0; i < tensor->rank; i++)
        same &= elements == 0 || tensor->dims[i] == 1 || tensor->strides[i] == stored->strides[i];
    if (same) {
        tensor->data = stored->data;
        return ULPIAN_OK;
    }
    /* Any layout gives the same verdict, but the diagnosis can only find a misread one if it has the
     * kernel's. */
    if (ulpian_tensor_span(tensor, NULL) / MOST_SPREAD <= elements + FREE_GAPS &&
        ulpian_tensor_validate(tensor, "", true, NULL) == ULPIAN_OK)
        return convert_into(source, tensor, error);
    *tensor = *stored;
    return ULPIAN_OK;
}
