/* ulpian debug: one failing case, diagnosed, shrunk and saved. */
#include "harness/output_file.h"
#include "harness/replay.h"
#include "harness/shrink.h"
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/outputs.h"
#include "tools/selection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    ul_settings settings;
    ul_report_options files;
    double seconds;

    FILE *out;
    ul_supervisor *supervisor;
    ul_report report;
    ulpian_plan plan;
    ul_outcome outcome;
} session;

static void record(session *s, const char *line) {
    ul_entry *entry = ul_report_add(&s->report, line, &s->outcome);
    if (entry->fails) ul_replay_describe(&s->settings, entry);
}

static void print_outcome(const session *s, unsigned show) {
    const ul_outcome *outcome = &s->outcome;
    const ulpian_diagnosis *diagnosis = &outcome->diagnosis;
    fprintf(s->out, "%s", ulpian_verdict_name(outcome->facts.verdict));
    /* A mismatch says the same at more length. */
    char *message = diagnosis->mismatch_count ? NULL : ul_clean_copy(outcome->message);
    fprintf(s->out, message ? ": %s\n" : "\n", message);
    free(message);
    static char text[ULPIAN_DIAGNOSIS_TEXT];
    ulpian_diagnosis_format(diagnosis, show | (ul_wants_colour(s->out) ? ULPIAN_SHOW_COLOUR : 0), 2, text,
                            sizeof text);
    fputs(text, s->out);
    fflush(s->out);
}

/* Named after the case, so that it replaces no other case's file. */
static char *default_output(const ulpian_plan *plan) {
    static ulpian_plan unseeded;
    unseeded.source = plan->source;
    unseeded.source.has_seed = false;
    ulpian_case_resolve(&unseeded.source, &unseeded, NULL);
    return ul_format("%s-%08" PRIx64 ".safetensors", plan->problem.info->name,
                     ulpian_plan_seed(&unseeded, plan->source.seed));
}

static void print_next_steps(const session *s, const ulpian_plan *plan, const char *saved) {
    char *replay = ul_replay_command(&s->settings, (const char *[]){plan->line}, &plan->source.seed, 1);
    fprintf(s->out, "\nreplay:  %s\n", replay);
    free(replay);
    char miopen[ULPIAN_MIOPEN_TEXT];
    if (ulpian_plan_to_miopen(plan, miopen, NULL) == ULPIAN_OK) fprintf(s->out, "MIOpen:  %s\n", miopen);
    if (saved) {
        fprintf(s->out, "tensors:");
        ul_put_shell_word(saved, s->out);
    } else {
        fprintf(s->out, "tensors: not saved, as the backend gave no outputs; `ulpian ref` writes the inputs");
    }
    fputc('\n', s->out);
}

/* Runs the smallest case once more in a new worker, where no earlier case can have caused its failure. */
static ulpian_status confirm(session *s, const ulpian_plan *plan, ulpian_error *error) {
    char *path = s->files.tensors ? ul_format("%s", s->files.tensors) : default_output(plan);
    char *target = ul_follow_links(path);
    const ul_request request = {.line = plan->line, .diagnose = true, .save_to = target};
    ul_supervisor_refresh(s->supervisor);
    ulpian_status status = ul_supervisor_run(s->supervisor, &request, &s->outcome, error);
    const ulpian_verdict verdict = s->outcome.facts.verdict;
    if (status == ULPIAN_OK && s->outcome.facts.symptom == UL_OWN_FAILURE)
        status = ulpian_fail(error, ULPIAN_INVALID, "%s", s->outcome.message);
    if (status == ULPIAN_OK) {
        if (!ul_is_fault(verdict))
            fprintf(s->out, "  it does not fail every time; --repeat N runs each case N times. This run: ");
        else
            fprintf(s->out, "  ");
        print_outcome(s, ULPIAN_SHOW_WORST);
        if (ul_is_fault(verdict) && strcmp(plan->line, s->plan.line) != 0) record(s, plan->line);
        const bool judged =
            ul_is_within_bounds(verdict) || verdict == ULPIAN_IMPRECISE || verdict == ULPIAN_WRONG;
        print_next_steps(s, plan, judged ? path : NULL);
    }
    free(target);
    free(path);
    return status;
}

