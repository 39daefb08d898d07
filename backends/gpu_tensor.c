/* cuTENSOR 2 and hipTensor 2: a contraction with its modes and strides as they are. */
#include "backends/gemm.h"
#include "backends/gpu.h"

#include <stdio.h>

#ifdef UL_AMD
#include <hiptensor/hiptensor.h>
#else
#include <cutensor.h>
#endif

#define TENSOR(name) TWIN(cutensor##name, hiptensor##name)
#define TENSOR_(name) TWIN(CUTENSOR_##name, HIPTENSOR_##name)
#define REAL(name) TWIN(CUDA_R_##name, HIPTENSOR_R_##name)
#define TRY(call) UL_RETURN_UNLESS_OK(translate(call, error))

typedef struct {
    TENSOR(TensorDescriptor_t) layout;
    int32_t modes[ULPIAN_MAX_RANK];
} operand;

static TENSOR(Handle_t) handle;
static ulpian_device gpu;

/* Of the prepared case. */
static struct prepared {
    operand operands[ULPIAN_ROLES];
    TENSOR(OperationDescriptor_t) operation;
    TENSOR(PlanPreference_t) preference;
    TENSOR(Plan_t) plan;
} prepared;

static ulpian_status translate(TENSOR(Status_t) status, ulpian_error *error) {
    if (status == TENSOR_(STATUS_SUCCESS)) return ULPIAN_OK;
    const bool refused = status == TENSOR_(STATUS_NOT_SUPPORTED) || status == TENSOR_(STATUS_INVALID_VALUE) ||
                         status == TENSOR_(STATUS_ARCH_MISMATCH);
    return ulpian_fail(error, refused ? ULPIAN_UNSUPPORTED : ULPIAN_FAILED, "%s",
                       TENSOR(GetErrorString)(status));
}

static ulpian_status open_library(const ulpian_device *device, void **state, ulpian_error *error) {
    (void)state;
    gpu = *device;
    UL_RETURN_UNLESS_OK(ul_select_gpu(device, error));
    return translate(TENSOR(Create)(&handle), error);
}

static void forget_case(void) {
    if (prepared.plan) TENSOR(DestroyPlan)(prepared.plan);
    if (prepared.preference) TENSOR(DestroyPlanPreference)(prepared.preference);
    if (prepared.operation) TENSOR(DestroyOperationDescriptor)(prepared.operation);
    for (ulpian_role role = ULPIAN_A; role <= ULPIAN_D; role++)
        if (prepared.operands[role].layout) TENSOR(DestroyTensorDescriptor)(prepared.operands[role].layout);
    prepared = (struct prepared){0};
}

static void close_library(void *state) {
    (void)state;
    forget_case();
    TENSOR(Destroy)(handle);
}

/* Strides are always given, as the default would be column-major. A broadcast mode is one that the tensor
 * lacks. */
static ulpian_status describe(const ulpian_problem *p, ulpian_role role, ulpian_error *error) {
    static const TENSOR(DataType_t) types[] = UL_TYPE_TABLE(REAL(64F), REAL(32F), REAL(16F), REAL(16BF));
    const ulpian_tensor *t = &p->desc.t[role];
    operand *o = &prepared.operands[role];
    int64_t dims[ULPIAN_MAX_RANK], strides[ULPIAN_MAX_RANK];
    uint32_t rank = 0;
    for (int i = 0; i < t->rank; i++) {
        const int mode = p->modes[role - ULPIAN_A][i];
        if (t->dims[i] != p->axes.axis[mode].extent) continue;
        o->modes[rank] = 'a' + mode;
        dims[rank] = t->dims[i];
        strides[rank++] = t->strides[i];
    }
    return translate(TENSOR(CreateTensorDescriptor)(handle, &o->layout, rank, dims, strides, types[t->dtype],
                                                    (uint32_t)ul_alignment(t, 256)),
                     error);
}

/* cuTENSOR always takes a c: where the case has none, d stands in for it with beta 0. hipTensor takes a null
 * one, and then picks kernels that do not read it. */
static ulpian_role addend(const ulpian_problem *p) {
    return ul_has(p, ULPIAN_C) || TWIN(false, true) ? ULPIAN_C : ULPIAN_D;
}

