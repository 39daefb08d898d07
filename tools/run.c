/* ulpian run: streams cases through a worker, and reports. */
#include "harness/expect.h"
#include "harness/progress.h"
#include "harness/replay.h"
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/outputs.h"
#include "tools/selection.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* How long to look for what makes failures recur, beyond a quarter of the run's own time. */
#define REPLAY_SECONDS 5
/* A filter that lets no random case through must not keep the fuzzer drawing for ever. */
#define MOST_REJECTED 200000
#define EARLY_FAILURES 3
#define EARLY_SECONDS 5
/* What any case costs, in elements. */
#define CASE_WEIGHT 50000

typedef struct {
    ul_settings settings;
    ul_selection selection;
    ul_report_options output;
    ul_texts expect_files;
    double fuzz_seconds;
    int64_t fuzz_cases;
    bool fail_fast, no_diagnosis, measure;

    ul_expectations expectations;
    ul_expectations rewritten; /* what the file of --write-expect holds */
    ul_request request;        /* of every case, but for its line */
    ul_supervisor *supervisor;
    ul_identity identity;
    ul_report report;
    ul_progress progress;
    double *weights; /* of the listed cases before each */

    char *lines[UL_WINDOW]; /* in flight, by their number modulo the size */
    size_t submitted, failures;
    size_t looked_at, shown; /* by show_first_failures */
    uint64_t drawn;          /* random cases, admitted or not */
    double fuzz_end;         /* 0 until the listed cases are done */
    bool exhausted;
    ulpian_plan plan;
    ul_outcome outcome;
} run;

static void parse_options(run *r, int argc, char **argv) {
    ul_parser parser = {.usage = "--backend NAME|PATH [OPTION]...",
                        .about =
                            "Runs cases through a backend, and judges its outputs and its use of memory."};
    ul_add_backend_options(&parser, &r->settings);
    ul_add_selection_options(&parser, &r->selection);
    ul_option_add(&parser, "fuzz", "SECONDS", ul_read_seconds, &r->fuzz_seconds,
                  "run random cases, drawn from --seed, for this long");
    ul_option_add(&parser, "fuzz-cases", "N", ul_read_count, &r->fuzz_cases, "or until N have been drawn");
    ul_option_add(&parser, "expect", "FILE", ul_read_texts, &r->expect_files,
                  "known failures and claimed support");
    ul_add_write_expect_option(&parser, &r->output);
    ul_option_add(&parser, "measure", NULL, ul_read_flag, &r->measure,
                  "put the sizes of errors in the JSON report, for 'ulpian merge --write-expect'");
    ul_option_add(&parser, "fail-fast", NULL, ul_read_flag, &r->fail_fast, "stop at the first failure");
    ul_option_add(&parser, "no-diagnosis", NULL, ul_read_flag, &r->no_diagnosis,
                  "look for no causes, and try no replay lines");
    ul_add_report_options(&parser, &r->output);
    ul_parse(&parser, argc, argv);
}

static bool fuzzes(const run *r) {
    return r->fuzz_seconds > 0 || r->fuzz_cases > 0;
}

static ulpian_status protect_inputs(const run *r, ulpian_error *error) {
    const ul_selection *s = &r->selection;
    if (s->tier) UL_TRY(ul_protect_tier(&r->output, s->tier, error));
    for (size_t i = 0; i < s->files.count; i++)
        UL_TRY(ul_protect_case_file(&r->output, s->files.items[i], error));
    /* --write-expect is there to bring such a file up to date. */
    ul_report_options reports = r->output;
    reports.expectations = NULL;
    for (size_t i = 0; i < r->expect_files.count; i++)
        UL_TRY(ul_protect_input(&reports, r->expect_files.items[i], error));
    return ul_protect_backend(&r->output, r->settings.backend, error);
}

/* What an expectation pins must be found out for every failure. */
static void plan_requests(run *r) {
    r->request.diagnose = !r->no_diagnosis || r->expectations.pin_causes;
    r->settings.ration_diagnosis = !r->expectations.pin_causes;
    r->request.measure = r->measure || r->output.expectations ? UL_MEASURE_ALL
                         : r->expectations.pin_sizes          ? UL_MEASURE_FAILURES
                                                              : UL_MEASURE_NONE;
}