static ulpian_status shrink(session *s, ulpian_error *error) {
    const double start = ul_now();
    ul_shrinker *shrinker = ul_shrinker_new(s->supervisor, s->plan.line, &s->outcome, s->seconds);
    s->plan = shrinker->best;
    ul_shrink(shrinker);
    char *matters;
    size_t length;
    FILE *out = ul_need(open_memstream(&matters, &length));
    ul_print_what_matters(shrinker, out);
    fclose(out);
    if (length) fprintf(s->out, "\nwhat matters:\n%s", matters);
    free(matters);
    fprintf(s->out, "\nsmallest case (%d runs, %.1f s%s):\n  %s\n", shrinker->runs, ul_now() - start,
            shrinker->cut_short ? "; stopped early, see --time" : "", shrinker->best.line);
    const ulpian_status status = confirm(s, &shrinker->best, error);
    ul_shrinker_free(shrinker);
    return status;
}

static ulpian_status investigate(session *s, ulpian_error *error) {
    const ul_request request = {.line = s->plan.line, .diagnose = true};
    const ulpian_status status = ul_supervisor_run(s->supervisor, &request, &s->outcome, error);
    if (status != ULPIAN_OK) return status;
    record(s, s->plan.line);
    fprintf(s->out, "%s\n", s->plan.line);
    print_outcome(s, ULPIAN_SHOW_WORST | ULPIAN_SHOW_HISTOGRAM | ULPIAN_SHOW_HEAT_MAP);
    if (s->outcome.facts.verdict == ULPIAN_PASS)
        fprintf(s->out,
                "Nothing to debug. A rare failure may need --repeat N, or the seed and the earlier cases of "
                "its replay line.\n");
    if (s->outcome.facts.verdict == ULPIAN_INCONCLUSIVE)
        fprintf(s->out, "Nothing to shrink: this case shows neither a fault nor a pass.\n");
    return ul_is_fault(s->outcome.facts.verdict) ? shrink(s, error) : ULPIAN_OK;
}

int ul_command_debug(int argc, char **argv) {
    static session s = {.seconds = 30};
    ul_parser parser = {
        .usage = "'CASE' --backend NAME|PATH [OPTION]...",
        .about = "Says where and why a case fails, shrinks it, and saves the smallest case's tensors.",
        .min_operands = 1,
        .max_operands = 1};
    ul_add_backend_options(&parser, &s.settings);
    ul_option_add(&parser, "output", "FILE", ul_read_text, &s.files.tensors,
                  "where the tensors go (default OP-HASH.safetensors)")
        ->letter = 'o';
    ul_option_add(&parser, "time", "S", ul_read_seconds, &s.seconds,
                  "stop shrinking after this long (default 30)");
    ul_add_report_options(&parser, &s.files);
    const char *line = argv[ul_parse(&parser, argc, argv)];

    s.out = ul_report_console(&s.files);

    ulpian_error error;
    ul_identity identity;
    ulpian_status status = ulpian_plan_from_line(line, &s.plan, &error);
    if (status == ULPIAN_OK) status = ul_protect_backend(&s.files, s.settings.backend, &error);
    if (status == ULPIAN_OK) status = ul_claim_outputs(&s.files, &error);
    if (status == ULPIAN_OK) status = ul_supervisor_open(&s.settings, &s.supervisor, &identity, &error);
    if (status != ULPIAN_OK) return ul_refuse(status, &error);
    ul_resolve_omitting(&s.plan.source, identity.omits, &s.plan, NULL);
    ul_report_init(&s.report, &s.settings, &identity);
    status = investigate(&s, &error);
    ul_supervisor_close(s.supervisor, NULL);
    const int exit_status =
        status == ULPIAN_OK ? ul_report_write(&s.report, &s.files) : ul_refuse(status, &error);
    ul_report_free(&s.report);
    return exit_status;
}
