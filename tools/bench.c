/* ulpian bench: times the fill, the reference and the check of each case, and a plain copy in the same run.
 */
#include "harness/blocks.h"
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/footprint.h"
#include "tools/operands.h"
#include "tools/selection.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <ulpian/ulpian.h>

enum { MAX_SAMPLES = 101, ON_CHIP_BYTES = 256 << 10 };

typedef struct {
    ulpian_device device;
    double seconds; /* for each measurement */
    ulpian_plan plan;
    ulpian_problem problem;
    ulpian_result result;
    ul_blocks blocks;
    size_t copy_bytes;
    double kept_bytes; /* by the library between calls, over all cases so far */
} bench;

typedef struct {
    double fill, fill_first, reference, check; /* seconds */
    double memory;                             /* bytes beyond the tensors */
} costs;

typedef ulpian_status step(bench *b, ulpian_error *error);

static ulpian_status fill(bench *b, ulpian_error *error) {
    return ulpian_plan_fill(&b->plan, &b->problem, ulpian_plan_seed(&b->plan, 0), &b->device, error);
}

static ulpian_role largest_input(const ulpian_problem *problem) {
    return problem->factors ? ULPIAN_A : ULPIAN_X;
}

static ulpian_status fill_one(bench *b, ulpian_error *error) {
    const ulpian_fill_spec uniform = {.spread = 1};
    return ulpian_fill(&b->device, &b->problem.desc.t[largest_input(&b->problem)], &uniform, error);
}

static ulpian_status reference(bench *b, ulpian_error *error) {
    return ulpian_reference(&b->problem, &(ulpian_options){.device = b->device}, error);
}

static ulpian_status check(bench *b, ulpian_error *error) {
    return ulpian_check(&b->problem, &(ulpian_options){.device = b->device}, &b->result, error);
}

static ulpian_status copy(bench *b, ulpian_error *error) {
    return ulpian_memcpy(&b->device, b->blocks.memory[0], b->blocks.memory[1], b->copy_bytes, error);
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of at least three runs by the host's clock, after one that is not counted. */
static ulpian_status measure(bench *b, step *work, double *median, ulpian_error *error) {
    double samples[MAX_SAMPLES];
    double total = 0;
    int count = -1;
    for (; count < 3 || (count < MAX_SAMPLES && total < b->seconds); count++) {
        const double start = ul_now();
        UL_TRY(work(b, error));
        UL_TRY(ulpian_synchronize(&b->device, error));
        if (count >= 0) total += samples[count] = ul_now() - start;
    }
    qsort(samples, (size_t)count, sizeof *samples, by_value);
    *median = samples[count / 2];
    return ULPIAN_OK;
}

/* Bytes read plus bytes written in a second, for buffers well beyond any cache. */
static ulpian_status measure_copy(bench *b, double *bandwidth, ulpian_error *error) {
    double seconds = 1;
    b->copy_bytes = (size_t)(b->device.gpu ? 1024 : 128) << 20;
    for (int i = 0; i < 2; i++) {
        UL_TRY(ulpian_alloc(&b->device, b->copy_bytes, &b->blocks.memory[i], error));
        UL_TRY(ulpian_memset(&b->device, b->blocks.memory[i], 0x5A, b->copy_bytes, error));
    }
    UL_TRY(measure(b, copy, &seconds, error));
    ul_blocks_free(&b->blocks);
    *bandwidth = 2 * (double)b->copy_bytes / seconds;
    return ULPIAN_OK;
}

static double bytes_of(const ulpian_tensor *tensor) {
    return (double)ulpian_tensor_elements(tensor) * (double)ulpian_dtype_size(tensor->dtype);
}

/* What a check cannot avoid moving: each tensor once, and x and dy twice where a group cannot stay on the
 * chip. */
static double least_traffic(const ulpian_problem *problem) {
    const ulpian_tensor *t = problem->desc.t;
    const bool too_large =
        problem->members.count * (int64_t)ulpian_dtype_size(t[ULPIAN_X].dtype) > ON_CHIP_BYTES;
    const bool twice = problem->desc.op != ULPIAN_BATCHNORM_INFER &&
                       (problem->info->family == ULPIAN_BATCHNORM || too_large);
    double bytes = 0;
    UL_EACH_BIT (role, problem->inputs | problem->outputs) {
        if (role == ULPIAN_C && problem->desc.beta == 0) continue;
        bytes += bytes_of(&t[role]) * (twice && (role == ULPIAN_X || role == ULPIAN_DY) ? 2 : 1);
    }
    return bytes;
}

static json_t *numbers(const int64_t *values, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_integer(values[i]));
    return array;
}

/* Enough for another program to time the same work. */
static json_t *describe(const ulpian_problem *problem) {
    json_t *tensors = json_object();
    UL_EACH_BIT (role, problem->inputs | problem->outputs) {
        const ulpian_tensor *t = &problem->desc.t[role];
        json_object_set_new(tensors, ulpian_role_name(role),
                            json_pack("{ss so so}", "dtype", ulpian_dtype_name(t->dtype), "dims",
                                      numbers(t->dims, t->rank), "strides", numbers(t->strides, t->rank)));
    }
    return json_pack("{ss ss si so}", "op", problem->info->name, "eq", problem->desc.eq, "axis",
                     problem->desc.axis, "tensors", tensors);
}

/* What a check takes and gives back. A GPU records no peak, so there it goes unseen. */
static ulpian_status measure_passing_memory(bench *b, double *bytes, ulpian_error *error) {
    double level;
    *bytes = 0;
    if (b->device.gpu) return ULPIAN_OK;
    UL_TRY(ul_reset_host_peak(&level, error));
    UL_TRY(check(b, error));
    return ul_host_peak_above(level, bytes, error);
}

