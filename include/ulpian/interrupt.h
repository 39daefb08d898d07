/* Stopping a long call from outside, as on Ctrl-C. */
#ifndef ULPIAN_INTERRUPT_H
#define ULPIAN_INTERRUPT_H

#include <ulpian/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns true to stop the call. It may free memory with ulpian_free, but must start no other Ulpian work. */
typedef bool ulpian_interrupt(void *context);

/*
 * Sets the calling thread's interrupt callback, or with NULL removes it. While this thread is in a reference,
 * a check, a diagnosis or a pass over a tensor, the callback is called on it about ten times a second.
 *
 * Once it returns true, the call returns ULPIAN_INTERRUPTED, and so do the thread's later calls until this
 * function is called again. Outputs are then partly written, and a check's verdict is ULPIAN_ERROR.
 */
ULPIAN_API void ulpian_set_interrupt(ulpian_interrupt *callback, void *context);

#ifdef __cplusplus
}
#endif
#endif
