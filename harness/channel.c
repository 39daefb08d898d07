#include "harness/channel.h"

#include "harness/util.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 100

static volatile sig_atomic_t interruption;

static void interrupt(int number) {
    interruption = number;
}

void ul_catch_interruptions(void) {
    struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, NULL); /* unless under nohup */
}

int ul_interruption(void) {
    return interruption;
}

ulpian_status ul_channel_open(ul_channel *channel, const ul_settings *settings, ulpian_error *error) {
    channel->timeout = settings->timeout;
    channel->in_start = channel->in_end = 0;
    channel->beat = 0;
    channel->stalled = 0;
    channel->ended = false;
    return ul_launch(settings, &channel->process, error);
}

void ul_channel_close(ul_channel *channel) {
    ul_process_end(&channel->process);
    free(channel->out);
    channel->out = NULL;
    channel->out_used = channel->out_capacity = 0;
}

static void queue(ul_channel *channel, const void *bytes, size_t count) {
    channel->out = ul_reserve(channel->out, &channel->out_capacity, channel->out_used + count, 1);
    memcpy(channel->out + channel->out_used, bytes, count);
    channel->out_used += count;
}

void ul_channel_send(ul_channel *channel, const ul_request *request) {
    ul_request_head head = {strlen(request->line) + 1, request->save_to ? strlen(request->save_to) + 1 : 0,
                            request->repeat, request->diagnose, request->measure};
    queue(channel, &head, sizeof head);
    queue(channel, request->line, head.line_bytes);
    if (request->save_to) queue(channel, request->save_to, head.path_bytes);
}

void ul_channel_hang_up(ul_channel *channel) {
    close(channel->process.requests);
    channel->process.requests = -1;
}

static void flush(ul_channel *channel) {
    ssize_t written =
        channel->out_used ? write(channel->process.requests, channel->out, channel->out_used) : 0;
    if (written <= 0) return;
    channel->out_used -= written;
    memmove(channel->out, channel->out + written, channel->out_used);
}

/* A backend can scribble over its worker's memory, and what it leaves must not derail this process. */
static bool is_sane(const ul_outcome *outcome) {
    const ul_facts *f = &outcome->facts;
    const ulpian_diagnosis *d = &outcome->diagnosis;
    if ((unsigned)f->output_count > ULPIAN_MAX_OUTPUTS) return false;
    for (int i = 0; i < f->output_count; i++)
        if (f->outputs[i].role >= ULPIAN_ROLES || f->outputs[i].dtype > ULPIAN_BF16 ||
            f->outputs[i].size.nan > UL_ALL_NAN)
            return false;
    return f->verdict < ULPIAN_VERDICTS && f->symptom < UL_SYMPTOMS && f->role <= ULPIAN_ROLES &&
           f->op < ULPIAN_OPS && f->dtype <= ULPIAN_BF16 && f->layout < UL_LAYOUTS &&
           (unsigned)d->cause_count <= ULPIAN_MAX_CAUSES && (unsigned)d->mismatch_count <= ULPIAN_MAX_OUTPUTS;
}

static ul_event take_reply(ul_channel *channel, ul_outcome *outcome) {
    ul_reply_head head;
    size_t held = channel->in_end - channel->in_start;
    if (held < sizeof head) return UL_QUIET;
    memcpy(&head, channel->in + channel->in_start, sizeof head);
    if (head.bytes > sizeof *outcome) return UL_DIED;
    if (held < sizeof head + head.bytes) return UL_QUIET;
    outcome->facts = (ul_facts){.verdict = ULPIAN_SKIPPED};
    outcome->diagnosis.cause_count = outcome->diagnosis.mismatch_count = 0;
    memcpy(outcome, channel->in + channel->in_start + sizeof head, head.bytes);
    outcome->message[sizeof outcome->message - 1] = '\0';
    channel->in_start += sizeof head + head.bytes;
    return !is_sane(outcome) ? UL_DIED : head.spent ? UL_REPLIED_LAST : UL_REPLIED;
}