static ulpian_status read_inputs(run *r, ulpian_error *error) {
    UL_TRY(ul_selection_load(&r->selection, fuzzes(r) ? NULL : "quick", error));
    for (size_t i = 0; i < r->expect_files.count; i++)
        UL_TRY(ul_expectations_read(&r->expectations, r->expect_files.items[i], error));
    UL_TRY(protect_inputs(r, error));
    UL_TRY(ul_read_old_expectations(&r->output, &r->rewritten, error));
    return ul_claim_outputs(&r->output, error);
}

/* NULL when there are no more. */
static const char *next_line(run *r) {
    const ul_selection *selection = &r->selection;
    if (r->submitted < selection->count)
        return ulpian_list_line(selection->list, selection->picked[r->submitted]);
    for (int rejected = 0; fuzzes(r) && rejected < MOST_REJECTED; rejected++) {
        if (r->fuzz_cases && r->drawn == (uint64_t)r->fuzz_cases) break;
        ulpian_case c;
        ulpian_case_random(r->settings.seed, r->drawn++, &c);
        ulpian_error error;
        if (ul_resolve_omitting(&c, r->identity.omits, &r->plan, &error) != ULPIAN_OK) {
            ul_report_stop(&r->report, true, "Ulpian drew an invalid case: %s", error.message);
            break;
        }
        if (ul_selection_admits(selection, r->plan.line)) return r->plan.line;
    }
    return NULL;
}

static void top_up(run *r) {
    while (!r->exhausted && r->submitted - r->report.count < UL_WINDOW) {
        const char *line = next_line(r);
        r->exhausted = !line;
        if (!line) break;
        char **slot = &r->lines[r->submitted++ % UL_WINDOW];
        free(*slot);
        *slot = ul_need(strdup(line));
        r->request.line = *slot;
        ul_supervisor_submit(r->supervisor, &r->request);
    }
}

static void record(run *r) {
    ul_entry *entry = ul_report_add(&r->report, r->lines[r->report.count % UL_WINDOW], &r->outcome);
    entry->history = ul_supervisor_history(r->supervisor);
    ul_expectations_apply(&r->expectations, &r->report, entry);
    if (entry->fails || ul_is_fault(entry->facts.verdict) || entry->facts.verdict == ULPIAN_INCONCLUSIVE)
        ul_replay_describe(&r->settings, entry);
    r->failures += entry->fails;
    if (!r->output.verbose) return;
    ul_progress_clear(&r->progress);
    ul_entry_print(entry, ul_report_console(&r->output));
}

/* A tier's last few cases can take longer than all the others, so time left goes by size, not by count. */
static void weigh_cases(run *r) {
    const ul_selection *selection = &r->selection;
    r->weights = ul_need(calloc(selection->count + 1, sizeof *r->weights));
    for (size_t i = 0; i < selection->count; i++) {
        const char *line = ulpian_list_line(selection->list, selection->picked[i]);
        bool valid = ulpian_plan_from_line(line, &r->plan, NULL) == ULPIAN_OK;
        r->weights[i + 1] = r->weights[i] + CASE_WEIGHT + (valid ? (double)r->plan.problem.axes.count : 0);
    }
}

/* Whoever waits on a long run can start on its first failures. */
static void show_first_failures(run *r) {
    for (; r->looked_at < r->report.count && r->shown < EARLY_FAILURES; r->looked_at++) {
        if (!r->report.entries[r->looked_at].fails) continue;
        ul_progress_clear(&r->progress);
        ul_entry_print(&r->report.entries[r->looked_at], stderr);
        r->shown++;
    }
}

static void show_progress(run *r) {
    if (!ul_progress_is_due(&r->progress)) return;
    if (!r->weights) weigh_cases(r);
    size_t done = r->report.count, listed = r->selection.count;
    double spent = ul_now() - r->progress.start, share = 0;
    if (spent > EARLY_SECONDS && !r->output.verbose) show_first_failures(r);
    if (done < listed && done > 0)
        share = spent / (spent * r->weights[listed] / r->weights[done] + r->fuzz_seconds);
    else if (r->fuzz_end > 0)
        share = spent / (r->fuzz_end - r->progress.start);
    if (done >= listed && r->fuzz_cases && r->submitted)
        share = fmax(share, (double)r->drawn / (double)r->fuzz_cases * (double)done / (double)r->submitted);
    ul_progress_show(&r->progress, done, fuzzes(r) ? 0 : listed, r->failures, share);
}

