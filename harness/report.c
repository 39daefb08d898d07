#include "harness/report.h"

#include "harness/html.h"
#include "harness/util.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static void set_text(json_t *object, const char *key, const char *text) {
    char *clean = ul_clean_copy(text);
    json_object_set_new(object, key, json_string(clean ? clean : ""));
    free(clean);
}

void ul_report_init(ul_report *report, const ul_settings *settings, const ul_identity *identity) {
    json_t *about = ul_need(json_object());
    *report = (ul_report){.about = about};
    set_text(about, "ulpian", ulpian_version());
    set_text(about, "backend", identity->name[0] ? identity->name : settings->backend);
    set_text(about, "library_version", identity->version);
    set_text(about, "device", identity->device);
    if (identity->device[0]) set_text(about, "device_kind", identity->on_gpu ? "gpu" : "cpu");
    set_text(about, "reference", identity->reference);
    set_text(about, "contract", settings->contract[0] ? settings->contract : "declared");
    set_text(about, "rule", settings->rule[0] ? settings->rule : "bound");
    /* Many readers of JSON would round a larger number. */
    json_object_set_new(about, "seed",
                        settings->seed <= UINT64_C(1) << 53 ? json_integer((json_int_t)settings->seed)
                                                            : json_sprintf("%" PRIu64, settings->seed));
    json_object_set_new(about, "repeat", json_integer(settings->repeat ? settings->repeat : 1));
}

const char *ul_report_field(const ul_report *report, const char *key) {
    const char *text = json_string_value(json_object_get(report->about, key));
    return text ? text : "";
}

void ul_entry_set_diagnosis(ul_entry *entry, const json_t *diagnosis) {
    for (size_t i = 0; i < ULPIAN_MAX_CAUSES; i++) {
        const json_t *cause = json_array_get(json_object_get(diagnosis, "causes"), i);
        free(entry->causes[i]);
        entry->causes[i] = ul_clean_copy(json_string_value(json_object_get(cause, "id")));
    }
    free(entry->diagnosis);
    entry->diagnosis = diagnosis ? json_dumps(diagnosis, JSON_COMPACT) : NULL;
}

void ul_report_free(ul_report *report) {
    for (ul_entry *entry = report->entries; entry != report->entries + report->count; entry++) {
        ul_entry_set_diagnosis(entry, NULL);
        free(entry->message);
        free(entry->explanation);
        free(entry->line);
        free(entry->replay);
        free(entry->miopen);
        free(entry->expectation);
    }
    free(report->entries);
    json_decref(report->about);
    *report = (ul_report){0};
}

static void take_outcome(ul_entry *entry, const ul_outcome *outcome) {
    entry->facts = outcome->facts;
    entry->message = ul_clean_copy(outcome->message);
    const ulpian_diagnosis *diagnosis = &outcome->diagnosis;
    if (!diagnosis->cause_count && !diagnosis->mismatch_count) return;
    static char text[ULPIAN_DIAGNOSIS_TEXT];
    ulpian_diagnosis_format(diagnosis, 0, 0, text, sizeof text);
    entry->explanation = ul_clean_copy(text);
    json_t *json = ul_diagnosis_to_json(diagnosis);
    ul_entry_set_diagnosis(entry, json);
    json_decref(json);
}

void ul_entry_add_cause(ul_entry *entry, const char *id, const char *summary) {
    char *explanation =
        ul_format("cause: %s [%s]\n%s", summary, id, entry->explanation ? entry->explanation : "");
    json_t *json = entry->diagnosis ? json_loads(entry->diagnosis, 0, NULL)
                                    : json_pack("{s:[], s:[]}", "causes", "outputs");
    json_array_insert_new(
        json_object_get(json, "causes"), 0,
        json_pack("{s:s, s:s, s:s}", "id", id, "summary", summary, "evidence", "the replay line"));
    free(entry->explanation);
    entry->explanation = explanation;
    ul_entry_set_diagnosis(entry, json);
    json_decref(json);
}

ul_entry *ul_report_add(ul_report *report, const char *line, const ul_outcome *outcome) {
    report->entries = ul_reserve(report->entries, &report->capacity, report->count + 1, sizeof(ul_entry));
    ul_entry *entry = &report->entries[report->count++];
    const ul_facts *facts = &outcome->facts;
    *entry = (ul_entry){.line = ul_clean_copy(line),
                        .fails = ul_is_fault(facts->verdict) ||
                                 (facts->verdict == ULPIAN_SKIPPED && facts->symptom != UL_OVER_MAX_MEMORY)};
    take_outcome(entry, outcome);
    return entry;
}

void ul_report_stop(ul_report *report, bool broken, const char *format, ...) {
    report->broken |= broken;
    if (report->stopped[0]) return;
    char text[sizeof report->stopped];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *clean = ul_clean_copy(text);
    snprintf(report->stopped, sizeof report->stopped, "%s", clean ? clean : "no reason given");
    free(clean);
}

static void conclude(const ul_report *report, ul_tally *t) {
    size_t declined = t->verdicts[ULPIAN_DECLINED], size = sizeof t->conclusion;
    const char *why = report->stopped[0]          ? report->stopped
                      : declined == report->count ? "the backend declined every case"
                      : declined                  ? "every case was declined or skipped"
                                                  : "every case was skipped";
    bool incomplete = report->broken || report->unfinished;
    size_t inconclusive = t->verdicts[ULPIAN_INCONCLUSIVE];
    t->exit_status = t->ran && (t->failures || incomplete) ? UL_EXIT_FAILED
                     : t->verdicts[ULPIAN_PASS]            ? UL_EXIT_OK
                                                           : UL_EXIT_NOTHING_RAN;
    /* Declining what it claims is the backend's failure, even if it declines everything. */
    for (size_t i = 0; i < report->count && t->ran == 0; i++)
        if (report->entries[i].fails && report->entries[i].facts.verdict == ULPIAN_DECLINED)
            t->exit_status = UL_EXIT_FAILED;

    if (t->exit_status == UL_EXIT_NOTHING_RAN && t->ran)
        snprintf(t->conclusion, size, "NOTHING PASSED: every case that ran %s",
                 !t->excused    ? "is inconclusive"
                 : inconclusive ? "is inconclusive or a known failure"
                                : "is a known failure");
    else if (t->exit_status == UL_EXIT_NOTHING_RAN)
        snprintf(t->conclusion, size, "NOTHING RAN: %s", why);
    else if (t->failures)
        snprintf(t->conclusion, size, "FAILED: %zu of %zu case%s%s%s", t->failures, report->count,
                 ul_plural(report->count), report->stopped[0] ? "; " : "", report->stopped);
    else if (incomplete)
        snprintf(t->conclusion, size, "INCOMPLETE: %s", report->stopped);
    else if (inconclusive)
        snprintf(t->conclusion, size, "PASSED, with %zu inconclusive", inconclusive);
    else
        snprintf(t->conclusion, size, "PASSED");
}

ul_tally ul_report_tally(const ul_report *report) {
    ul_tally t = {0};
    for (size_t i = 0; i < report->count; i++) {
        const ul_entry *entry = &report->entries[i];
        ulpian_verdict verdict = entry->facts.verdict;
        t.verdicts[verdict]++;
        t.ran += ul_is_within_bounds(verdict) || ul_is_fault(verdict);
        t.failures += entry->fails;
        t.excused += ul_is_fault(verdict) && !entry->fails;
        t.vacuous += verdict == ULPIAN_PASS && entry->facts.vacuous;
    }
    conclude(report, &t);
    return t;
}
