#include "tools/footprint.h"

#include "core/text.h"

#include <errno.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ulpian_status read_status(const char *key, double *bytes, ulpian_error *error) {
    FILE *file = fopen("/proc/self/status", "re");
    char line[256];
    *bytes = -1;
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) *bytes = 1024 * strtod(line + strlen(key), NULL);
    if (file) fclose(file);
    return *bytes >= 0 ? ULPIAN_OK
                       : ulpian_fail(error, ULPIAN_FAILED, "/proc/self/status has no line %s", key);
}

ulpian_status ul_bytes_in_use(const ulpian_device *device, double *bytes, ulpian_error *error) {
    if (!device->gpu) {
        malloc_trim(0);
        return read_status("RssAnon:", bytes, error);
    }
    ulpian_device_info info;
    UL_TRY(ulpian_device_query(device, &info, error));
    *bytes = (double)(info.total_bytes - info.free_bytes);
    return ULPIAN_OK;
}

ulpian_status ul_reset_host_peak(double *level, ulpian_error *error) {
    /* Freed memory that is still resident could be used again unseen. */
    malloc_trim(0);
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (file) fputs("5", file);
    if (!file || fclose(file) != 0)
        return ulpian_fail(error, ULPIAN_FAILED, "cannot write /proc/self/clear_refs: %s", strerror(errno));
    return read_status("VmRSS:", level, error);
}

ulpian_status ul_host_peak_above(double level, double *bytes, ulpian_error *error) {
    UL_TRY(read_status("VmHWM:", bytes, error));
    *bytes = fmax(*bytes - level, 0);
    return ULPIAN_OK;
}
