/* Statuses, errors and the version. The library never prints or exits. */
#ifndef ULPIAN_BASE_H
#define ULPIAN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ULPIAN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ULPIAN_OK,
    ULPIAN_INVALID,     /* the input breaks a rule; nothing was written */
    ULPIAN_UNSUPPORTED, /* valid, but the callee does not do it */
    ULPIAN_NO_MEMORY,
    ULPIAN_NO_DEVICE,
    ULPIAN_FAILED,     /* a device, a file or a library failed */
    ULPIAN_INTERRUPTED /* the callback of ulpian_set_interrupt stopped the call */
} ulpian_status;

/* Filled whenever a call returns anything but ULPIAN_OK. Every `error` argument may be NULL. */
typedef struct {
    char message[512];
} ulpian_error;

/* Formats a message into `error` and returns `status`. The arguments may point into `error`. */
ULPIAN_API ulpian_status ulpian_fail(ulpian_error *error, ulpian_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

ULPIAN_API const char *ulpian_version(void);

/* The folder that holds backends/, cases/ and ref_gpu/: $ULPIAN_HOME, or else found from the library's path.
 */
ULPIAN_API const char *ulpian_home(void);

#ifdef __cplusplus
}
#endif
#endif
