/*
 * Between the supervisor and its worker, which come from one build. Requests and replies go through two
 * pipes, in order. The worker's phase is in shared memory, where it costs no system call and outlives a
 * crash.
 */
#ifndef ULPIAN_HARNESS_PROTOCOL_H
#define ULPIAN_HARNESS_PROTOCOL_H

#include "harness/outcome.h"

#include <stdatomic.h>

/* High, to keep clear of descriptors that a backend uses by mistake. */
enum { UL_FD_SHARED = 200, UL_FD_REQUESTS, UL_FD_REPLIES };

typedef enum {
    /* In the backend. */
    UL_OPENING,
    UL_PREPARING,
    UL_RUNNING,
    UL_CLOSING,
    /* In Ulpian. */
    UL_WAITING,
    UL_SELFTESTING,
    UL_FILLING,
    UL_CHECKING,
    UL_DIAGNOSING,
    UL_PHASES
} ul_phase;

typedef struct {
    /* From the supervisor. */
    uint64_t size; /* of this struct, which tells a worker of another build */
    ul_settings settings;

    /* From the worker. These three are set when its first, empty reply is sent. */
    ulpian_status status;
    ulpian_error error;
    ul_identity identity;

    atomic_uint beat; /* counts changes of phase */
    atomic_uint phase;
    _Atomic double work; /* multiplications in the case, to which time limits grow */
} ul_shared;

static inline void ul_enter(ul_shared *shared, ul_phase phase) {
    atomic_store_explicit(&shared->phase, phase, memory_order_relaxed);
    atomic_fetch_add_explicit(&shared->beat, 1, memory_order_relaxed);
}

/* The line and the path follow, each with its terminator. */
typedef struct {
    uint32_t line_bytes, path_bytes;
    uint32_t repeat;
    uint32_t diagnose;
    uint32_t measure;
} ul_request_head;

/* The first `bytes` of an ul_outcome follow; the rest of it is empty. */
typedef struct {
    uint32_t bytes;
    uint32_t spent; /* the device is lost, and the worker ends */
} ul_reply_head;

#endif
