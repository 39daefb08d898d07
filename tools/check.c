/* ulpian check: judges tensors in files. */
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/operands.h"
#include "tools/options.h"
#include "tools/outputs.h"
#include "tools/process.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    ul_settings settings;
    ul_report_options reports;
    FILE *out; /* for people */
    ul_operands operands;
    ul_identity identity;
    ul_given given;
    ulpian_problem on_host;
    ulpian_result result;
    ul_outcome outcome;
} job;

static ulpian_status refuse_no_output(const ulpian_problem *problem, ulpian_error *error) {
    /* The largest output comes last among the roles. */
    const char *name = ulpian_role_name((ulpian_role)(31 - __builtin_clz(problem->info->outputs)));
    return ulpian_fail(
        error, ULPIAN_INVALID,
        "no output was given, so there is nothing to judge: add %s=FILE.npy or %s.name=NAME to the case, "
        "or a safetensors file that holds %s",
        name, name, name);
}

static ulpian_status judge(job *j, ulpian_error *error) {
    const ulpian_problem *problem = &j->given.problem;
    ulpian_status status =
        ul_given_open(&j->given, j->operands.line, j->operands.path_count, j->operands.paths, true, error);
    if (status != ULPIAN_OK) return status;
    UL_TRY(ul_protect_tensors(&j->reports, &j->given, error));
    UL_TRY(ul_claim_outputs(&j->reports, error));
    if (!problem->outputs) return refuse_no_output(problem, error);
    j->on_host = *problem;

    ulpian_contract contract = ulpian_contract_default(problem);
    ulpian_options options = {
        .contract = &contract, .integer_data = j->given.integer_data, .random_data = j->given.random_data};
    ulpian_device_info info;
    if (j->settings.contract[0])
        status = ulpian_contract_apply(&contract, problem, j->settings.contract, error);
    if (status == ULPIAN_OK && j->settings.rule[0])
        status = ulpian_rule_parse(j->settings.rule, &options.rule, error);
    if (status == ULPIAN_OK) status = ul_open_device(&j->settings, &options.device, &info, error);
    if (status == ULPIAN_OK) status = ul_given_upload(&j->given, &options.device, error);
    if (status == ULPIAN_OK) status = ulpian_check(problem, &options, &j->result, error);
    if (status != ULPIAN_OK) return status;

    snprintf(j->identity.name, sizeof j->identity.name, "files");
    snprintf(j->identity.reference, sizeof j->identity.reference, "%s", info.name);
    ul_outcome_init(&j->outcome, problem, j->given.plan.source.seed);
    ul_outcome_judge(&j->outcome, problem, &j->result);
    /* A verdict stands without its diagnosis. */
    if (j->result.verdict != ULPIAN_INCONCLUSIVE &&
        ulpian_diagnose(problem, &options, &j->result, &j->outcome.diagnosis, error) != ULPIAN_OK)
        ul_complain(0, "no diagnosis: %s", error->message);
    return ULPIAN_OK;
}

static void print_output(const job *j, ulpian_role role) {
    const ulpian_output_result *output = &j->result.outputs[role];
    fprintf(j->out, "  %-9s %s: ", ulpian_verdict_name(output->verdict), ulpian_role_name(role));
    if (output->failed) fprintf(j->out, "%" PRId64 " of ", output->failed);
    fprintf(j->out, "%" PRId64 " element%s%s", output->elements, output->elements == 1 ? "" : "s",
            output->failed ? " beyond the bound" : "");
    if (output->elements) fprintf(j->out, ", worst error %.3g of its bound", output->ratio);
    if (output->unjudged)
        fprintf(j->out, ", %" PRId64 " unjudged as the arithmetic may overflow", output->unjudged);
    if (output->biased) fputs(", errors biased", j->out);
    if (output->noisy) fputs(", errors too large in bulk", j->out);
    if (output->verdict == ULPIAN_PASS && output->vacuous)
        fputs(" (which proves little: mostly zero, or the bound is as large as the signal)", j->out);
    putc('\n', j->out);
}

/* The commonest mistake in saving tensors is not the kernel's. */
static void print_widened(const job *j, ulpian_role role) {
    const ulpian_tensor *tensor = &j->on_host.desc.t[role];
    const ulpian_output_result *output = &j->result.outputs[role];
    if (!ul_is_fault(output->verdict) || ulpian_dtype_size(tensor->dtype) <= 2 ||
        output->failed < output->elements / 2)
        return;
    const ulpian_dtype narrow = ul_fits_type(tensor, ULPIAN_BF16)  ? ULPIAN_BF16
                                : ul_fits_type(tensor, ULPIAN_F16) ? ULPIAN_F16
                                                                   : ULPIAN_NONE;
    if (narrow && output->got != 0 && !isnan(output->got))
        fprintf(j->out,
                "  every value of %s is one that %s has: if it was widened to be saved, add %s.dtype=%s\n",
                ulpian_role_name(role), ulpian_dtype_name(narrow), ulpian_role_name(role),
                ulpian_dtype_name(narrow));
}

