/* Holds the GPU's fill, scan, reference and judgement against the CPU's, for `ulpian selftest`. The library's
 * own, shorter tests are in compare/selftest/. */
#ifndef ULPIAN_HARNESS_SELFTEST_H
#define ULPIAN_HARNESS_SELFTEST_H

#include <ulpian/device.h>

/* Gets each case's line, and what went wrong or NULL. */
typedef void ul_selftest_listener(const char *line, const char *failure, void *context);

/* Every operation, type and walk. Only a failure to start is an error. */
ulpian_status ul_selftest(const ulpian_device *gpu, ul_selftest_listener *listener, void *context,
                          ulpian_error *error);

#endif
