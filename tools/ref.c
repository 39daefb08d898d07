/* ulpian ref: writes a case's inputs and reference outputs as a golden file. */
#include "cases/files/golden.h"
#include "core/text.h"
#include "harness/blocks.h"
#include "harness/output_file.h"
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/operands.h"
#include "tools/options.h"
#include "tools/outputs.h"
#include "tools/process.h"

#include <stdlib.h>

typedef struct {
    ul_settings settings;
    const char *output;
    ul_operands operands;
    ulpian_device device;
    ul_given given; /* of a generated case, the plan and the problem alone */
    ul_blocks blocks;
} job;

static bool names_files(const ulpian_case *c) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (c->t[role].file || c->t[role].name) return true;
    }
    return false;
}

/* Memory that is promised and then not there would end the process without a word. */
static ulpian_status check_memory(const ulpian_plan *plan, bool generated, size_t free_bytes,
                                  ulpian_error *error) {
    double needed = 0, repacked = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_tensor *t = &plan->problem.desc.t[role];
        if (!t->dtype) continue;
        const double bytes = (double)ulpian_tensor_elements(t) * (double)ulpian_dtype_size(t->dtype);
        const bool input = plan->problem.inputs & ULPIAN_BIT(role);
        needed += !input ? bytes : generated ? (double)plan->blocks[role].bytes : 0;
        if (input && bytes > repacked && !ulpian_tensor_has_layout(t, ULPIAN_ROW_MAJOR)) repacked = bytes;
    }
    if (needed + repacked <= (double)free_bytes) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_NO_MEMORY, "the case needs %s of memory, and %s is free",
                       ul_size(needed + repacked).text, ul_size((double)free_bytes).text);
}

static ulpian_status generate(job *j, ulpian_error *error) {
    ulpian_plan *plan = &j->given.plan;
    plan->source.seed = ulpian_plan_seed(plan, j->settings.seed);
    plan->source.has_seed = true;
    UL_TRY(ulpian_case_resolve(&plan->source, plan, error));
    j->blocks.device = j->device;
    UL_TRY(ul_blocks_allocate(&j->blocks, plan, plan->problem.inputs, &j->given.problem, error));
    return ulpian_plan_fill(plan, &j->given.problem, plan->source.seed, &j->device, error);
}

static ulpian_status save(const job *j, ulpian_error *error) {
    char *target = ul_follow_links(j->output);
    ul_set_draft_of(target);
    const ulpian_status written =
        ul_golden_write(target, &j->given.plan, &j->given.problem, false, &j->device, error);
    ul_set_draft_of(NULL);
    const ulpian_status read = ul_require_whole_files(&j->given, error);
    if (written == ULPIAN_OK && read != ULPIAN_OK) ul_remove_file(target);
    free(target);
    return read != ULPIAN_OK ? read : written;
}

static ulpian_status write_golden(job *j, ulpian_error *error) {
    const ul_operands *operands = &j->operands;
    ul_given *given = &j->given;
    if (!j->output)
        return ulpian_fail(error, ULPIAN_INVALID, "ref needs a file to write: -o OUT.safetensors");
    if (operands->line) UL_TRY(ulpian_case_parse(operands->line, &given->stated, error));
    const bool generated = operands->path_count == 0 && !names_files(&given->stated);
    UL_TRY(generated
               ? ulpian_case_resolve(&given->stated, &given->plan, error)
               : ul_given_open(given, operands->line, operands->path_count, operands->paths, false, error));
    if (!given->plan.problem.outputs)
        return ulpian_fail(error, ULPIAN_INVALID, "the case has no output to compute");

    const ul_report_options outputs = {.tensors = j->output};
    UL_TRY(ul_protect_tensors(&outputs, given, error));
    UL_TRY(ul_claim_outputs(&outputs, error));

    ulpian_device_info info;
    UL_TRY(ul_open_device(&j->settings, &j->device, &info, error));
    UL_TRY(check_memory(&given->plan, generated, info.free_bytes, error));
    UL_TRY(generated ? generate(j, error) : ul_given_upload(given, &j->device, error));
    UL_TRY(save(j, error));

    puts(given->plan.line);
    if (!generated) ul_print_leftovers(given, stdout);
    ul_print_roles("inputs", given->problem.inputs, stdout);
    ul_print_roles("reference outputs, as ref.NAME", given->problem.outputs, stdout);
    fputs("wrote ", stdout);
    ul_print_clean(j->output, stdout);
    putchar('\n');
    return ULPIAN_OK;
}

int ul_command_ref(int argc, char **argv) {
    job *j = ul_need(calloc(1, sizeof *j));
    ul_parser parser = {
        .usage = "'CASE' [FILE.safetensors]... -o OUT.safetensors [OPTION]...",
        .about =
            "Writes a golden file: the inputs, generated or read from files, and the reference's outputs.\n"
            "  ulpian ref 'layernorm.fwd x=64x768 dtype=bf16' -o golden.safetensors\n"
            "  ulpian ref 'rmsnorm.fwd x=x.npy scale=w.npy' -o golden.safetensors",
        .min_operands = 1,
        .max_operands = argc};
    ul_option_add(&parser, "output", "FILE", ul_read_text, &j->output, "the safetensors file to write")
        ->letter = 'o';
    ul_option_add(&parser, "seed", "N", ul_read_seed, &j->settings.seed,
                  "of the data, if the case states none (default 0)");
    ul_add_device_options(&parser, &j->settings);
    const int first = ul_parse(&parser, argc, argv);
    j->operands = ul_operands_sort(argc - first, argv + first);

    ulpian_error error;
    const ulpian_status status = write_golden(j, &error);
    ul_blocks_free(&j->blocks);
    ul_given_close(&j->given);
    free(j->operands.line);
    free(j);
    return status == ULPIAN_OK ? UL_EXIT_OK : ul_refuse(status, &error);
}
