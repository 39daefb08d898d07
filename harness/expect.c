#include "harness/expect.h"

#include "cases/lines.h"
#include "cases/text.h"
#include "harness/util.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MOST_LINES 1000000

static ulpian_status read_verdict(const char *word, ul_expectation *line, ulpian_error *error) {
    uint32_t bits = strcasecmp(word, "fail") == 0 ? UL_FAULT_VERDICTS : 0;
    for (ulpian_verdict verdict = 0; verdict < ULPIAN_VERDICTS; verdict++)
        if (strcasecmp(word, ulpian_verdict_name(verdict)) == 0) bits = UL_VERDICT_BIT(verdict);
    bool claim = strcasecmp(word, "supported") == 0;
    line->verdicts |= bits;
    line->claim |= claim;
    if (!bits && !claim)
        return ulpian_fail(
            error, ULPIAN_INVALID,
            "'%.60s' is none of supported, unsupported, pass, fail, imprecise, wrong, error, crash, "
            "timeout, inconclusive and skipped; a line is VERDICTS PATTERN [if PINS] # REASON",
            word);
    if (line->claim && line->verdicts)
        return ulpian_fail(error, ULPIAN_INVALID, "'supported' needs a line of its own");
    return ULPIAN_OK;
}

/* Reads "wrong,imprecise", with or without spaces, and moves `text` past it. */
static ulpian_status read_verdicts(const char **text, ul_expectation *line, ulpian_error *error) {
    for (bool more = true; more;) {
        char word[64];
        int length = (int)strcspn(*text, ", \t");
        snprintf(word, sizeof word, "%.*s", length, *text);
        UL_TRY(read_verdict(word, line, error));
        *text = ul_skip_spaces(*text + length);
        more = **text == ',';
        *text = ul_skip_spaces(*text + more);
    }
    return ULPIAN_OK;
}

/* Cuts off the comment, and returns a copy of it or NULL. */
static char *take_comment(char *text) {
    char *mark = strchr(text, '#');
    if (!mark) return NULL;
    *mark = '\0';
    for (char *end = strchr(mark + 1, '\0'); ul_is_space(end[-1]); end--)
        end[-1] = '\0';
    return ul_clean_copy(ul_skip_spaces(mark + 1));
}

static void remember_comment(ul_expectations *e, char *comment) {
    char *above = e->comment;
    e->comment = comment;
    if (above && e->in_comment) {
        e->comment = ul_format("%.2000s%s%s", above, comment ? " " : "", comment ? comment : "");
        free(comment);
    }
    free(above);
}

static void index_line(ul_expectations *e, size_t index) {
    const ul_pattern *pattern = &e->lines[index].pattern;
    if (!pattern->exact) {
        e->globs = ul_reserve(e->globs, &e->glob_capacity, e->glob_count + 1, sizeof *e->globs);
        e->globs[e->glob_count++] = index;
        return;
    }
    if (!e->exact) e->exact = json_object();
    char *cases = ul_format("%s", pattern->text), *rest = cases;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (!json_object_get(e->exact, line)) json_object_set_new_nocheck(e->exact, line, json_array());
        json_array_append_new(json_object_get(e->exact, line), json_integer((json_int_t)index));
    }
    free(cases);
}

/* What follows `word` at the start of `text`, or NULL if that starts with another word. */
static const char *after_word(const char *text, const char *word) {
    const size_t length = strlen(word);
    const bool found = strncasecmp(text, word, length) == 0 && (!text[length] || ul_is_space(text[length]));
    return found ? ul_skip_spaces(text + length) : NULL;
}

static ulpian_status read_format(const char *text, ulpian_error *error) {
    char *end;
    const long format = strtol(text, &end, 10);
    if (format >= 1 && format <= UL_EXPECT_FORMAT && !*ul_skip_spaces(end)) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "it has format %.20s, and this Ulpian reads formats 1 to %d",
                       text, UL_EXPECT_FORMAT);
}

