/*
 * --write-expect: replaces the failures that a file lists with those that a run found, and keeps the rest.
 * Lines with one reason are taken for one fault, and its new lines go where its last old line stood.
 */
#include "harness/expect.h"
#include "harness/known.h"
#include "harness/util.h"

#include <stdlib.h>
#include <string.h>

/* Starts the reasons that are written here, which need not be kept. */
#define UNEXPLAINED "Not yet explained: "

static bool is_unexplained(const char *reason) {
    return strncmp(reason, UNEXPLAINED, strlen(UNEXPLAINED)) == 0;
}

static bool lists_failures(const ul_expectation *line, const ul_report *report) {
    return line->verdicts & UL_FAULT_VERDICTS && ul_pins_fit_device(&line->pins, report);
}

/* Whether the run has tried the line, and so knows better. */
static bool is_superseded(const ul_expectation *line, const ul_report *report) {
    if (line->scope || !lists_failures(line, report)) return false;
    for (const ul_entry *entry = report->entries; entry != report->entries + report->count; entry++) {
        const ulpian_verdict verdict = entry->facts.verdict;
        if (verdict != ULPIAN_DECLINED && verdict != ULPIAN_SKIPPED &&
            ul_pattern_matches(&line->pattern, entry->line))
            return true;
    }
    return false;
}

/* The reason that a person gave for such a failure, or NULL. Scopes come before the lines written from them.
 */
static const char *reason_for(const ul_expectations *old, const ul_report *report, const ul_entry *entry) {
    const ul_facts *f = &entry->facts;
    const uint32_t verdicts = f->intermittent || f->symptom == UL_BAD_VALUES
                                  ? UL_VERDICT_BIT(ULPIAN_IMPRECISE) | UL_VERDICT_BIT(ULPIAN_WRONG)
                                  : UL_VERDICT_BIT(f->verdict);
    const char *reason = NULL;
    for (const ul_expectation *line = old->lines; line != old->lines + old->count; line++) {
        if ((reason && !line->scope) || !(line->verdicts & verdicts) || is_unexplained(line->reason) ||
            !lists_failures(line, report) || !ul_pattern_matches(&line->pattern, entry->line))
            continue;
        if (line->scope) return line->reason;
        if (!line->pins.sized || !ul_expectations_have_scope(old, line->reason)) reason = line->reason;
    }
    return reason;
}

static char *describe(const ul_entry *entry) {
    const ul_facts *f = &entry->facts;
    const char *what = f->intermittent || f->symptom == UL_BAD_VALUES ? "wrong values"
                       : f->symptom                                   ? ul_symptom_name(f->symptom)
                                                                      : ulpian_verdict_name(f->verdict);
    return ul_format(UNEXPLAINED "%s in %s.", what, ulpian_op_get(f->op)->name);
}

/* An object from each reason to the text of its new lines. */
static json_t *lines_by_reason(const ul_expectations *old, const ul_report *report) {
    json_t *reasons = json_object();
    for (size_t i = 0; i < report->count; i++) {
        if (!ul_needs_expectation(&report->entries[i])) continue;
        const char *known = reason_for(old, report, &report->entries[i]);
        char *reason = known ? ul_format("%s", known) : describe(&report->entries[i]);
        if (!json_object_get(reasons, reason)) json_object_set_new_nocheck(reasons, reason, json_array());
        json_array_append_new(json_object_get(reasons, reason), json_integer((json_int_t)i));
        free(reason);
    }
    size_t *members = ul_need(calloc(report->count + 1, sizeof *members));
    json_t *lines = json_object(), *indices;
    const char *reason;
    json_object_foreach (reasons, reason, indices) {
        for (size_t i = 0; i < json_array_size(indices); i++)
            members[i] = (size_t)json_integer_value(json_array_get(indices, i));
        char *text = ul_known_failure_lines(report, members, json_array_size(indices));
        json_object_set_new_nocheck(lines, reason, json_string_nocheck(text));
        free(text);
    }
    free(members);
    json_decref(reasons);
    return lines;
}

typedef struct {
    const ul_expectations *old;
    const ul_report *report;
    json_t *pending; /* from lines_by_reason, less what has been written */
    FILE *out;
    bool blank_due;
} rewriter;

static void put_text(rewriter *r, const char *prefix, const char *text) {
    fprintf(r->out, "%s%s%s\n", r->blank_due ? "\n" : "", prefix, text);
    r->blank_due = false;
}

