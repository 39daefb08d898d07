/* How long loops learn that the caller's interrupt callback has asked them to stop. */
#ifndef ULPIAN_CORE_INTERRUPT_H
#define ULPIAN_CORE_INTERRUPT_H

#include <ulpian/interrupt.h>

/*
 * Whether this thread's work is to stop. It takes a few nanoseconds, and once true it stays true. A loop may
 * therefore just end early, provided that its public function ends with ul_interrupt_status.
 */
bool ul_interrupted(void);

/* ULPIAN_INTERRUPTED if ul_interrupted has been true on this thread, and otherwise `status`. */
ulpian_status ul_interrupt_status(ulpian_status status, ulpian_error *error);

/* The flag that ul_interrupted sets on this thread, or NULL if the thread has no callback. */
const bool *ul_interrupt_flag(void);

/* Makes a worker thread's ul_interrupted read the flag of the thread that it works for, until given NULL. */
void ul_interrupt_follow(const bool *flag);

/*
 * Keeps this thread's callback from running until it resumes, with the value that was returned. This is for
 * short work under a lock, as the callback may wait for a thread that wants that lock.
 */
int64_t ul_interrupt_pause(void);
void ul_interrupt_resume(int64_t paused);

/* A monotonic clock that is cheap to read, and ticks every few milliseconds. */
int64_t ul_coarse_milliseconds(void);

#endif