static ulpian_status measure_costs(bench *b, const char *line, bool fill_first, costs *cost,
                                   ulpian_error *error) {
    double before, after;
    UL_TRY(ulpian_plan_from_line(line, &b->plan, error));
    UL_TRY(ul_bytes_in_use(&b->device, &before, error));
    UL_TRY(ul_blocks_allocate(&b->blocks, &b->plan, UINT32_MAX, &b->problem, error));
    if (fill_first) UL_TRY(measure(b, fill_one, &cost->fill_first, error));
    UL_TRY(measure(b, fill, &cost->fill, error));
    UL_TRY(measure(b, reference, &cost->reference, error));
    UL_TRY(measure(b, check, &cost->check, error));
    if (b->result.verdict != ULPIAN_PASS)
        return ulpian_fail(error, ULPIAN_FAILED, "the reference fails its own check on %s", line);
    UL_TRY(measure_passing_memory(b, &cost->memory, error));
    ul_blocks_free(&b->blocks);
    UL_TRY(ul_bytes_in_use(&b->device, &after, error));
    b->kept_bytes = fmax(b->kept_bytes + after - before, 0);
    cost->memory += b->kept_bytes;
    return ULPIAN_OK;
}

static ulpian_status measure_case(bench *b, const char *line, double bandwidth, json_t *rows,
                                  ulpian_error *error) {
    costs cost = {0};
    UL_TRY(measure_costs(b, line, rows != NULL, &cost, error));
    const ulpian_problem *problem = &b->problem;
    const double traffic = least_traffic(problem);
    const double work = (double)problem->axes.count * (problem->factors ? 2 : 1);
    if (rows) {
        json_t *row = describe(problem);
        json_object_update_new(row,
                               json_pack("{ss sf sf sf sf sf sf sf}", "case", line, "fill", cost.fill,
                                         "fill_first", cost.fill_first, "reference", cost.reference, "check",
                                         cost.check, "memory", cost.memory, "bytes", traffic, "work", work));
        json_array_append_new(rows, row);
        return ULPIAN_OK;
    }
    printf("%9.3f %9.3f %9.3f %7.0f%% %9.2f %-7s %9.1f  %s\n", cost.fill * 1e3, cost.reference * 1e3,
           cost.check * 1e3, 100 * traffic / cost.check / bandwidth, work / cost.check / 1e9,
           problem->factors ? "GFLOP/s" : "G/s", cost.memory / 1e6, line);
    fflush(stdout);
    return ULPIAN_OK;
}

static ulpian_status run(bench *b, const ul_settings *settings, ul_selection *selection, bool as_json,
                         ulpian_error *error) {
    ulpian_device_info info;
    double bandwidth = 0;
    UL_TRY(
        ul_selection_load(selection, settings->judge == UL_JUDGE_ON_GPU ? "bench-gpu" : "bench-cpu", error));
    ul_selection_pick(selection, NULL);
    if (selection->count == 0) {
        ul_selection_explain_empty(selection, error->message, sizeof error->message);
        return ULPIAN_FAILED;
    }
    UL_TRY(ul_open_device(settings, &b->device, &info, error));
    b->blocks.device = b->device;
    UL_TRY(measure_copy(b, &bandwidth, error));
    if (!as_json)
        printf("%s (%s): a copy moves %.1f GB/s. Times are medians, in ms.\n%9s %9s %9s %8s %9s %-7s %9s  "
               "case\n",
               info.name, info.runtime, bandwidth / 1e9, "fill", "reference", "check", "of copy", "rate", "",
               "extra MB");
    json_t *rows = as_json ? json_array() : NULL;
    ulpian_status status = ULPIAN_OK;
    for (size_t i = 0; i < selection->count && status == ULPIAN_OK; i++)
        status =
            measure_case(b, ulpian_list_line(selection->list, selection->picked[i]), bandwidth, rows, error);
    if (!as_json) return status;
    json_t *report = json_pack("{si ss ss sf so}", "format", 1, "device", info.name, "runtime", info.runtime,
                               "copy", bandwidth, "cases", rows);
    if (status == ULPIAN_OK) json_dumpf(report, stdout, JSON_INDENT(1));
    json_decref(report);
    return status;
}

int ul_command_bench(int argc, char **argv) {
    ul_selection selection = {0};
    ul_settings settings = {0};
    bool as_json = false;
    bench *b = ul_need(calloc(1, sizeof *b));
    b->seconds = 0.1;
    ul_parser parser = {
        .usage = "[OPTION]...",
        .about =
            "Times the fill, the reference and the whole check of each case through the C API, beside a\n"
            "plain copy. Without cases, takes the tier bench-cpu or bench-gpu.\n"
            "Extra memory is what the library keeps between calls, from this case and those before it.\n"
            "On the CPU it includes the peak of what a check takes and gives back."};
    ul_add_selection_options(&parser, &selection);
    ul_add_device_options(&parser, &settings);
    ul_option_add(&parser, "seconds", "S", ul_read_seconds, &b->seconds,
                  "for each measurement (default 0.1)");
    ul_option_add(&parser, "print-json", NULL, ul_read_flag, &as_json,
                  "print JSON, in seconds, instead of a table");
    ul_parse(&parser, argc, argv);
    ulpian_error error;
    const ulpian_status status = run(b, &settings, &selection, as_json, &error);
    ul_blocks_free(&b->blocks);
    free(b);
    ul_selection_free(&selection);
    return status == ULPIAN_OK ? UL_EXIT_OK : ul_refuse(status, &error);
}