/* With `inline_reason`, each line ends in it. */
static void put_pending(rewriter *r, const char *reason, bool inline_reason) {
    const char *text = json_string_value(json_object_get(r->pending, reason));
    if (text && r->blank_due) fputc('\n', r->out);
    r->blank_due &= !text;
    for (int length; text && *text; text += length + 1) {
        length = (int)strcspn(text, "\n");
        fprintf(r->out, "%.*s%s%s\n", length, text, inline_reason ? "  # " : "", inline_reason ? reason : "");
    }
    json_object_del(r->pending, reason);
}

static bool is_last_with_its_reason(const ul_expectations *old, const ul_expectation *line) {
    for (const ul_expectation *later = line + 1; later != old->lines + old->count; later++)
        if (later->verdicts & UL_FAULT_VERDICTS && strcmp(later->reason, line->reason) == 0) return false;
    return line->verdicts & UL_FAULT_VERDICTS;
}

/* A pattern that a person wrote says more than the lines that replace it, so it stays as their scope. */
static bool becomes_scope(const ul_expectations *old, const ul_expectation *line) {
    return !line->pins.sized && !is_unexplained(line->reason) &&
           !ul_expectations_have_scope(old, line->reason);
}

/* What becomes of a line: "" to keep it, "scope " to make it one, or NULL to drop it. */
static const char *prefix_for(const rewriter *r, const ul_expectation *line) {
    return !is_superseded(line, r->report) ? "" : becomes_scope(r->old, line) ? "scope " : NULL;
}

/* Rewrites the paragraph that is the old text's rows from `first` up to `end`, and its lines from `line` on.
 */
static const ul_expectation *put_paragraph(rewriter *r, size_t first, size_t end,
                                           const ul_expectation *line) {
    const ul_expectations *old = r->old;
    const ul_expectation *after = line;
    bool applies = false;
    for (; after != old->lines + old->count && after->row < end; after++)
        applies = applies || prefix_for(r, after) || json_object_get(r->pending, after->reason);
    if (after != line && !applies) return after;

    for (size_t row = first; row < end; row++) {
        const char *text = json_string_value(json_array_get(old->rows, row));
        const bool is_line = line != after && line->row == row;
        const char *prefix = is_line ? prefix_for(r, line) : "";
        if (prefix) put_text(r, prefix, text);
        if (is_line && is_last_with_its_reason(old, line)) {
            put_pending(r, line->reason, strchr(text, '#') != NULL);
        }
        line += is_line;
    }
    r->blank_due = true;
    return after;
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void put_new_paragraphs(rewriter *r) {
    const size_t count = json_object_size(r->pending);
    char **reasons = ul_need(calloc(count + 1, sizeof *reasons)), **next = reasons;
    for (void *at = json_object_iter(r->pending); at; at = json_object_iter_next(r->pending, at))
        *next++ = ul_format("%s", json_object_iter_key(at));
    qsort(reasons, count, sizeof *reasons, by_text);
    for (size_t i = 0; i < count; i++) {
        r->blank_due = true;
        put_text(r, "# ", reasons[i]);
        put_pending(r, reasons[i], false);
        free(reasons[i]);
    }
    free(reasons);
}

bool ul_write_expectations(const ul_expectations *old, const ul_report *report, FILE *out) {
    rewriter r = {old, report, lines_by_reason(old, report), out, true};
    fprintf(out, "format %d\n", UL_EXPECT_FORMAT);
    const ul_expectation *line = old->lines;
    for (size_t first = 0, row = 0; row <= json_array_size(old->rows); row++) {
        if (json_string_length(json_array_get(old->rows, row))) continue;
        if (row > first) line = put_paragraph(&r, first, row, line);
        first = row + 1;
    }
    put_new_paragraphs(&r);
    json_decref(r.pending);
    return !ferror(out);
}

ulpian_status ul_require_expectable(const ul_report *report, ulpian_error *error) {
    const char *kind = ul_report_field(report, "device_kind");
    if (report->broken || report->unfinished || !ul_report_tally(report).ran)
        return ulpian_fail(error, ULPIAN_INVALID, "the run is incomplete, or nothing ran");
    if (!json_is_true(json_object_get(report->about, "measured")))
        return ulpian_fail(error, ULPIAN_INVALID, "the errors were not measured; give every shard --measure");
    if (strcmp(kind, "cpu") != 0 && strcmp(kind, "gpu") != 0)
        return ulpian_fail(error, ULPIAN_INVALID, "the shards did not all run on a CPU, or all on a GPU");
    return ULPIAN_OK;
}