/* Cuts `if` and the pins off `text`. No case has that word. */
static ulpian_status take_pins(char *text, ul_expectation *line, ulpian_error *error) {
    while (*text && !(ul_is_space(*text) && after_word(text + 1, "if")))
        text++;
    line->pinned = *text != '\0';
    if (!line->pinned) return ULPIAN_OK;
    *text = '\0';
    return ul_pins_parse(text + strlen(" if"), &line->pins, error);
}

static ulpian_status read_expectation(char *text, ul_expectation *line, ulpian_error *error) {
    UL_TRY(take_pins(text, line, error));
    const char *rest = after_word(ul_skip_spaces(text), "scope");
    line->scope = rest != NULL;
    if (!rest) rest = ul_skip_spaces(text);
    UL_TRY(read_verdicts(&rest, line, error));
    if (!*rest) return ulpian_fail(error, ULPIAN_INVALID, "a pattern must follow the verdicts");
    UL_TRY(ul_pattern_parse(rest, &line->pattern, error));
    const ul_pins *pins = &line->pins;
    if (!(line->verdicts & UL_FAULT_VERDICTS) &&
        (line->scope || pins->causes || pins->symptoms || pins->sized))
        return ulpian_fail(error, ULPIAN_INVALID, "only a failure has a scope, a cause, a symptom or a size");
    if (!line->reason && line->verdicts & (UL_FAULT_VERDICTS | UL_VERDICT_BIT(ULPIAN_SKIPPED)))
        return ulpian_fail(error, ULPIAN_INVALID,
                           "a known failure needs its reason, after a # here or just above");
    if (!line->reason) line->reason = ul_clean_copy(ul_skip_spaces(text));
    return ULPIAN_OK;
}

static ulpian_status read_line(char *text, bool cut, void *context, ulpian_error *error) {
    ul_expectations *e = context;
    if (cut || e->count == MOST_LINES)
        return ulpian_fail(error, ULPIAN_INVALID, "the limits are %d lines of %d bytes", MOST_LINES,
                           UL_LINE_TEXT - 1);
    bool commented = strchr(text, '#') != NULL;
    const char *rest = ul_skip_spaces(text), *format = after_word(rest, "format");
    if (!e->rows) e->rows = json_array();
    if (!format) json_array_append_new(e->rows, json_string_nocheck(*rest ? text : ""));
    char *comment = take_comment(text);
    if (format) {
        free(comment);
        return read_format(format, error);
    }
    if (!*rest) {
        e->in_comment &= commented;
        remember_comment(e, comment);
        e->in_comment = commented;
        return ULPIAN_OK;
    }
    e->in_comment = false;

    e->lines = ul_reserve(e->lines, &e->capacity, e->count + 1, sizeof *e->lines);
    ul_expectation *line = &e->lines[e->count++];
    *line = (ul_expectation){.reason = comment ? comment : ul_clean_copy(e->comment),
                             .row = json_array_size(e->rows) - 1};
    UL_TRY(read_expectation(text, line, error));
    e->pin_sizes |= !line->scope && line->pins.sized;
    e->pin_causes |= !line->scope && line->pins.causes;
    index_line(e, e->count - 1);
    return ULPIAN_OK;
}

ulpian_status ul_expectations_read(ul_expectations *e, const char *path, ulpian_error *error) {
    e->in_comment = false;
    remember_comment(e, NULL);
    return ul_read_lines(path, read_line, e, error);
}

void ul_expectations_free(ul_expectations *e) {
    for (size_t i = 0; i < e->count; i++) {
        free(e->lines[i].pattern.text);
        free(e->lines[i].reason);
        ul_pins_free(&e->lines[i].pins);
    }
    free(e->lines);
    free(e->globs);
    free(e->comment);
    json_decref(e->exact);
    json_decref(e->rows);
}

bool ul_expectations_have_scope(const ul_expectations *e, const char *reason) {
    for (size_t i = 0; i < e->count; i++)
        if (e->lines[i].scope && strcmp(e->lines[i].reason, reason) == 0) return true;
    return false;
}

