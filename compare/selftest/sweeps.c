/* Tests memory operations, fill, convert, scan and compare. Each runs on both devices, from the same bytes.
 */
#include "compare/selftest/selftest.h"
#include "core/text.h"

#include <ulpian/fill.h>

#include <stdlib.h>
#include <string.h>

enum { ROWS = 7, COLUMNS = 301, PITCH = COLUMNS + 2 };
enum { TENSOR_BYTES = sizeof(double) * ROWS * PITCH, BYTES = 2 * TENSOR_BYTES };

/* Room for two tensors on each device. */
typedef struct {
    const ulpian_device *gpu;
    void *on_gpu;
    double on_host[BYTES / sizeof(double)], returned[BYTES / sizeof(double)];
} buffers;

/* The first tensor is packed, and the second has padded rows. */
static ulpian_tensor tensor_in(void *memory, int which, ulpian_dtype dtype) {
    return (ulpian_tensor){(char *)memory + (size_t)which * TENSOR_BYTES,
                           dtype,
                           2,
                           {ROWS, COLUMNS},
                           {which ? PITCH : COLUMNS, 1}};
}

static ulpian_status upload(buffers *b, ulpian_error *error) {
    return ulpian_memcpy(b->gpu, b->on_gpu, b->on_host, BYTES, error);
}

static ulpian_status compare_bytes(buffers *b, ulpian_error *error) {
    UL_TRY(ulpian_memcpy(b->gpu, b->returned, b->on_gpu, BYTES, error));
    if (memcmp((const char *)b->returned, (const char *)b->on_host, BYTES) == 0) return ULPIAN_OK;
    return ulpian_fail(error, UL_DISAGREES, "it leaves other bytes than the CPU does");
}

/* Gives both tensors the same values, as far as their types allow, on both devices. */
static ulpian_status start_with(buffers *b, ulpian_dtype first, ulpian_dtype second, ulpian_error *error) {
    const ulpian_fill_spec spec = {.distribution = ULPIAN_UNIFORM, .seed = 1, .spread = 1};
    memset(b->on_host, ULPIAN_POISON, BYTES);
    for (int which = 0; which < 2; which++) {
        const ulpian_tensor tensor = tensor_in(b->on_host, which, which ? second : first);
        UL_TRY(ulpian_fill(NULL, &tensor, &spec, error));
    }
    return upload(b, error);
}

static ulpian_status test_memory(buffers *b, ulpian_dtype dtype, ulpian_error *error) {
    UL_TRY(start_with(b, dtype, dtype, error));
    UL_TRY(ulpian_memset(b->gpu, (char *)b->on_gpu + 3, 0x5A, TENSOR_BYTES, error));
    memset((char *)b->on_host + 3, 0x5A, TENSOR_BYTES);
    return compare_bytes(b, error);
}

static ulpian_status test_fill(buffers *b, ulpian_dtype dtype, ulpian_error *error) {
    UL_TRY(start_with(b, dtype, dtype, error));
    for (ulpian_distribution kind = 0; kind < ULPIAN_DISTRIBUTIONS; kind++) {
        const ulpian_fill_spec spec = {
            .distribution = kind, .seed = 2, .centre = 0.5, .spread = 3, .density = 0.125, .period = COLUMNS};
        for (int which = 0; which < 2; which++) {
            const ulpian_tensor here = tensor_in(b->on_host, which, dtype);
            const ulpian_tensor there = tensor_in(b->on_gpu, which, dtype);
            UL_TRY(ulpian_fill(NULL, &here, &spec, error));
            UL_TRY(ulpian_fill(b->gpu, &there, &spec, error));
        }
        UL_TRY(compare_bytes(b, error));
    }
    return ULPIAN_OK;
}

static ulpian_status test_convert(buffers *b, ulpian_dtype dtype, ulpian_error *error) {
    for (ulpian_dtype from = ULPIAN_F64; from <= ULPIAN_BF16; from++) {
        UL_TRY(start_with(b, dtype, from, error));
        memset(b->on_host, ULPIAN_POISON, TENSOR_BYTES);
        UL_TRY(upload(b, error));
        const ulpian_tensor here[] = {tensor_in(b->on_host, 0, dtype), tensor_in(b->on_host, 1, from)};
        const ulpian_tensor there[] = {tensor_in(b->on_gpu, 0, dtype), tensor_in(b->on_gpu, 1, from)};
        UL_TRY(ulpian_convert(NULL, &here[0], &here[1], error));
        UL_TRY(ulpian_convert(b->gpu, &there[0], &there[1], error));
        UL_TRY(compare_bytes(b, error));
    }
    return ULPIAN_OK;
}

