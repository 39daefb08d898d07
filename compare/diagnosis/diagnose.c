/* Grades every element, brings the tensors to the host, and asks first where and then why. */
#include "compare/classic.h"
#include "compare/diagnosis/search.h"
#include "compare/summary.h"
#include "core/interrupt.h"
#include "core/text.h"

#include <stdio.h>
#include <stdlib.h>

enum { ALIGNMENT = 256 };

typedef struct {
    ul_search search;
    ulpian_problem host;
    ulpian_result result;
    void *copies[ULPIAN_ROLES];
    uint8_t *maps[ULPIAN_ROLES]; /* on the host, from the lowest offset */
} workspace;

static ulpian_status no_memory(ulpian_error *error) {
    return ulpian_fail(error, ULPIAN_NO_MEMORY, "too little host memory to diagnose the failure");
}

/* The system would grant more than it has, and then kill the process. */
static ulpian_status check_room(const ulpian_problem *problem, bool copied, ulpian_error *error) {
    double bytes = 0;
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_tensor *tensor = &problem->desc.t[role];
        if (!tensor->dtype) continue;
        const double touched =
            (double)(copied ? ulpian_tensor_span(tensor, NULL) : ulpian_tensor_elements(tensor));
        bytes += touched * (copied * ul_size(tensor->dtype) + (problem->outputs >> role & 1));
    }
    if (bytes < 0x1p26) return ULPIAN_OK;
    ulpian_device_info info;
    UL_TRY(ulpian_device_query(NULL, &info, error));
    return bytes < 0.8 * (double)info.free_bytes ? ULPIAN_OK : no_memory(error);
}

/* Copies each tensor's whole span, to an address of the same alignment: hypotheses look at both. */
static ulpian_status copy_to_host(workspace *w, const ulpian_device *device, ulpian_error *error) {
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_tensor *tensor = &w->host.desc.t[role];
        if (!tensor->dtype || !ulpian_tensor_elements(tensor)) continue;
        int64_t lowest;
        const int size = ul_size(tensor->dtype);
        const size_t bytes = (size_t)ulpian_tensor_span(tensor, &lowest) * size;
        const char *from = (const char *)tensor->data + lowest * size;
        UL_TRY(ulpian_alloc(NULL, bytes + ALIGNMENT, &w->copies[role], error));
        char *to = (char *)w->copies[role] + (uintptr_t)from % ALIGNMENT;
        UL_TRY(ulpian_memcpy(device, to, from, bytes, error));
        tensor->data = to - lowest * size;
    }
    return ULPIAN_OK;
}

/* Checks again under the derived bound, where the tensors are, and keeps the grades. */
static ulpian_status grade(workspace *w, const ulpian_problem *problem, ulpian_options options,
                           uint32_t roles, ulpian_error *error) {
    const ulpian_device *device = &options.device;
    void *on_device[ULPIAN_ROLES] = {0};
    size_t bytes[ULPIAN_ROLES] = {0};
    ulpian_status status = ULPIAN_OK;
    for (int role = 0; role < ULPIAN_ROLES && status == ULPIAN_OK; role++) {
        options.maps[role] = NULL;
        if (!(roles & ULPIAN_BIT(role))) continue;
        int64_t lowest;
        bytes[role] = (size_t)ulpian_tensor_span(&problem->desc.t[role], &lowest);
        if (!(w->maps[role] = calloc(bytes[role] + 1, 1))) status = no_memory(error);
        if (status == ULPIAN_OK && device->gpu)
            status = ulpian_alloc(device, bytes[role], &on_device[role], error);
        if (on_device[role]) status = ulpian_memset(device, on_device[role], 0, bytes[role], error);
        uint8_t *map = device->gpu ? on_device[role] : w->maps[role];
        if (map) options.maps[role] = map - lowest;
    }
    if (status == ULPIAN_OK) status = ulpian_check(problem, &options, &w->result, error);
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        if (!on_device[role]) continue;
        if (status == ULPIAN_OK)
            status = ulpian_memcpy(device, w->maps[role], on_device[role], bytes[role], error);
        ulpian_free(device, on_device[role]);
    }
    return status;
}

static uint8_t *origin_of_map(const workspace *w, const ulpian_problem *problem, ulpian_role role) {
    int64_t lowest;
    ulpian_tensor_span(&problem->desc.t[role], &lowest);
    return w->maps[role] - lowest;
}

