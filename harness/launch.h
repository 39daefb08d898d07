/* From what --backend says to a running worker. */
#ifndef ULPIAN_HARNESS_LAUNCH_H
#define ULPIAN_HARNESS_LAUNCH_H

#include "harness/protocol.h"

#include <jansson.h>
#include <sys/types.h>

/* Ulpian's own backends, built or not: an array of objects with "name", "summary" and "hint". */
json_t *ul_shipped_backends(void);

/* The file in ulpian_home() of the backend with this name, or NULL. The caller frees it. */
char *ul_find_backend(const char *name);

/* The file that --backend names, or NULL for an unknown name. The caller frees it. */
char *ul_backend_file(const char *spec);

typedef struct {
    pid_t pid;             /* 0 when there is no worker */
    int requests, replies; /* neither blocks */
    int held;              /* the far end of `requests`, kept open so that a dead worker causes no SIGPIPE */
    ul_shared *shared;
} ul_process;

ulpian_status ul_launch(const ul_settings *settings, ul_process *process, ulpian_error *error);

/* Kills the worker if it lives, and frees all that belongs to it. */
void ul_process_end(ul_process *process);

#endif