/* Support, skips and results are three questions, and a line answers only those that it names. */
static bool speaks_to(const ul_expectation *line, ulpian_verdict verdict) {
    if (line->scope) return false;
    if (verdict == ULPIAN_DECLINED) return line->claim || line->verdicts & UL_VERDICT_BIT(verdict);
    if (verdict == ULPIAN_SKIPPED) return line->verdicts & UL_VERDICT_BIT(verdict);
    return line->verdicts &
           (UL_FAULT_VERDICTS | UL_VERDICT_BIT(ULPIAN_PASS) | UL_VERDICT_BIT(ULPIAN_INCONCLUSIVE));
}

/* The first line from `from` on that is about the entry's case, device and kind of verdict, or NULL. */
static const ul_expectation *next_match(const ul_expectations *e, size_t from, const ul_report *report,
                                        const ul_entry *entry) {
    size_t first = e->count;
    const json_t *exact = json_object_get(e->exact, entry->line);
    for (size_t i = 0; i < json_array_size(exact) && first == e->count; i++) {
        size_t index = json_integer_value(json_array_get(exact, i));
        const ul_expectation *line = &e->lines[index];
        if (index >= from && speaks_to(line, entry->facts.verdict) && ul_pins_fit_device(&line->pins, report))
            first = index;
    }
    for (size_t i = 0; i < e->glob_count && e->globs[i] < first; i++) {
        const ul_expectation *line = &e->lines[e->globs[i]];
        if (e->globs[i] >= from && speaks_to(line, entry->facts.verdict) &&
            ul_pattern_matches(&line->pattern, entry->line) && ul_pins_fit_device(&line->pins, report))
            return line;
    }
    return first < e->count ? &e->lines[first] : NULL;
}

/* A line with pins is about one failure, and leaves any other to the lines after it. */
static bool is_about_another_failure(const ul_expectation *line, const ul_entry *entry, ulpian_error *why) {
    const ulpian_verdict verdict = entry->facts.verdict;
    if (!line->pinned || !ul_is_fault(verdict) || !(line->verdicts & UL_FAULT_VERDICTS)) return false;
    ulpian_fail(why, ULPIAN_FAILED, "its verdict is %s", ulpian_verdict_name(verdict));
    return !(line->verdicts & UL_VERDICT_BIT(verdict)) || !ul_pins_fit_failure(&line->pins, entry, why);
}

static void decide(const ul_expectation *line, ul_entry *entry) {
    const ulpian_verdict verdict = entry->facts.verdict;
    const bool must_pass = line->verdicts == UL_VERDICT_BIT(ULPIAN_PASS);
    /* A known failure that has become inconclusive is not shown to be mended, or to be worse. */
    if (verdict == ULPIAN_INCONCLUSIVE && !must_pass) return;
    entry->fails = !(line->verdicts & UL_VERDICT_BIT(verdict));
    /* A fault where a pass alone is expected is just a fault, and such a pass is just a pass. */
    const bool routine = must_pass ? verdict != ULPIAN_INCONCLUSIVE : verdict == ULPIAN_PASS && !entry->fails;
    free(entry->expectation);
    entry->expectation = routine ? NULL : ul_clean_copy(line->reason);
}

void ul_expectations_apply(const ul_expectations *e, const ul_report *report, ul_entry *entry) {
    /* No file can excuse a failure of Ulpian's own. */
    if (entry->facts.symptom == UL_OWN_FAILURE) return;
    const ul_expectation *line = next_match(e, 0, report, entry);
    for (ulpian_error why; line && is_about_another_failure(line, entry, &why);) {
        if (!entry->expectation)
            entry->expectation = ul_format("not the known failure, as %s: %s", why.message, line->reason);
        line = next_match(e, (size_t)(line - e->lines) + 1, report, entry);
    }
    if (line) decide(line, entry);
}

const char *ul_expectations_idle_claim(const ul_expectations *e, const ul_report *report) {
    for (size_t i = 0; i < e->glob_count; i++) {
        const ul_expectation *line = &e->lines[e->globs[i]];
        bool used = !line->claim || !ul_pins_fit_device(&line->pins, report);
        for (size_t j = 0; j < report->count && !used; j++)
            used = ul_pattern_matches(&line->pattern, report->entries[j].line);
        if (!used) return line->pattern.text;
    }
    return NULL;
}