static void forget_outputs(ul_search *search) {
    for (int i = 0; i < search->output_count; i++)
        for (int j = 0; j < search->outputs[i].direction_count; j++)
            free(search->outputs[i].directions[j].failing);
    memset(search->outputs, 0, (size_t)search->output_count * sizeof *search->outputs);
    search->output_count = 0;
}

/* Adds an output to the search, and its mismatch to the diagnosis if it fails. NULL without memory. */
static ul_output *locate(workspace *w, ulpian_role role) {
    ul_search *search = &w->search;
    const ulpian_tensor *tensor = &w->host.desc.t[role];
    const ulpian_output_result *judged = &w->result.outputs[role];
    ul_output *output = &search->outputs[search->output_count++];
    output->role = role;
    output->axes = ul_axes_of(&w->host, role);
    output->seed_count = 1;
    for (int i = 0; i < tensor->rank; i++)
        output->seeds[0] = output->seeds[0] * tensor->dims[i] + judged->index[i];
    if (ul_is_failure(judged->verdict) && w->maps[role]) {
        output->grades = origin_of_map(w, &w->host, role);
        ulpian_mismatch *mismatch = &search->diagnosis->mismatches[search->diagnosis->mismatch_count++];
        *mismatch = (ulpian_mismatch){
            .role = role, .dtype = tensor->dtype, .rank = tensor->rank, .elements = judged->elements};
        memcpy(mismatch->dims, tensor->dims, sizeof mismatch->dims);
        output->mismatch = mismatch;
        if (!ul_survey(&w->host, output)) return NULL;
        ul_describe_pattern(output);
    }
    return output;
}

static bool all_zero(const ul_search *search) {
    for (int o = 0; o < search->output_count; o++)
        for (int i = 0; i < search->outputs[o].probe_count; i++)
            if (search->outputs[o].probes[i].got != 0) return false;
    return true;
}

/* Takes ever weaker evidence. Returns the outputs that it explains, if it knows. */
static unsigned explain_first(ul_search *search, int first) {
    const ul_output *output = &search->outputs[first];
    unsigned explained = ul_report_best(search, first, UL_REPRODUCES);
    if (explained) return explained;
    if (ul_explain_by_reach(search, output) || ul_explain_blanks(search, output) ||
        ul_explain_by_cancellation(search, output))
        return ~0U;
    if ((explained = ul_report_best(search, first, UL_SUGGESTS))) return explained;
    const bool found = ul_report_best(search, first, UL_LOCATES) || ul_report_best(search, first, UL_HINTS) ||
                       ul_explain_by_method(search, output) || ul_explain_by_rsqrt(search, output) ||
                       ul_explain_by_line(search, output);
    return found ? ~0U : 0;
}

/* The first output that fails, unless work was skipped: what is unwritten shows that best. */
static int pick_output(const ul_search *search) {
    int first = -1;
    for (int i = 0; i < search->output_count; i++) {
        const ulpian_mismatch *mismatch = search->outputs[i].mismatch;
        if (mismatch && mismatch->unwritten) return i;
        if (mismatch && first < 0) first = i;
    }
    return first;
}

static void explain(ul_search *search) {
    const int first = search->first = pick_output(search);
    if (first < 0) return;
    ul_try_conversions(search);
    /* Almost any fault can give zeros, so only one that the data calls for is worth naming. */
    if (!all_zero(search) || search->problem->desc.alpha == 0) {
        ul_try_formulas(search);
        ul_try_tails(search);
        ul_try_modes(search);
        ul_try_addresses(search);
    }
    ul_try_narrow_types(search);

    unsigned explained = explain_first(search, first);
    /* Another output may have a fault of its own, or show the first one's more clearly. */
    for (int i = 0; i < search->output_count; i++)
        if (!(explained >> i & 1)) explained |= ul_report_best(search, i, UL_REPRODUCES);
    if (!explained) ul_explain_by_precision(search, &search->outputs[first]);
}

static ulpian_status find_causes(workspace *w, ulpian_error *error) {
    ul_search *search = &w->search;
    search->options.device = (ulpian_device){0};
    search->problem = &w->host;
    search->result = &w->result;
    if (!ul_model_open(&search->model, &w->host)) return no_memory(error);
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        if (!(w->host.outputs >> role & 1 && w->result.outputs[role].elements)) continue;
        ul_output *output = locate(w, role);
        if (!output || !ul_place_probes(search, output)) return no_memory(error);
    }
    explain(search);
    return ULPIAN_OK;
}

