/* The supervisor's side of harness/protocol.h: one worker's replies, and how it ended. */
#ifndef ULPIAN_HARNESS_CHANNEL_H
#define ULPIAN_HARNESS_CHANNEL_H

#include "harness/launch.h"
#include "harness/supervisor.h"

typedef struct {
    ul_process process;
    double timeout;

    char *out; /* requests not yet written */
    size_t out_used, out_capacity;
    char in[4 * sizeof(ul_outcome)];
    size_t in_start, in_end;

    unsigned beat;
    double stalled; /* seconds since the beat last changed */
    int wait_status;
    bool ended;
} ul_channel;

typedef enum { UL_REPLIED, UL_REPLIED_LAST, UL_QUIET, UL_DIED, UL_HUNG, UL_INTERRUPTED } ul_event;

ulpian_status ul_channel_open(ul_channel *channel, const ul_settings *settings, ulpian_error *error);
void ul_channel_close(ul_channel *channel);

void ul_channel_send(ul_channel *channel, const ul_request *request);
/* Tells the worker that no more requests will come. */
void ul_channel_hang_up(ul_channel *channel);

/* Waits a tenth of a second at most. With `unhurried`, replies may gather so that one read takes many. */
ul_event ul_channel_receive(ul_channel *channel, bool unhurried, ul_outcome *outcome);

/* After UL_DIED or UL_HUNG: says what happened and who was at work, and returns the phase. */
ul_phase ul_channel_explain(const ul_channel *channel, ul_event event, ulpian_error *what);

#endif
