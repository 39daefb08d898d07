/*
 * Tests a path on its cases. The GPU's reference must pass the CPU's judgement at float64 precision. Then
 * both devices judge the right outputs and spoiled ones, and must find the same.
 */
#include "compare/selftest/selftest.h"
#include "core/text.h"

#include <ulpian/case.h>
#include <ulpian/fill.h>

#include <stdlib.h>
#include <string.h>

/* Loops over the outputs of a problem. */
#define EACH(role, problem)                                                                                  \
    for (ulpian_role role = 0; (role) < ULPIAN_ROLES; (role)++)                                              \
        if ((problem).outputs & ULPIAN_BIT(role))

enum { ALIGNMENT = 256 };

/* The roles whose types choose among a path's kernels. */
static const ulpian_role TYPED_ROLES[] = {ULPIAN_SCALE, ULPIAN_DY, ULPIAN_Y, ULPIAN_DX, ULPIAN_B, ULPIAN_D};
enum { TYPED_COUNT = sizeof TYPED_ROLES / sizeof TYPED_ROLES[0] };

static ulpian_dtype first_type(const ul_job *job) {
    return job->port[job->pass == UL_CONTRACT ? ULPIAN_A : ULPIAN_X].dtype;
}

/* A norm without a scale runs the kernels for a float32 one. */
static ulpian_dtype type_of(const ul_job *job, ulpian_role role) {
    const bool lacks_scale =
        role == ULPIAN_SCALE && job->pass != UL_CONTRACT && !ul_present(&job->port[role]);
    return lacks_scale ? ULPIAN_F32 : job->port[role].dtype;
}

int ul_type_class(const ul_job *job) {
    enum { SAME, FLOAT_SCALE, MIXED } mixture = SAME;
    for (int i = 0; i < TYPED_COUNT && mixture != MIXED; i++) {
        const ulpian_dtype dtype = type_of(job, TYPED_ROLES[i]);
        if (dtype == ULPIAN_NONE || dtype == first_type(job)) continue;
        mixture = TYPED_ROLES[i] == ULPIAN_SCALE && dtype == ULPIAN_F32 ? FLOAT_SCALE : MIXED;
    }
    return (int)mixture * UL_DTYPES + (int)first_type(job) - ULPIAN_F64;
}

/* One case, with three copies of its tensors. */
typedef struct {
    const ulpian_device *gpu;
    ul_route *route;
    ulpian_case source;
    ulpian_plan plan;
    size_t bytes;
    char *host_memory, *returned_memory;
    void *gpu_memory;
    ulpian_problem on_host, returned, on_gpu;
    double *bound_memory, *bounds[ULPIAN_ROLES];
    ulpian_result by_cpu, by_gpu;
} comparison;

/* Returns the bytes that the tensors take from `base` on. With no base, it only measures. */
static size_t place_tensors(const ulpian_plan *plan, char *base, ulpian_problem *problem) {
    size_t used = 0;
    *problem = plan->problem;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!problem->desc.t[role].dtype) continue;
        if (base) problem->desc.t[role].data = base + used + plan->blocks[role].origin;
        used += (plan->blocks[role].bytes / ALIGNMENT + 1) * ALIGNMENT;
    }
    return used;
}

static ulpian_status allocate(comparison *c, ulpian_error *error) {
    c->bytes = place_tensors(&c->plan, NULL, &c->on_host);
    c->host_memory = aligned_alloc(ALIGNMENT, c->bytes);
    c->returned_memory = aligned_alloc(ALIGNMENT, c->bytes);
    /* No element is smaller than two bytes. */
    c->bound_memory = calloc(c->bytes / 2, sizeof(double));
    if (!c->host_memory || !c->returned_memory || !c->bound_memory)
        return ulpian_fail(error, ULPIAN_NO_MEMORY, "cannot allocate %zu bytes", c->bytes);
    UL_TRY(ulpian_alloc(c->gpu, c->bytes, &c->gpu_memory, error));
    place_tensors(&c->plan, c->host_memory, &c->on_host);
    place_tensors(&c->plan, c->returned_memory, &c->returned);
    place_tensors(&c->plan, c->gpu_memory, &c->on_gpu);
    memset(c->bounds, 0, sizeof c->bounds);
    EACH (role, c->on_host)
        c->bounds[role] = c->bound_memory + ((char *)c->on_host.desc.t[role].data - c->host_memory) / 2;
    return ULPIAN_OK;
}

static void release(comparison *c) {
    ulpian_free(c->gpu, c->gpu_memory);
    free(c->host_memory);
    free(c->returned_memory);
    free(c->bound_memory);
    c->gpu_memory = NULL;
}

static ulpian_status require_path(comparison *c, ulpian_error *error) {
    const bool taken = c->route->taken & c->route->forced;
    c->route->taken = 0;
    return taken ? ULPIAN_OK : ulpian_fail(error, UL_DISAGREES, "the case took another path");
}