static void say_why_inconclusive(const job *j) {
    const char *why = j->outcome.message;
    const bool f64_would_decide = j->result.outputs[j->outcome.facts.role].unjudged &&
                                  j->result.contract.arithmetic != ULPIAN_F64 &&
                                  !strstr(why, "arithmetic=f64");
    ul_complain(0, "%s%s", why,
                f64_would_decide ? ". If the kernel computes in f64, add --contract arithmetic=f64" : "");
}

static void print_result(const job *j) {
    const ulpian_problem *problem = &j->on_host;
    fprintf(j->out, "%s\n", j->given.plan.line);
    char contract[ULPIAN_CONTRACT_TEXT];
    ulpian_contract_format(&j->result.contract, contract);
    fprintf(j->out, "  %s: %s\n", j->settings.rule[0] ? "rule" : "contract",
            j->settings.rule[0] ? j->settings.rule : contract);
    ul_print_leftovers(&j->given, j->out);
    const uint32_t optional =
        ULPIAN_BIT(ULPIAN_VAR) | (problem->outputs & ULPIAN_BIT(ULPIAN_VAR) ? ULPIAN_BIT(ULPIAN_RSTD) : 0);
    ul_print_roles("not given, so not judged", problem->info->outputs & ~problem->outputs & ~optional,
                   j->out);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(problem->outputs & ULPIAN_BIT(role))) continue;
        print_output(j, role);
        print_widened(j, role);
    }

    const unsigned show = ULPIAN_SHOW_WORST | ULPIAN_SHOW_HISTOGRAM | ULPIAN_SHOW_HEAT_MAP |
                          (ul_wants_colour(j->out) ? ULPIAN_SHOW_COLOUR : 0);
    char *text = ul_need(malloc(ULPIAN_DIAGNOSIS_TEXT));
    if (ul_is_fault(j->result.verdict) &&
        ulpian_diagnosis_format(&j->outcome.diagnosis, show, 2, text, ULPIAN_DIAGNOSIS_TEXT))
        fprintf(j->out, "\n%s\n", text);
    free(text);
}

static char *replay_command(const job *j) {
    char *text = NULL;
    size_t size;
    FILE *out = ul_need(open_memstream(&text, &size));
    fputs("ulpian check", out);
    if (j->operands.line) ul_put_shell_word(j->operands.line, out);
    for (int i = 0; i < j->operands.path_count; i++)
        ul_put_shell_word(j->operands.paths[i], out);
    const char *const options[][2] = {{"--contract", j->settings.contract}, {"--rule", j->settings.rule}};
    for (size_t i = 0; i < UL_COUNT(options); i++) {
        if (!options[i][1][0]) continue;
        ul_put_shell_word(options[i][0], out);
        ul_put_shell_word(options[i][1], out);
    }
    fclose(out);
    char *clean = ul_clean_copy(ul_need(text));
    free(text);
    return clean;
}

static int report(const job *j) {
    ul_report report;
    ul_report_init(&report, &j->settings, &j->identity);
    ul_entry *entry = ul_report_add(&report, j->given.plan.line, &j->outcome);
    if (entry->fails) {
        free(entry->replay);
        entry->replay = replay_command(j);
    }
    if (entry->miopen) fprintf(j->out, "  as MIOpen runs it: %s\n", entry->miopen);
    fprintf(j->out, "%s\n", ulpian_verdict_name(j->result.verdict));
    if (j->result.verdict == ULPIAN_INCONCLUSIVE) say_why_inconclusive(j);
    const int exit_status = ul_report_write(&report, &j->reports);
    ul_report_free(&report);
    return exit_status;
}

int ul_command_check(int argc, char **argv) {
    job *j = ul_need(calloc(1, sizeof *j));
    ul_parser parser = {.usage = "'CASE' [FILE.safetensors]... [OPTION]...",
                        .about =
                            "Judges the outputs that a kernel gave, and says where and why they are wrong.\n"
                            "  ulpian check 'layernorm.fwd eps=1e-6 scale.name=weight' tensors.safetensors\n"
                            "  ulpian check 'rmsnorm.fwd x=x.npy scale=w.npy y=y.npy dtype=bf16'\n"
                            "  ulpian check 'rmsnorm.fwd x=8x64 dtype=f16 x.file=x.bin y.file=y.bin'\n"
                            "  ulpian check golden.safetensors outputs.safetensors",
                        .min_operands = 1,
                        .max_operands = argc};
    ul_add_judge_options(&parser, &j->settings);
    ul_add_report_options(&parser, &j->reports);
    const int first = ul_parse(&parser, argc, argv);
    j->out = ul_report_console(&j->reports);
    j->operands = ul_operands_sort(argc - first, argv + first);

    ulpian_error error;
    ulpian_status status = judge(j, &error);
    if (ul_require_whole_files(&j->given, &error) != ULPIAN_OK) status = ULPIAN_INVALID;
    if (status == ULPIAN_OK) print_result(j);
    const int exit_status = status == ULPIAN_OK ? report(j) : ul_refuse(status, &error);
    ul_given_close(&j->given);
    free(j->operands.line);
    free(j);
    return exit_status;
}