/* Returns what read does. */
static ssize_t refill(ul_channel *channel) {
    channel->in_end -= channel->in_start;
    memmove(channel->in, channel->in + channel->in_start, channel->in_end);
    channel->in_start = 0;
    ssize_t got =
        read(channel->process.replies, channel->in + channel->in_end, sizeof channel->in - channel->in_end);
    if (got > 0) channel->in_end += got;
    return got;
}

static ul_phase phase_of(const ul_channel *channel) {
    unsigned phase = channel->process.shared->phase;
    return phase < UL_PHASES ? phase : UL_RUNNING;
}

static double time_limit(const ul_channel *channel) {
    double work = fmin(fmax(channel->process.shared->work, 0), 1e13);
    double call = channel->timeout > 0 ? channel->timeout : 60 + floor(work / 1e8);
    switch (phase_of(channel)) {
    case UL_PREPARING:
    case UL_RUNNING: return call;
    /* Loading a large library from a cold disk is slow, and says nothing about its kernels. */
    case UL_OPENING:
    case UL_CLOSING: return fmax(call, 120);
    default: return fmax(call, 300 + floor(work / 1e7));
    }
}

static bool has_ended(ul_channel *channel) {
    if (!channel->ended && waitpid(channel->process.pid, &channel->wait_status, WNOHANG) > 0) {
        channel->ended = true;
        channel->process.pid = 0;
    }
    return channel->ended;
}

ul_event ul_channel_receive(ul_channel *channel, bool unhurried, ul_outcome *outcome) {
    ul_event event = take_reply(channel, outcome);
    if (event != UL_QUIET) return event;

    /* Once interrupted, only what the worker has finished is read. */
    if (interruption && channel->process.pid) kill(channel->process.pid, SIGKILL);
    flush(channel);
    double start = ul_now();
    struct pollfd fds[] = {{channel->process.replies, POLLIN, 0},
                           {channel->out_used ? channel->process.requests : -1, POLLOUT, 0}};
    if (!interruption) poll(fds, UL_COUNT(fds), TICK_MS);
    if (unhurried && fds[0].revents == POLLIN) usleep(1000);
    /* Asked before the read, so that a worker's last replies are never lost. */
    bool ended = fds[0].revents != POLLIN && has_ended(channel);
    ssize_t got = refill(channel);
    if (got > 0) return take_reply(channel, outcome);
    if (interruption) return UL_INTERRUPTED;
    if (ended) return UL_DIED;
    if (got == 0) usleep(200); /* the pipe closes a moment before the status is there */

    /* Time is counted tick by tick, so a job that was suspended does not wake to a timeout. */
    unsigned beat = channel->process.shared->beat;
    channel->stalled = beat == channel->beat ? channel->stalled + fmin(ul_now() - start, 2e-3 * TICK_MS) : 0;
    channel->beat = beat;
    return channel->stalled > time_limit(channel) ? UL_HUNG : UL_QUIET;
}

ul_phase ul_channel_explain(const ul_channel *channel, ul_event event, ulpian_error *what) {
    static const char *const doing[UL_PHASES] = {
        "while loading",   "in prepare",           "in run",
        "while closing",   "between cases",        "while starting the device",
        "filling tensors", "checking the outputs", "diagnosing a failure"};
    ul_phase phase = phase_of(channel);
    int status = channel->wait_status;
    char how[128];
    if (event == UL_HUNG)
        snprintf(how, sizeof how, "took more than %g s", time_limit(channel));
    else if (!channel->ended)
        snprintf(how, sizeof how, "garbled the worker's reply");
    else if (WIFEXITED(status))
        snprintf(how, sizeof how, "exited with status %d", WEXITSTATUS(status));
    else
        snprintf(how, sizeof how, "died of signal %d (%s%s)", WTERMSIG(status), strsignal(WTERMSIG(status)),
                 WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "");
    if (phase < UL_WAITING)
        ulpian_fail(what, ULPIAN_FAILED, "the backend %s %s", how, doing[phase]);
    else
        ulpian_fail(what, ULPIAN_FAILED,
                    "Ulpian itself %s %s: a bug of its own, or the backend damaged its memory", how,
                    doing[phase]);
    return phase;
}
