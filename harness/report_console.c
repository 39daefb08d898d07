/* The report as people read it. What matters most comes last, where a terminal leaves it in view. */
#include "harness/digest.h"
#include "harness/util.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_GROUPS = 20, MOST_COUNTS = 4 };

typedef struct {
    FILE *out;
    bool verbose;
    const char *bad, *good, *faint, *bold, *plain;
} console;

static void print_indented(FILE *out, const char *label, const char *text) {
    for (; text && *text; label = "") {
        int length = (int)strcspn(text, "\n");
        fprintf(out, "    %s%.*s\n", label, length, text);
        text += length + (text[length] == '\n');
    }
}

static void print_about(const console *c, const ul_report *report) {
    const char *version = ul_report_field(report, "library_version"),
               *device = ul_report_field(report, "device");
    const char *reference = ul_report_field(report, "reference"), *rule = ul_report_field(report, "rule");
    fprintf(c->out, "%s%s%s%s%s on %s\n", c->bold, ul_report_field(report, "backend"), c->plain,
            *version ? " " : "", version, device);
    fprintf(c->out, "Judged by %s%s", strcmp(rule, "bound") == 0 ? "the derived " : "", rule);
    if (strcmp(device, reference) != 0) fprintf(c->out, " on %s", reference);
    char *seed = json_dumps(json_object_get(report->about, "seed"), JSON_ENCODE_ANY);
    fprintf(c->out, ", seed %s\n", seed ? seed : "unknown");
    free(seed);
}

/* Prints an object of counts, the largest first, and frees it. */
static void print_counts(const console *c, const char *heading, json_t *counts, size_t most) {
    if (json_object_size(counts)) fprintf(c->out, "\n%s\n", heading);
    for (size_t shown = 0; json_object_size(counts) && (shown < most || c->verbose); shown++) {
        const char *key = ul_commonest(counts);
        fprintf(c->out, "%7lld  %.*s\n", json_integer_value(json_object_get(counts, key)),
                (int)strcspn(key, "\n"), key);
        json_object_del(counts, key);
    }
    if (json_object_size(counts))
        fprintf(c->out, "%7s  and %zu more, which --verbose lists\n", "", json_object_size(counts));
    json_decref(counts);
}

static void print_reasons(const console *c, const ul_report *report) {
    json_t *declined = json_object(), *excused = json_object();
    for (size_t i = 0; i < report->count; i++) {
        const ul_entry *entry = &report->entries[i];
        ulpian_verdict verdict = entry->facts.verdict;
        if (entry->fails || ul_is_within_bounds(verdict)) continue;
        if (verdict == ULPIAN_DECLINED)
            ul_count_under(declined, entry->message ? entry->message : "");
        else
            ul_count_under(excused, entry->expectation ? entry->expectation : "over --max-memory");
    }
    print_counts(c, "Declined by the backend:", declined, MOST_COUNTS);
    print_counts(c, "Expected failures and skips:", excused, MOST_GROUPS);
}

static void print_inconclusive(const console *c, const ul_report *report) {
    size_t count = 0;
    for (const ul_entry *entry = report->entries; entry != report->entries + report->count; entry++) {
        if (entry->fails || entry->facts.verdict != ULPIAN_INCONCLUSIVE) continue;
        if (count++ == 0) fputs("\nInconclusive, so neither passed nor failed:\n", c->out);
        if (count > MOST_COUNTS && !c->verbose) continue;
        fprintf(c->out, "  %s\n", entry->line);
        print_indented(c->out, "", entry->message);
    }
    if (count > MOST_COUNTS && !c->verbose)
        fprintf(c->out, "  and %zu more, which --verbose lists\n", count - MOST_COUNTS);
}

static void print_cell(const console *c, const ul_cell *cell) {
    size_t total = ul_cell_total(cell);
    char text[80] = "";
    if (total && cell->passed == total)
        snprintf(text, sizeof text, "%zu", total);
    else if (cell->failed)
        snprintf(text, sizeof text, "%zu/%zu %zu!", cell->passed, total, cell->failed);
    else if (total)
        snprintf(text, sizeof text, "%zu/%zu", cell->passed, total);
    fprintf(c->out, " %s%15s%s",
            cell->failed   ? c->bad
            : cell->passed ? c->good
                           : c->faint,
            total ? text : ".", c->plain);
}

/* Says whether any case of the type is there, and counts those that ran. */
static bool has_cases(const ul_cell row[UL_LAYOUTS], size_t *ran, size_t *total) {
    size_t before = *total;
    for (int layout = 0; layout < UL_LAYOUTS; layout++) {
        *ran += row[layout].passed + row[layout].failed + row[layout].inconclusive;
        *total += ul_cell_total(&row[layout]);
    }
    return *total > before;
}