static ulpian_status test_scan(buffers *b, ulpian_dtype dtype, ulpian_error *error) {
    UL_TRY(start_with(b, dtype, dtype, error));
    memset(b->on_host, ULPIAN_POISON, 5 * ulpian_dtype_size(dtype));
    UL_TRY(upload(b, error));
    const ulpian_tensor here[] = {tensor_in(b->on_host, 0, dtype), tensor_in(b->on_host, 1, dtype)};
    const ulpian_tensor there[] = {tensor_in(b->on_gpu, 0, dtype), tensor_in(b->on_gpu, 1, dtype)};
    ulpian_scan_result cpu[2], gpu[2];
    UL_TRY(ulpian_scan(NULL, 2, here, cpu, error));
    UL_TRY(ulpian_scan(b->gpu, 2, there, gpu, error));
    if (memcmp(cpu, gpu, sizeof cpu) == 0) return ULPIAN_OK;
    return ulpian_fail(error, UL_DISAGREES, "its checksums differ from the CPU's");
}

static ulpian_status test_compare(buffers *b, ulpian_dtype dtype, ulpian_error *error) {
    static const ulpian_rule RULES[] = {{.kind = ULPIAN_RULE_CLOSE, .atol = 0.01, .rtol = 0.01},
                                        {.kind = ULPIAN_RULE_ULP, .limit = 2}};
    const ulpian_tensor here[] = {tensor_in(b->on_host, 0, dtype), tensor_in(b->on_host, 1, ULPIAN_F64)};
    const ulpian_tensor there[] = {tensor_in(b->on_gpu, 0, dtype), tensor_in(b->on_gpu, 1, ULPIAN_F64)};
    UL_TRY(start_with(b, dtype, ULPIAN_F64, error));
    for (int offset = ROWS * COLUMNS - 1; offset >= 0; offset -= 100)
        ulpian_store(&here[0], offset, ulpian_load(&here[0], offset) + 0.25);
    UL_TRY(upload(b, error));
    for (size_t i = 0; i < sizeof RULES / sizeof RULES[0]; i++) {
        ulpian_output_result cpu, gpu;
        UL_TRY(ulpian_compare(NULL, &here[0], &here[1], &RULES[i], &cpu, error));
        UL_TRY(ulpian_compare(b->gpu, &there[0], &there[1], &RULES[i], &gpu, error));
        if (gpu.failed != cpu.failed || !(fabs(gpu.nrms - cpu.nrms) <= 1e-4 * cpu.nrms))
            return ulpian_fail(error, UL_DISAGREES,
                               "it fails %lld elements, with an nrms of %g; the CPU, %lld with %g",
                               (long long)gpu.failed, gpu.nrms, (long long)cpu.failed, cpu.nrms);
    }
    return ULPIAN_OK;
}

typedef ulpian_status buffer_test(buffers *b, ulpian_dtype dtype, ulpian_error *error);

static ulpian_status with_buffers(const ulpian_device *gpu, buffer_test *test, ulpian_dtype dtype,
                                  ulpian_error *error) {
    buffers *b = malloc(sizeof *b);
    if (!b) return ulpian_fail(error, ULPIAN_NO_MEMORY, "cannot allocate %zu bytes", sizeof *b);
    b->gpu = gpu;
    ulpian_status status = ulpian_alloc(gpu, BYTES, &b->on_gpu, error);
    if (status == ULPIAN_OK) status = test(b, dtype, error);
    ulpian_free(gpu, b->on_gpu);
    free(b);
    return status;
}

ulpian_status ul_test_memory(const ulpian_device *gpu, ulpian_error *error) {
    return with_buffers(gpu, test_memory, ULPIAN_F64, error);
}

ulpian_status ul_test_sweep(const ulpian_device *gpu, ul_action action, ulpian_dtype dtype,
                            ulpian_error *error) {
    static buffer_test *const TESTS[] = {[UL_FILL] = test_fill,
                                         [UL_CONVERT] = test_convert,
                                         [UL_SCAN] = test_scan,
                                         [UL_COMPARE] = test_compare};
    return with_buffers(gpu, TESTS[action], dtype, error);
}
