/* The calls of device.h, each passed to the engine of its device. */
#include "compare/engines.h"
#include "compare/selftest/tested.h"
#include "core/text.h"
#include "ref_cpu/cpu.h"

ulpian_status ul_open_place(const ulpian_device *device, ul_place *place, ulpian_error *error) {
    *place = (ul_place){device ? *device : (ulpian_device){0}, &ul_cpu_engine};
    return place->device.gpu ? ul_load_tested_engine(&place->engine, error) : ULPIAN_OK;
}

ulpian_status ul_require_data(const ulpian_tensor *tensor, const char *name, ulpian_error *error) {
    if (tensor->data || ulpian_tensor_elements(tensor) == 0) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID,
                       "%s has shape %s and data NULL: a tensor with elements needs an address", name,
                       ul_shape(tensor).text);
}

ulpian_status ulpian_device_query(const ulpian_device *device, ulpian_device_info *info,
                                  ulpian_error *error) {
    ul_place place;
    UL_TRY(ul_open_place(device, &place, error));
    return place.engine->query(&place.device, info, error);
}

ulpian_status ulpian_alloc(const ulpian_device *device, size_t bytes, void **memory, ulpian_error *error) {
    ul_place place;
    *memory = NULL;
    UL_TRY(ul_open_place(device, &place, error));
    return place.engine->alloc(&place.device, bytes, memory, error);
}

void ulpian_free(const ulpian_device *device, void *memory) {
    ul_place place;
    if (memory && ul_open_place(device, &place, NULL) == ULPIAN_OK)
        place.engine->release(&place.device, memory);
}

ulpian_status ulpian_memcpy(const ulpian_device *device, void *to, const void *from, size_t bytes,
                            ulpian_error *error) {
    ul_place place;
    if (bytes && (!to || !from))
        return ulpian_fail(error, ULPIAN_INVALID, "a copy of %zu bytes has a NULL end", bytes);
    UL_TRY(ul_open_place(device, &place, error));
    return bytes ? place.engine->copy(&place.device, to, from, bytes, error) : ULPIAN_OK;
}

ulpian_status ulpian_memset(const ulpian_device *device, void *memory, int byte, size_t bytes,
                            ulpian_error *error) {
    ul_place place;
    if (bytes && !memory) return ulpian_fail(error, ULPIAN_INVALID, "%zu bytes are to be set at NULL", bytes);
    UL_TRY(ul_open_place(device, &place, error));
    return bytes ? place.engine->set(&place.device, memory, byte, bytes, error) : ULPIAN_OK;
}

ulpian_status ulpian_synchronize(const ulpian_device *device, ulpian_error *error) {
    ul_place place;
    UL_TRY(ul_open_place(device, &place, error));
    return place.engine->synchronize(&place.device, error);
}