static ulpian_status make_plan(uint64_t workspace_bytes, ulpian_error *error) {
    const TENSOR(Status_t) status =
        TENSOR(CreatePlan)(handle, &prepared.plan, prepared.operation, prepared.preference, workspace_bytes);
    /* What hipTensor's search returns, though its header promises NOT_SUPPORTED. */
    if (TWIN(false, status == HIPTENSOR_STATUS_EXECUTION_FAILED))
        return UL_DECLINE(error, "no kernel takes this contraction");
    return translate(status, error);
}

static ulpian_status prepare(void *state, const ulpian_problem *p, size_t *workspace_bytes,
                             ulpian_error *error) {
    (void)state;
    forget_case();
    if (p->desc.op != ULPIAN_CONTRACTION) return UL_DECLINE(error, "the library has no norms");
    if (p->factors != 2) return UL_DECLINE(error, "the adapter passes on contractions of two factors only");
    for (ulpian_role role = ULPIAN_A; role <= ULPIAN_D; role++)
        if (ul_has(p, role)) UL_RETURN_UNLESS_OK(describe(p, role, error));

    const operand *a = &prepared.operands[ULPIAN_A], *b = &prepared.operands[ULPIAN_B];
    const operand *c = &prepared.operands[addend(p)], *d = &prepared.operands[ULPIAN_D];
    const bool f64 = p->desc.t[ULPIAN_D].dtype == ULPIAN_F64;
    TRY(TENSOR(CreateContraction)(handle, &prepared.operation, a->layout, a->modes, TENSOR_(OP_IDENTITY),
                                  b->layout, b->modes, TENSOR_(OP_IDENTITY), c->layout, c->modes,
                                  TENSOR_(OP_IDENTITY), d->layout, d->modes,
                                  f64 ? TENSOR_(COMPUTE_DESC_64F) : TENSOR_(COMPUTE_DESC_32F)));
    TRY(TENSOR(CreatePlanPreference)(handle, &prepared.preference, TENSOR_(ALGO_DEFAULT),
                                     TENSOR_(JIT_MODE_NONE)));
    uint64_t bytes = 0;
    TRY(TENSOR(EstimateWorkspaceSize)(handle, prepared.operation, prepared.preference,
                                      TENSOR_(WORKSPACE_DEFAULT), &bytes));
    *workspace_bytes = bytes;
    return make_plan(bytes, error);
}

static ulpian_status run(const ulpian_call *call, const ulpian_problem *p, ulpian_error *error) {
    const ulpian_tensor *t = p->desc.t;
    const ulpian_dtype dtype = t[ULPIAN_D].dtype;
    const ul_scalar alpha = ul_scalar_for(dtype, p->desc.alpha), beta = ul_scalar_for(dtype, p->desc.beta);
    return translate(TENSOR(Contract)(handle, prepared.plan, &alpha, t[ULPIAN_A].data, t[ULPIAN_B].data,
                                      &beta, t[addend(p)].data, t[ULPIAN_D].data, call->workspace,
                                      call->workspace_bytes, call->device.stream),
                     error);
}

static void declare(void *state, const ulpian_problem *p, ulpian_contract *contract) {
    (void)state;
    ul_declare_matrix_units(&gpu, p, contract);
}

static const char *version(void) {
    static char text[64];
#ifdef UL_AMD
    snprintf(text, sizeof text, "hipTensor %d.%d.%d", HIPTENSOR_MAJOR_VERSION, HIPTENSOR_MINOR_VERSION,
             HIPTENSOR_PATCH_VERSION);
#else
    const size_t number = cutensorGetVersion();
    snprintf(text, sizeof text, "cuTENSOR %zu.%zu.%zu", number / 10000, number / 100 % 100, number % 100);
#endif
    return text;
}

const ulpian_backend ulpian_plugin = {
    .abi = ULPIAN_BACKEND_ABI,
    .name = TWIN("cutensor", "hiptensor"),
    .summary = "contractions of two factors, in any mode order",
    .memory = ULPIAN_GPU_MEMORY,
    .version = version,
    .open = open_library,
    .close = close_library,
    .contract = declare,
    .prepare = prepare,
    .run = run,
};
