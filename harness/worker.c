/* The worker's side of harness/protocol.h. */
#include "harness/worker.h"

#include "harness/trial.h"
#include "harness/util.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static ulpian_status name_device(const ulpian_device *device, char *text, size_t size, ulpian_error *error) {
    ulpian_device_info info;
    UL_TRY(ulpian_device_query(device, &info, error));
    snprintf(text, size, "%s (%s)", info.name, info.runtime);
    return ULPIAN_OK;
}

static ulpian_status check_table(const ulpian_backend *backend, ulpian_error *error) {
    if (backend->abi != ULPIAN_BACKEND_ABI)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "its `abi` is %d, and this Ulpian takes ULPIAN_BACKEND_ABI, %d", backend->abi,
                           ULPIAN_BACKEND_ABI);
    if (!backend->name || !backend->run)
        return ulpian_fail(error, ULPIAN_INVALID, "its table lacks `%s`", backend->name ? "run" : "name");
    return ULPIAN_OK;
}

static ulpian_status open_backend(ul_trial *trial, ul_identity *identity, ulpian_error *error) {
    const ulpian_backend *backend = trial->backend;
    const ul_settings *settings = &trial->settings;
    UL_TRY(check_table(backend, error));
    if (backend->judge_on_cpu && settings->judge == UL_JUDGE_ON_GPU)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "only the CPU reference may judge it, so leave out --device gpu");
    if (settings->rule[0]) UL_TRY(ulpian_rule_parse(settings->rule, &trial->options.rule, error));
    snprintf(identity->name, sizeof identity->name, "%s", backend->name);

    ulpian_device device = {backend->memory == ULPIAN_GPU_MEMORY, (int)settings->gpu, NULL};
    identity->on_gpu = device.gpu;
    ulpian_device *judge = &trial->options.device;
    *judge = device;
    if (settings->judge || backend->judge_on_cpu) judge->gpu = settings->judge == UL_JUDGE_ON_GPU;

    ul_enter(trial->shared, UL_SELFTESTING);
    UL_TRY(name_device(&device, identity->device, sizeof identity->device, error));
    UL_TRY(name_device(judge, identity->reference, sizeof identity->reference, error));
    UL_TRY(ul_stage_open(&trial->stage, &device, judge, error));

    ul_enter(trial->shared, UL_OPENING);
    ulpian_fail(error, ULPIAN_FAILED, "it failed to open, and gave no reason");
    ul_enter_backend(trial);
    if (backend->open && backend->open(&device, &trial->state, error) != ULPIAN_OK) return ULPIAN_FAILED;
    const char *version = backend->version ? backend->version() : NULL;
    snprintf(identity->version, sizeof identity->version, "%s", version ? version : "");
    for (ulpian_op op = 0; op < ULPIAN_OPS && backend->omits; op++)
        identity->omits[op] = backend->omits(trial->state, op);
    ul_leave_backend(trial);
    return ULPIAN_OK;
}

typedef struct {
    ul_reply_head head;
    ul_outcome outcome;
} reply;

static_assert(offsetof(reply, outcome) == sizeof(ul_reply_head), "a reply is sent in one piece");

static size_t bytes_in_use(const ul_outcome *outcome) {
    const ulpian_diagnosis *d = &outcome->diagnosis;
    if (d->cause_count || d->mismatch_count)
        return offsetof(ul_outcome, diagnosis.mismatches) + d->mismatch_count * sizeof *d->mismatches;
    return offsetof(ul_outcome, message) + strlen(outcome->message) + 1;
}

static bool send_reply(FILE *out, const reply *r) {
    return fwrite(r, sizeof r->head + r->head.bytes, 1, out) == 1 && fflush(out) == 0;
}

static void serve_cases(ul_trial *trial, FILE *in, FILE *out, reply *r) {
    char line[ULPIAN_CASE_TEXT], path[PATH_MAX];
    for (ul_request_head head; !trial->spent && fread(&head, sizeof head, 1, in) == 1;) {
        if (head.line_bytes > sizeof line || head.path_bytes > sizeof path ||
            fread(line, 1, head.line_bytes, in) != head.line_bytes ||
            fread(path, 1, head.path_bytes, in) != head.path_bytes)
            return;
        ul_trial_run(
            trial,
            &(ul_request){line, head.diagnose, head.path_bytes ? path : NULL, head.repeat, head.measure},
            &r->outcome);
        ul_enter(trial->shared, UL_WAITING);
        r->head = (ul_reply_head){(uint32_t)bytes_in_use(&r->outcome), trial->spent};
        if (!send_reply(out, r)) return;
    }
}

int ulpian_serve(const ulpian_backend *backend, const char *why_not) {
    ul_shared *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, UL_FD_SHARED, 0);
    if (shared == MAP_FAILED || shared->size != sizeof *shared)
        return ul_complain(EXIT_FAILURE, "a worker must be started by the ulpian command of the same build");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = UL_FD_SHARED; fd <= UL_FD_REPLIES; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    FILE *in = ul_need(fdopen(UL_FD_REQUESTS, "r")), *out = ul_need(fdopen(UL_FD_REPLIES, "w"));
    /* What a backend prints just before it dies should not die with it. */
    setvbuf(stdout, NULL, _IOLBF, 0);

    static ul_trial trial;
    static reply r;
    ul_leave_backend(&trial); /* loading it ran its constructors */
    trial.backend = backend;
    trial.started = ul_now();
    trial.shared = shared;
    trial.settings = shared->settings;
    /* A user's file that will not load is bad input. One of ours lacks something on this machine. */
    ulpian_status unloadable = strpbrk(trial.settings.backend, "./") ? ULPIAN_INVALID : ULPIAN_FAILED;
    ulpian_status status = backend ? open_backend(&trial, &shared->identity, &shared->error)
                                   : ulpian_fail(&shared->error, unloadable, "%s", why_not);
    shared->status = status;
    ul_enter(shared, UL_WAITING);
    if (!send_reply(out, &r) || !backend || status != ULPIAN_OK) return EXIT_FAILURE;

    serve_cases(&trial, in, out, &r);
    if (trial.spent) _exit(EXIT_FAILURE);
    ul_enter(shared, UL_CLOSING);
    if (backend->close) backend->close(trial.state);
    ul_stage_close(&trial.stage);
    return EXIT_SUCCESS;
}