static void print_matrix(const console *c, const ul_report *report) {
    ul_matrix matrix = ul_support_matrix(report);
    fprintf(c->out, "\n%-21s", "passed/cases failed!");
    for (ul_layout_class layout = 0; layout < UL_LAYOUTS; layout++)
        fprintf(c->out, " %15s", ul_layout_name(layout));
    fputc('\n', c->out);
    for (ulpian_op op = 0; op < ULPIAN_OPS; op++) {
        const char *name = ulpian_op_get(op)->name;
        size_t ran = 0, total = 0;
        uint32_t dtypes = 0;
        for (ulpian_dtype dtype = ULPIAN_F64; dtype <= ULPIAN_BF16; dtype++)
            dtypes |= (uint32_t)has_cases(matrix.cells[op][dtype], &ran, &total) << dtype;
        if (total && !ran) fprintf(c->out, "%-16s %snone of %zu ran%s\n", name, c->faint, total, c->plain);
        UL_EACH_BIT (dtype, ran ? dtypes : 0) {
            fprintf(c->out, "%-16s %-4s", name, ulpian_dtype_name(dtype));
            for (int layout = 0; layout < UL_LAYOUTS; layout++)
                print_cell(c, &matrix.cells[op][dtype][layout]);
            fputc('\n', c->out);
            name = "";
        }
    }
}

static void print_group(const console *c, const ul_report *report, const ul_group *group, size_t number) {
    const ul_entry *example = &report->entries[group->example];
    char *title = ul_group_title(group);
    fprintf(c->out, "\n%s[%zu] %s%s\n", c->bad, number, title, c->plain);
    free(title);
    print_indented(c->out, group->count > 1 ? "for example: " : "", example->line);
    print_indented(c->out, "", example->message);
    print_indented(c->out, "", example->explanation);
    if (group->cause && group->undiagnosed)
        fprintf(c->out, "    (%zu of the %zu show no cause, and could be another bug)\n", group->undiagnosed,
                group->count);
    print_indented(c->out, "against the expectation: ", example->expectation);
    print_indented(c->out, "replay: ", example->replay);
    print_indented(c->out, "MIOpen: ", example->miopen);
}

static void print_failures(const console *c, const ul_report *report) {
    ul_groups groups = ul_group_failures(report);
    size_t shown = c->verbose || groups.count < MOST_GROUPS ? groups.count : MOST_GROUPS;
    for (size_t i = 0; i < shown; i++)
        print_group(c, report, &groups.groups[i], i + 1);
    if (shown < groups.count)
        fprintf(c->out, "\n... and %zu smaller groups, which --verbose and the reports list\n",
                groups.count - shown);
    ul_groups_free(&groups);
}

static void print_totals(const console *c, const ul_report *report) {
    ul_tally tally = ul_report_tally(report);
    if (report->count)
        fprintf(c->out, "\n%zu case%s in %.2f s", report->count, ul_plural(report->count), report->seconds);
    const char *separator = ": ";
    for (ulpian_verdict verdict = 0; verdict < ULPIAN_VERDICTS; verdict++) {
        if (!tally.verdicts[verdict]) continue;
        fprintf(c->out, "%s%zu %s", separator, tally.verdicts[verdict], ulpian_verdict_name(verdict));
        separator = ", ";
    }
    if (tally.excused) fprintf(c->out, "; %zu of the failures expected", tally.excused);
    if (report->count) fputc('\n', c->out);
    if (report->unfinished) fprintf(c->out, "%zu more did not run.\n", report->unfinished);
    if (tally.vacuous)
        fprintf(c->out,
                "%zu of the passes %s vacuous: the output is empty or mostly zero, or the bound is as large "
                "as the signal.\n",
                tally.vacuous, tally.vacuous == 1 ? "is" : "are");
    fprintf(c->out, "%s%s%s\n", tally.exit_status ? c->bad : c->good, tally.conclusion, c->plain);
}

void ul_report_print(const ul_report *report, const ul_report_options *options, FILE *out) {
    console c = {out, options->verbose, "", "", "", "", ""};
    if (ul_wants_colour(out))
        c = (console){out, options->verbose, "\033[1;31m", "\033[32m", "\033[2m", "\033[1m", "\033[0m"};
    if (report->count) {
        print_about(&c, report);
        if (strcmp(ul_report_field(report, "rule"), "bound") == 0)
            print_counts(&c, "Contracts in force:", ul_contracts_in_force(report), MOST_COUNTS);
        print_reasons(&c, report);
        print_inconclusive(&c, report);
        if (report->count > 1) print_matrix(&c, report);
        print_failures(&c, report);
    }
    print_totals(&c, report);
    fflush(out);
}

void ul_entry_print(const ul_entry *entry, FILE *out) {
    const ul_facts *f = &entry->facts;
    fprintf(out, "%-11s %s", ulpian_verdict_name(f->verdict), entry->line);
    if (f->verdict == ULPIAN_PASS)
        fprintf(out, "  # %.2g of the bound%s", f->ratio, f->vacuous ? ", vacuous" : "");
    if (entry->message) fprintf(out, "  # %.*s", (int)strcspn(entry->message, "\n"), entry->message);
    fputc('\n', out);
}