/* Causes are sought under the derived bound, but what fails, and where, is for the rule to say. */
static ulpian_status locate_by_rule(workspace *w, ulpian_rule rule, ulpian_error *error) {
    uint8_t *maps[ULPIAN_ROLES] = {0};
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        if (!w->maps[role]) continue;
        memset(w->maps[role], 0, (size_t)ulpian_tensor_span(&w->host.desc.t[role], NULL));
        maps[role] = origin_of_map(w, &w->host, role);
    }
    UL_TRY(ul_check_classic(&w->host, &(ulpian_options){.rule = rule}, maps, &w->result, error));
    forget_outputs(&w->search);
    w->search.diagnosis->mismatch_count = 0;
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_output_result *judged = &w->result.outputs[role];
        if (!maps[role] || judged->verdict == ULPIAN_PASS) continue;
        const ul_output *output = locate(w, role);
        if (!output) return no_memory(error);
        ulpian_element *worst = &output->mismatch->worst[output->mismatch->worst_count++];
        *worst = (ulpian_element){.got = judged->got, .expected = judged->expected, .bound = judged->bound};
        worst->ulps =
            fabs(worst->got - worst->expected) / ulpian_ulp(output->mismatch->dtype, worst->expected);
        memcpy(worst->index, judged->index, sizeof worst->index);
    }
    return ULPIAN_OK;
}

static ulpian_status diagnose(workspace *w, const ulpian_problem *problem, const ulpian_options *options,
                              const ulpian_result *result, ulpian_error *error) {
    ul_search *search = &w->search;
    search->options = (ulpian_options){.device = options->device,
                                       .contract = &result->contract,
                                       .integer_data = options->integer_data,
                                       .random_data = options->random_data};
    uint32_t suspects = 0;
    for (int role = 0; role < ULPIAN_ROLES; role++)
        if (problem->outputs >> role & 1 && ulpian_tensor_elements(&problem->desc.t[role]) &&
            (ul_is_failure(result->outputs[role].verdict) || options->rule.kind != ULPIAN_RULE_BOUND))
            suspects |= ULPIAN_BIT(role);
    UL_TRY(check_room(problem, options->device.gpu, error));
    UL_TRY(grade(w, problem, search->options, suspects, error));
    const bool classic = options->rule.kind != ULPIAN_RULE_BOUND;
    if (!ul_is_failure(w->result.verdict) && !classic) return ULPIAN_OK;
    w->host = *problem;
    if (options->device.gpu) UL_TRY(copy_to_host(w, &options->device, error));
    if (ul_is_failure(w->result.verdict))
        UL_TRY(find_causes(w, error));
    else
        ulpian_diagnosis_add_cause(search->diagnosis, "rule-too-tight",
                                   "the rule asks for more than this arithmetic can promise",
                                   "every element is within its derived bound");
    return classic ? locate_by_rule(w, options->rule, error) : ULPIAN_OK;
}

ulpian_status ulpian_diagnose(const ulpian_problem *problem, const ulpian_options *options,
                              const ulpian_result *result, ulpian_diagnosis *diagnosis, ulpian_error *error) {
    if (!problem || !result || !diagnosis)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "ulpian_diagnose needs a problem, a result and a diagnosis");
    memset(diagnosis, 0, sizeof *diagnosis);
    if (!ul_is_failure(result->verdict)) return ULPIAN_OK;
    workspace *w = calloc(1, sizeof *w);
    if (!w) return no_memory(error);
    w->search.diagnosis = diagnosis;
    static const ulpian_options usual;
    const ulpian_status status =
        ul_interrupt_status(diagnose(w, problem, options ? options : &usual, result, error), error);
    if (status != ULPIAN_OK) memset(diagnosis, 0, sizeof *diagnosis);
    forget_outputs(&w->search);
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_free(NULL, w->copies[role]);
        free(w->maps[role]);
    }
    ul_model_close(&w->search.model);
    free(w);
    return status;
}

void ulpian_diagnosis_add_cause(ulpian_diagnosis *diagnosis, const char *id, const char *summary,
                                const char *evidence) {
    ulpian_cause *causes = diagnosis->causes;
    if (diagnosis->cause_count < ULPIAN_MAX_CAUSES) diagnosis->cause_count++;
    memmove(causes + 1, causes, (size_t)(diagnosis->cause_count - 1) * sizeof *causes);
    snprintf(causes->id, sizeof causes->id, "%s", id);
    snprintf(causes->summary, sizeof causes->summary, "%s", summary);
    snprintf(causes->evidence, sizeof causes->evidence, "%s", evidence);
}