/* Leaves the CPU's reference and its bounds on the host. */
static ulpian_status compare_references(comparison *c, ulpian_error *error) {
    memset(c->host_memory, ULPIAN_POISON, c->bytes);
    UL_TRY(ulpian_plan_fill(&c->plan, &c->on_host, 1, NULL, error));
    UL_TRY(ulpian_memcpy(c->gpu, c->gpu_memory, c->host_memory, c->bytes, error));
    c->route->taken = 0;
    UL_TRY(ulpian_reference(&c->on_gpu, &(ulpian_options){.device = *c->gpu}, error));
    UL_TRY(require_path(c, error));
    UL_TRY(ulpian_memcpy(c->gpu, c->returned_memory, c->gpu_memory, c->bytes, error));

    const ulpian_contract exact = {.arithmetic = ULPIAN_F64};
    UL_TRY(ulpian_check(&c->returned, &(ulpian_options){.contract = &exact}, &c->by_cpu, error));
    EACH (role, c->returned) {
        const ulpian_output_result *cpu = &c->by_cpu.outputs[role];
        if (cpu->failed)
            return ulpian_fail(error, UL_DISAGREES, "its reference has %.17g in %s, and the CPU's has %.17g",
                               cpu->got, ulpian_role_name(role), cpu->expected);
    }

    /* With the same outputs in both copies, any difference is a stray write. */
    ulpian_options options = {0};
    memcpy(options.bounds, c->bounds, sizeof options.bounds);
    UL_TRY(ulpian_reference(&c->on_host, &options, error));
    EACH (role, c->returned)
        UL_TRY(ulpian_convert(NULL, &c->returned.desc.t[role], &c->on_host.desc.t[role], error));
    if (memcmp(c->returned_memory, c->host_memory, c->bytes) == 0) return ULPIAN_OK;
    return ulpian_fail(error, UL_DISAGREES, "its reference writes outside the outputs");
}

static ulpian_status compare_judgements(comparison *c, ulpian_error *error) {
    UL_TRY(ulpian_memcpy(c->gpu, c->gpu_memory, c->host_memory, c->bytes, error));
    UL_TRY(ulpian_check(&c->on_gpu, &(ulpian_options){.device = *c->gpu}, &c->by_gpu, error));
    UL_TRY(require_path(c, error));
    UL_TRY(ulpian_check(&c->on_host, NULL, &c->by_cpu, error));
    EACH (role, c->on_host) {
        const ulpian_output_result *cpu = &c->by_cpu.outputs[role], *gpu = &c->by_gpu.outputs[role];
        const char *name = ulpian_role_name(role);
        if (gpu->failed != cpu->failed || gpu->unjudged != cpu->unjudged)
            return ulpian_fail(
                error, UL_DISAGREES,
                "it fails %lld elements of %s and leaves %lld unjudged; the CPU, %lld and %lld",
                (long long)gpu->failed, name, (long long)gpu->unjudged, (long long)cpu->failed,
                (long long)cpu->unjudged);
        if (!cpu->failed) continue;
        if (memcmp(gpu->index, cpu->index, (size_t)c->on_host.desc.t[role].rank * sizeof *cpu->index) != 0)
            return ulpian_fail(error, UL_DISAGREES, "it names another element of %s as the worst", name);
        if (!(fabs(gpu->bound - cpu->bound) <= cpu->bound / 4))
            return ulpian_fail(error, UL_DISAGREES, "it gives an element of %s the bound %g, and the CPU %g",
                               name, gpu->bound, cpu->bound);
    }
    return ULPIAN_OK;
}

/*
 * A judge that passed everything would agree on a right output too. So the last element becomes far off, and
 * some others go a little beyond their bounds, where a kernel's quick screening could overlook them.
 */
static void spoil(const ulpian_tensor *output, const double *bounds) {
    enum { STEP = 37 };
    const int64_t last = ulpian_tensor_elements(output) - 1;
    for (int64_t position = last; position >= 0; position -= STEP) {
        const int64_t offset = ulpian_tensor_offset(output, position);
        const double value = ulpian_load(output, offset);
        if (position == last)
            ulpian_store(output, offset, -value - copysign(1000, value));
        else if (fabs(value) > 0x1p-10 && bounds[offset] > 0)
            ulpian_store(output, offset, value + 3 * bounds[offset] + 2 * ulpian_ulp(output->dtype, value));
    }
}

static ulpian_status compare_all(comparison *c, ulpian_error *error) {
    UL_TRY(allocate(c, error));
    UL_TRY(compare_references(c, error));
    UL_TRY(compare_judgements(c, error));
    EACH (role, c->on_host)
        spoil(&c->on_host.desc.t[role], c->bounds[role]);
    return compare_judgements(c, error);
}

static ulpian_status test_case(comparison *c, const char *line, const ul_job *job, ulpian_error *error) {
    UL_TRY(ulpian_case_parse(line, &c->source, error));
    c->source.dtype = first_type(job);
    for (int i = 0; i < TYPED_COUNT; i++)
        c->source.t[TYPED_ROLES[i]].dtype = type_of(job, TYPED_ROLES[i]);
    UL_TRY(ulpian_case_resolve(&c->source, &c->plan, error));
    const ulpian_status status = compare_all(c, error);
    release(c);
    return status == UL_DISAGREES ? ulpian_fail(error, status, "on '%s', %s", c->plan.line, error->message)
                                  : status;
}

ulpian_status ul_test_path(const ulpian_device *gpu, const ul_path_test *test, const ul_job *job,
                           ul_route *route, ulpian_error *error) {
    comparison *c = calloc(1, sizeof *c);
    if (!c) return ulpian_fail(error, ULPIAN_NO_MEMORY, "cannot allocate %zu bytes", sizeof *c);
    c->gpu = gpu;
    c->route = route;
    route->forced = test->path;
    ulpian_status status = ULPIAN_OK;
    for (int i = 0; i < UL_MOST_PATH_CASES && test->cases[i] && status == ULPIAN_OK; i++)
        status = test_case(c, test->cases[i], job, error);
    free(c);
    return status;
}
