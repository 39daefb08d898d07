/*
 * A backend for the harness's own tests. It computes with the reference, and then does the deed that
 * $UNRULY names: in every case whose x has 13 as its last extent.
 */
#include <ulpian/backend.h>
#include <ulpian/ulpian.h>

#include <fenv.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WORKSPACE = 100 };

static int runs;          /* of the present case */
static bool seen_width_7; /* by this process */

static bool deed(const char *name) {
    const char *chosen = getenv("UNRULY");
    return chosen && strcmp(chosen, name) == 0;
}

static int64_t width(const ulpian_problem *p) {
    const ulpian_tensor *x = &p->desc.t[ULPIAN_X];
    return x->dtype ? x->dims[x->rank - 1] : 0;
}

static const char *version(void) {
    return "1.<&\"\x01\xFF>";
}

static ulpian_status open_backend(const ulpian_device *device, void **state, ulpian_error *error) {
    (void)device, (void)state;
    if (deed("round-up")) fesetround(FE_UPWARD);
    if (deed("crash-in-open")) raise(SIGKILL);
    return deed("no-licence") ? ulpian_fail(error, ULPIAN_FAILED, "no licence") : ULPIAN_OK;
}

static void close_backend(void *state) {
    (void)state;
    if (deed("crash-in-close")) raise(SIGKILL);
}

static void declare(void *state, const ulpian_problem *p, ulpian_contract *contract) {
    (void)state;
    contract->deterministic = true;
    if (deed("bad-contract") && width(p) == 13) contract->chain = -1;
}

static uint32_t omits(void *state, ulpian_op op) {
    (void)state, (void)op;
    return deed("omit") ? ULPIAN_BIT(ULPIAN_BIAS) | ULPIAN_BIT(ULPIAN_RSTD) | ULPIAN_BIT(ULPIAN_X) : 0;
}

static ulpian_status prepare(void *state, const ulpian_problem *p, size_t *workspace, ulpian_error *error) {
    (void)state;
    runs = 0;
    *workspace = deed("greedy") && width(p) == 13 ? SIZE_MAX : WORKSPACE;
    if (deed("crash-in-prepare") && width(p) == 13) raise(SIGKILL);
    return deed("decline") && width(p) == 13 ? ulpian_fail(error, ULPIAN_UNSUPPORTED, "unlucky") : ULPIAN_OK;
}

static ulpian_status disrupt(const ulpian_problem *p, ulpian_error *error) {
    if (deed("kill-the-run")) kill(getppid(), SIGKILL);
    if (deed("crash") || (deed("crash-after-7") && seen_width_7)) abort();
    if (deed("exit")) exit(0);
    if (deed("interrupt")) kill(getppid(), SIGINT);
    if (deed("terminate")) kill(getppid(), SIGTERM);
    while (deed("hang") || deed("interrupt") || deed("terminate"))
        pause();
    if (deed("fault-device")) setenv("EMULATED_GPU_FAULTED", "1", 1);
    if (deed("chatter")) puts("chatter");
    /* Ulpian then dies as it reads its own input. */
    char *x = p->desc.t[ULPIAN_X].data;
    if (deed("sabotage")) mprotect(x - (uintptr_t)x % 4096, 4096, PROT_NONE);
    return deed("error")
               ? ulpian_fail(error, ULPIAN_FAILED, "]]></error>\x1B[2J\xC0 \xC3\xA9 at %p", (void *)x)
               : ULPIAN_OK;
}

static void add(const ulpian_tensor *t, int64_t offset, double value) {
    ulpian_store(t, offset, ulpian_load(t, offset) + value);
}

static void damage(const ulpian_call *call, const ulpian_problem *p, double held) {
    const ulpian_tensor *x = &p->desc.t[ULPIAN_X], *y = &p->desc.t[ULPIAN_Y];
    int64_t x_end = ulpian_tensor_span(x, NULL), y_end = ulpian_tensor_span(y, NULL);
    size_t size = ulpian_dtype_size(y->dtype);
    unsigned char *workspace = call->workspace;
    if (deed("wrong") || (deed("wrong-after-7") && seen_width_7) || (deed("wrong-in-run-3") && runs == 3))
        add(y, 0, 1);
    if (deed("last-bit-in-run-2") && runs == 2) *(unsigned char *)y->data ^= 1;
    for (int64_t i = 0; i < y_end && deed("all-nan"); i++)
        add(y, i, NAN);
    /* Only where the first element of x says so: for about one seed in three. */
    if (deed("sometimes") && ulpian_load(x, 0) > 0.3) add(y, 0, 1e-3);
    if (deed("unwritten")) memcpy(y->data, workspace + 8, size);
    if (deed("own-nan")) memset(y->data, ULPIAN_POISON, size);
    if (deed("accumulate")) add(y, 0, held);
    if (deed("read-padding")) add(y, 0, ulpian_load(x, x_end));
    if (deed("read-workspace")) add(y, 0, *(float *)call->workspace);
    if (deed("past-the-end") || deed("damage-then-crash")) ulpian_store(y, y_end, 1);
    /* As a vector loop that overruns does: whatever is behind x goes behind y. */
    if (deed("carry-padding")) ulpian_store(y, y_end, 2 * ulpian_load(x, x_end));
    if (deed("before-the-start")) ulpian_store(y, -2, 1);
    if (deed("past-the-input")) ulpian_store(x, x_end, 1);
    if (deed("output-gap")) ulpian_store(y, 13, 1);
    if (deed("input-gap")) ulpian_store(x, 13, 1);
    if (deed("input")) add(x, x_end - 1, 1);
    if (deed("past-the-workspace")) workspace[WORKSPACE] = 0;
}

static ulpian_status run(const ulpian_call *call, const ulpian_problem *p, ulpian_error *error) {
    runs++;
    /* Read while rounding up, 0.3 is another number. */
    if (deed("round-up") && (fegetround() != FE_UPWARD || p->desc.eps != 0.3)) return ULPIAN_FAILED;
    static bool damaged;
    if (damaged) abort();
    damaged = deed("damage-then-crash") && width(p) == 13;
    seen_width_7 |= width(p) == 7;
    const ulpian_tensor *y = &p->desc.t[ULPIAN_Y];
    bool unlucky = width(p) == 13 && y->dtype;
    double held = unlucky ? ulpian_load(y, 0) : 0;
    if (unlucky) memcpy((char *)call->workspace + 8, y->data, ulpian_dtype_size(y->dtype));
    ulpian_status status = ulpian_reference(p, &(ulpian_options){.device = call->device}, error);
    if (status != ULPIAN_OK || !unlucky) return status;
    damage(call, p, held);
    return disrupt(p, error);
}

const ulpian_backend ulpian_plugin = {.abi = ULPIAN_BACKEND_ABI,
                                      .name = "unruly",
                                      .memory = MEMORY,
                                      .version = version,
                                      .open = open_backend,
                                      .close = close_backend,
                                      .contract = declare,
                                      .prepare = prepare,
                                      .run = run,
                                      .omits = omits};
