/* How far a run is, on standard error: a bar on a terminal, and now and then a plain line elsewhere. */
#ifndef ULPIAN_HARNESS_PROGRESS_H
#define ULPIAN_HARNESS_PROGRESS_H

#include <stddef.h>

typedef struct {
    bool terminal, drawn;
    double start, next;
} ul_progress;

ul_progress ul_progress_start(void);
bool ul_progress_is_due(const ul_progress *progress);
/* `total` is 0 if unknown; `share` is of the expected time. */
void ul_progress_show(ul_progress *progress, size_t done, size_t total, size_t failures, double share);
/* Takes the bar off the screen, before anything else is printed. */
void ul_progress_clear(ul_progress *progress);

#endif