static void run_cases(run *r) {
    ul_report *report = &r->report;
    r->progress = ul_progress_start();
    for (top_up(r); report->count < r->submitted; top_up(r)) {
        if (r->fuzz_seconds > 0 && r->fuzz_end == 0 && report->count >= r->selection.count)
            r->fuzz_end = ul_now() + r->fuzz_seconds;
        bool ready;
        ulpian_error error;
        if (ul_supervisor_collect(r->supervisor, &r->outcome, &ready, &error) != ULPIAN_OK) {
            ul_report_stop(report, true, "%s", error.message);
            break;
        }
        if (ready) record(r);
        if (r->fail_fast && r->failures && report->count < r->submitted) {
            ul_report_stop(report, true, "stopped at the first failure");
            break;
        }
        /* Only once a case has ended, or one that hangs as the time runs out would go unreported. */
        if (ready && r->fuzz_end > 0 && ul_now() > r->fuzz_end) break;
        show_progress(r);
    }
    ul_supervisor_abandon(r->supervisor);
    if (report->count < r->selection.count) report->unfinished = r->selection.count - report->count;
    double spent = ul_now() - r->progress.start;
    if (r->failures && !r->no_diagnosis && !ul_interruption())
        ul_replay_verify(r->supervisor, &r->settings, report, REPLAY_SECONDS + spent / 4);
    ul_progress_clear(&r->progress);
}

/* What `ulpian merge` needs in order to tell that it has every shard of one run. */
static void describe_selection(const run *r) {
    const ul_selection *s = &r->selection;
    json_object_update_new(r->report.about,
                           json_pack("{s:o, s:{s:I, s:I}}", "selection",
                                     json_sprintf("%016" PRIx64, s->fingerprint + r->fuzz_cases), "shard",
                                     "index", (json_int_t)s->shard.index, "count",
                                     (json_int_t)(s->shard.count ? s->shard.count : 1)));
    if (r->request.measure == UL_MEASURE_ALL) json_object_set_new(r->report.about, "measured", json_true());
}

/* A mistyped claim claims nothing. In a part of a tier, though, a sound one may match nothing too. */
static void warn_of_idle_claim(const run *r) {
    const ul_selection *s = &r->selection;
    if (!s->tier || s->filters.count || s->tags.count || r->report.unfinished) return;
    const char *pattern = ul_expectations_idle_claim(&r->expectations, &r->report);
    if (pattern)
        ul_complain(0, "warning: the expectation 'supported %s' matches no case of this run", pattern);
}

static int execute(run *r) {
    double start = ul_now();
    ulpian_error error;
    if (read_inputs(r, &error) != ULPIAN_OK) return ul_refuse(ULPIAN_INVALID, &error);
    plan_requests(r);
    ul_catch_interruptions();
    signal(SIGPIPE, SIG_IGN); /* a closed console must not cost the reports */
    ulpian_status status = ul_supervisor_open(&r->settings, &r->supervisor, &r->identity, &error);
    if (status == ULPIAN_INVALID) return ul_refuse(status, &error);

    ul_report *report = &r->report;
    ul_selection_pick(&r->selection, r->identity.omits);
    ul_report_init(report, &r->settings, &r->identity);
    describe_selection(r);
    if (status == ULPIAN_OK) {
        run_cases(r);
    } else {
        ul_report_stop(report, true, "%s", error.message);
        report->unfinished = r->selection.count;
    }
    if (report->count == 0) {
        ul_selection_explain_empty(&r->selection, error.message, sizeof error.message);
        ul_report_stop(report, false, "%s", fuzzes(r) ? "no random case matches" : error.message);
    }
    if (ul_supervisor_close(r->supervisor, &error) != ULPIAN_OK)
        ul_report_stop(report, true, "%s", error.message);
    report->seconds = ul_now() - start;

    warn_of_idle_claim(r);
    int exit_status = ul_report_write(report, &r->output);
    ul_report_print(report, &r->output, report->count ? ul_report_console(&r->output) : stderr);
    exit_status = ul_rewrite_expectations(&r->output, &r->rewritten, report, exit_status);
    return ul_interruption() && report->broken ? 128 + ul_interruption() : exit_status;
}

int ul_command_run(int argc, char **argv) {
    static run r;
    parse_options(&r, argc, argv);
    int status = execute(&r);
    for (size_t i = 0; i < UL_WINDOW; i++)
        free(r.lines[i]);
    free(r.weights);
    free(r.expect_files.items);
    ul_expectations_free(&r.expectations);
    ul_expectations_free(&r.rewritten);
    ul_selection_free(&r.selection);
    ul_report_free(&r.report);
    return status;
}
