/* Validates fill, convert, scan and compare, and turns each into a sweep for an engine. */
#include "compare/sweeps.h"

#include "core/overlap.h"
#include "core/space.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdlib.h>

static ulpian_status validate(const ulpian_tensor *tensor, const char *name, bool written,
                              ulpian_error *error) {
    UL_TRY(ulpian_tensor_validate(tensor, name, written, error));
    return ul_require_data(tensor, name, error);
}

static void make_sweep(ul_sweep *sweep, ul_action action, const ulpian_tensor *first,
                       const ulpian_tensor *second) {
    sweep->action = action;
    sweep->port[UL_FIRST] = (ul_port){.data = first->data, .dtype = first->dtype};
    sweep->port[UL_SECOND] = (ul_port){.data = second->data, .dtype = second->dtype};
    sweep->space.rank = first->rank;
    sweep->space.count = ulpian_tensor_elements(first);
    for (int i = 0; i < first->rank; i++)
        sweep->space.axis[i] = (ulpian_axis){first->dims[i], {first->strides[i], second->strides[i]}};
    ul_space_select(&sweep->space, &sweep->space, UINT32_MAX);
    ul_space_sort(&sweep->space, &sweep->space, UL_FIRST);
}

static ulpian_status validate_spec(const ulpian_fill_spec *spec, ulpian_error *error) {
    if (!spec) return ulpian_fail(error, ULPIAN_INVALID, "the fill's spec is NULL");
    if ((unsigned)spec->distribution >= ULPIAN_DISTRIBUTIONS)
        return ulpian_fail(error, ULPIAN_INVALID, "distribution is %d: there is no such one",
                           (int)spec->distribution);
    if (!(spec->density >= 0 && spec->density <= 1))
        return ulpian_fail(error, ULPIAN_INVALID, "density is %g: it must be 0 to 1", spec->density);
    if (spec->period < 0)
        return ulpian_fail(error, ULPIAN_INVALID, "period is %" PRId64 ": it must not be negative",
                           spec->period);
    return ULPIAN_OK;
}

ulpian_status ulpian_fill(const ulpian_device *device, const ulpian_tensor *tensor,
                          const ulpian_fill_spec *spec, ulpian_error *error) {
    ul_place place;
    UL_TRY(validate(tensor, "the tensor to fill", false, error));
    UL_TRY(validate_spec(spec, error));
    UL_TRY(ul_open_place(device, &place, error));
    const int64_t elements = ulpian_tensor_elements(tensor);
    if (elements == 0) return ULPIAN_OK;

    ulpian_tensor target = *tensor;
    ulpian_tensor positions =
        ulpian_tensor_packed(NULL, ULPIAN_NONE, target.rank, target.dims, ULPIAN_ROW_MAJOR);
    for (int i = 0; i < target.rank; i++)
        if (target.strides[i] == 0) target.dims[i] = 1;
    if (ul_overlaps_itself(&target) != UL_NO) {
        int64_t lowest;
        const int64_t span = ulpian_tensor_span(tensor, &lowest);
        void *start = (char *)tensor->data + lowest * ul_size(tensor->dtype);
        target = positions = ulpian_tensor_packed(start, tensor->dtype, 1, &span, ULPIAN_ROW_MAJOR);
    }
    ul_sweep sweep;
    make_sweep(&sweep, UL_FILL, &target, &positions);
    sweep.fill = (ul_fill){*spec, ul_mix(spec->seed + UL_GOLDEN), (uint64_t)(spec->density * 0x1p32)};
    if (spec->period == 0) sweep.fill.spec.period = elements;
    return place.engine->sweep(&place.device, 1, &sweep, NULL, error);
}

static ulpian_status validate_pair(const ulpian_tensor *first, const char *first_name, bool written,
                                   const ulpian_tensor *second, const char *second_name,
                                   ulpian_error *error) {
    UL_TRY(validate(first, first_name, written, error));
    UL_TRY(validate(second, second_name, false, error));
    if (ul_same_shape(first, second)) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "%s has shape %s: it must have the shape of %s, %s", first_name,
                       ul_shape(first).text, second_name, ul_shape(second).text);
}

ulpian_status ulpian_convert(const ulpian_device *device, const ulpian_tensor *to, const ulpian_tensor *from,
                             ulpian_error *error) {
    ul_place place;
    UL_TRY(validate_pair(to, "to", true, from, "from", error));
    if (!ul_same_place(to, from) && ul_overlap(to, from) != UL_NO)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "to at %p overlaps from at %p: they must be apart or the same", to->data,
                           from->data);
    UL_TRY(ul_open_place(device, &place, error));
    ul_sweep sweep;
    make_sweep(&sweep, UL_CONVERT, to, from);
    return sweep.space.count ? place.engine->sweep(&place.device, 1, &sweep, NULL, error) : ULPIAN_OK;
}

ulpian_status ulpian_scan(const ulpian_device *device, int count, const ulpian_tensor *tensors,
                          ulpian_scan_result *results, ulpian_error *error) {
    ul_place place;
    if (count < 0 || (count && (!tensors || !results)))
        return ulpian_fail(error, ULPIAN_INVALID, "a scan of %d tensors needs that many tensors and results",
                           count);
    for (int i = 0; i < count; i++)
        UL_TRY(validate(&tensors[i], "the tensor to scan", false, error));
    UL_TRY(ul_open_place(device, &place, error));
    if (count == 0) return ULPIAN_OK;
    ul_sweep *sweeps = malloc((size_t)count * sizeof *sweeps);
    ul_findings *findings = malloc((size_t)count * sizeof *findings);
    ulpian_status status = ULPIAN_NO_MEMORY;
    if (sweeps && findings) {
        for (int i = 0; i < count; i++)
            make_sweep(&sweeps[i], UL_SCAN, &tensors[i], &tensors[i]);
        status = place.engine->sweep(&place.device, count, sweeps, findings, error);
        for (int i = 0; i < count && status == ULPIAN_OK; i++)
            results[i] = findings[i].scan;
    } else {
        ulpian_fail(error, status, "cannot allocate a scan of %d tensors", count);
    }
    free(sweeps);
    free(findings);
    return status;
}

ulpian_status ul_sweep_compare(const ul_place *place, const ulpian_tensor *got, const ulpian_tensor *expected,
                               ul_tolerance tolerance, uint8_t *map, ul_tally *tally, ulpian_error *error) {
    UL_TRY(validate_pair(got, "got", false, expected, "expected", error));
    ul_sweep sweep;
    ul_findings findings;
    make_sweep(&sweep, UL_COMPARE, got, expected);
    sweep.tolerance = tolerance;
    sweep.port[UL_FIRST].map = map;
    UL_TRY(place->engine->sweep(&place->device, 1, &sweep, &findings, error));
    *tally = findings.tally;
    return ULPIAN_OK;
}
