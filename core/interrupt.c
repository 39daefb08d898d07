#include "core/interrupt.h"

#include <time.h>

enum { POLL_MILLISECONDS = 100 };

static thread_local struct {
    ulpian_interrupt *callback;
    void *context;
    int64_t next_poll;
    bool stopped;         /* worker threads read it */
    const bool *followed; /* on a worker thread: the `stopped` of the thread that it works for */
} state;

int64_t ul_coarse_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void ulpian_set_interrupt(ulpian_interrupt *callback, void *context) {
    state.callback = callback;
    state.context = context;
    state.stopped = false;
    if (callback) state.next_poll = ul_coarse_milliseconds() + POLL_MILLISECONDS;
}

bool ul_interrupted(void) {
    if (state.followed) return __atomic_load_n(state.followed, __ATOMIC_RELAXED);
    if (state.stopped || !state.callback || ul_coarse_milliseconds() < state.next_poll) return state.stopped;
    state.next_poll = INT64_MAX; /* the callback is never entered twice */
    __atomic_store_n(&state.stopped, state.callback(state.context), __ATOMIC_RELAXED);
    state.next_poll = ul_coarse_milliseconds() + POLL_MILLISECONDS;
    return state.stopped;
}

int64_t ul_interrupt_pause(void) {
    const int64_t next_poll = state.next_poll;
    state.next_poll = INT64_MAX;
    return next_poll;
}

void ul_interrupt_resume(int64_t paused) {
    state.next_poll = paused;
}

ulpian_status ul_interrupt_status(ulpian_status status, ulpian_error *error) {
    return state.stopped ? ulpian_fail(error, ULPIAN_INTERRUPTED, "interrupted by the caller") : status;
}

const bool *ul_interrupt_flag(void) {
    return state.callback ? &state.stopped : NULL;
}

void ul_interrupt_follow(const bool *flag) {
    state.followed = flag;
}
