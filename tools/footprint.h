/* How much memory this process uses on a device. */
#ifndef ULPIAN_TOOLS_FOOTPRINT_H
#define ULPIAN_TOOLS_FOOTPRINT_H

#include <ulpian/device.h>

/* On the CPU, the resident memory that no file backs. On a GPU, all that is not free, whoever took it. */
ulpian_status ul_bytes_in_use(const ulpian_device *device, double *bytes, ulpian_error *error);

/* The second gives how far resident host memory has risen at most since the first. */
ulpian_status ul_reset_host_peak(double *level, ulpian_error *error);
ulpian_status ul_host_peak_above(double level, double *bytes, ulpian_error *error);

#endif
