/*
 * Runs the CPU plug-in at $SPOILED, and then spoils every output as $SPOIL says: "nan", "zeros", "doubled" or
 * "crash". It stands for a library that has a known fault, and gets worse.
 */
#include <ulpian/backend.h>
#include <ulpian/ulpian.h>

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const ulpian_backend *inner;
static const char *spoil;

static ulpian_status open_backend(const ulpian_device *device, void **state, ulpian_error *error) {
    void *plugin = dlopen(getenv("SPOILED"), RTLD_NOW);
    inner = plugin ? dlsym(plugin, "ulpian_plugin") : NULL;
    spoil = getenv("SPOIL");
    if (!inner || !spoil) return ulpian_fail(error, ULPIAN_FAILED, "set SPOILED to a plug-in, and SPOIL");
    return inner->open ? inner->open(device, state, error) : ULPIAN_OK;
}

static void close_backend(void *state) {
    if (inner->close) inner->close(state);
}

static void declare(void *state, const ulpian_problem *p, ulpian_contract *contract) {
    if (inner->contract) inner->contract(state, p, contract);
}

static ulpian_status prepare(void *state, const ulpian_problem *p, size_t *workspace, ulpian_error *error) {
    return inner->prepare ? inner->prepare(state, p, workspace, error) : ULPIAN_OK;
}

static uint32_t omits(void *state, ulpian_op op) {
    return inner->omits ? inner->omits(state, op) : 0;
}

static ulpian_status run(const ulpian_call *call, const ulpian_problem *p, ulpian_error *error) {
    const ulpian_status status = inner->run(call, p, error);
    if (status != ULPIAN_OK) return status;
    if (strcmp(spoil, "crash") == 0) abort();
    const bool zeros = strcmp(spoil, "zeros") == 0;
    const double factor = strcmp(spoil, "nan") == 0 ? NAN : 2;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_tensor *t = &p->desc.t[role];
        const int64_t elements = p->outputs & ULPIAN_BIT(role) ? ulpian_tensor_elements(t) : 0;
        for (int64_t i = 0; i < elements; i++) {
            const int64_t offset = ulpian_tensor_offset(t, i);
            ulpian_store(t, offset, zeros ? 0 : factor * ulpian_load(t, offset));
        }
    }
    return ULPIAN_OK;
}

const ulpian_backend ulpian_plugin = {.abi = ULPIAN_BACKEND_ABI,
                                      .name = "spoiler",
                                      .open = open_backend,
                                      .close = close_backend,
                                      .contract = declare,
                                      .prepare = prepare,
                                      .run = run,
                                      .omits = omits};
