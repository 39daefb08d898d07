/*
 * Failures share a line if they are alike, as a {list} or as a glob that takes in no case of the run that
 * does better. The exception is a slight error that shows with some seeds only. Other cases of that operation
 * and type will show it with other seeds, so one line with a small limit takes in all of them.
 */
#include "harness/known.h"

#include "harness/case_words.h"
#include "harness/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_LIST = 160,  /* characters */
    FEWEST_FOR_GLOB = 4, /* cases; fewer say too little of what else it should match */
    DIAGNOSABLE = 4096   /* elements; in a smaller case, the cause that is found varies with the data */
};

/* A limit is this many times the error seen. These errors get limits of up to 0.05 and 0.5. */
#define MARGIN 4
#define SLIGHT 0.0125
#define MODERATE 0.125
/* Well below UL_INFLATED_GAIN, so that an output near that does not cross it with another seed. */
#define NEARLY_INFLATED 1.3

/* Beside the UL_KIND bits. */
enum { FAILS = 16, BEYOND_SLIGHT = 32, BEYOND_MODERATE = 64 };

/* How a case ended, coarsely. */
typedef struct {
    ulpian_verdict verdict; /* ULPIAN_WRONG stands for imprecise too, and for failing with other seeds */
    ul_symptom symptom;
    uint32_t outputs;
    uint8_t marks[ULPIAN_ROLES];
    int weight; /* the number of marks */
} profile;

typedef struct {
    const ul_entry *entry;
    profile profile;
    bool covered;
} failure;

typedef struct {
    const ul_report *report;
    profile *profiles; /* of every entry */
    failure *failures;
    size_t count;
    FILE *out;
    uint32_t marginal[ULPIAN_OPS]; /* a bit for each type in which some failure is */
} writer;

static profile profile_of(const ul_entry *entry) {
    const ul_facts *f = &entry->facts;
    profile p = {.verdict = f->verdict, .symptom = f->symptom};
    if (f->intermittent) p.symptom = UL_BAD_VALUES;
    if (f->intermittent || f->verdict == ULPIAN_IMPRECISE) p.verdict = ULPIAN_WRONG;
    for (const ul_output_facts *o = f->outputs; o < f->outputs + f->output_count; o++) {
        p.outputs |= ULPIAN_BIT(o->role);
        if (!o->measured || !o->ever_failed) continue;
        p.marks[o->role] = FAILS | ul_error_kinds(o->size, NEARLY_INFLATED) |
                           (o->size.rms > SLIGHT ? BEYOND_SLIGHT : 0) |
                           (o->size.rms > MODERATE ? BEYOND_MODERATE : 0);
        p.weight += __builtin_popcount(p.marks[o->role]);
    }
    return p;
}

/* Whether the case would pass with other data, or nearly. */
static bool is_marginal(const ul_facts *f) {
    return f->intermittent || f->verdict == ULPIAN_IMPRECISE;
}

static bool is_slight(const profile *p) {
    UL_EACH_BIT (role, p->outputs)
        if (p->marks[role] & ~FAILS) return false;
    return p->symptom == UL_BAD_VALUES;
}

/* Whether `a` fails in the way that `b` does and at least as badly, in each output of `outputs`. */
static bool is_as_bad(const profile *a, const profile *b, uint32_t outputs) {
    if (a->verdict != b->verdict || a->symptom != b->symptom) return false;
    UL_EACH_BIT (role, outputs)
        if (b->marks[role] & ~a->marks[role]) return false;
    return true;
}

/* At least an ulp, and rounded up to 1, 2 or 5 times a power of ten. */
static double limit_for(double rms, ulpian_dtype dtype) {
    const double ulp = fmax(ulpian_ulp(dtype, 1), 1e-6);
    const double least = rms <= MODERATE ? fmax(MARGIN * rms, ulp) : fmax(1.5 * rms, MARGIN * MODERATE);
    if (least > 100) return INFINITY;
    const double power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

/* Widens `pins` to the outputs of an entry. With `slight_only`, a larger error just lets its output be named.
 */
static void allow(ul_pins *pins, const ul_facts *f, bool slight_only) {
    for (const ul_output_facts *o = f->outputs; o < f->outputs + f->output_count; o++) {
        if (!o->measured) continue;
        ul_allowance *allowed = &pins->allowed[o->role];
        const unsigned kinds = ul_error_kinds(o->size, NEARLY_INFLATED);
        const bool left_out = slight_only && (kinds || o->size.rms > SLIGHT);
        pins->sized |= ULPIAN_BIT(o->role);
        allowed->kinds |= left_out ? 0 : kinds;
        if (left_out || !(kinds & UL_KIND_ALL_NAN) || o->size.rms > 0)
            allowed->limit = fmax(allowed->limit, limit_for(left_out ? SLIGHT : o->size.rms, o->dtype));
    }
}

static void print_line(const writer *w, const failure *f, const char *pattern, ul_pins *pins) {
    const profile *p = &f->profile;
    const bool values = p->symptom == UL_BAD_VALUES;
    if (p->symptom && !values) pins->symptoms = 1U << p->symptom;
    /* With a limit of 0, any other output may fail only by luck: not with the fixed seeds. */
    if (p->symptom && (!pins->sized || w->marginal[f->entry->facts.op]))
        pins->sized |= ULPIAN_BIT(UL_OTHER_OUTPUTS);
    /* Another processor or release may pick a kernel without the fault, so a pass is always allowed. */
    fprintf(w->out, "pass,%s %s if device=%s", values ? "imprecise,wrong" : ulpian_verdict_name(p->verdict),
            pattern, ul_report_field(w->report, "device_kind"));
    ul_pins_print(pins, w->out);
    fputc('\n', w->out);
}

/* Whether every case that ran and matches fails at least as badly as `seed`. */
static bool is_safe(const writer *w, const failure *seed, ul_pattern glob) {
    for (size_t i = 0; i < w->report->count; i++) {
        const ul_entry *entry = &w->report->entries[i];
        const profile *p = &w->profiles[i];
        if (entry->facts.op != seed->entry->facts.op || p->verdict == ULPIAN_DECLINED) continue;
        if (!is_as_bad(p, &seed->profile, p->outputs) && ul_pattern_matches(&glob, entry->line)) return false;
    }
    return true;
}

static ul_pattern loosen(const writer *w, const failure *seed, ul_case_words *t) {
    ul_words_split(t, seed->entry->line);
    for (int i = 1; i < t->count; i++) {
        for (t->kept[i] = UL_LEFT_OUT; t->kept[i] != UL_WHOLE_WORD; t->kept[i]--)
            if (is_safe(w, seed, ul_words_spell(t, false))) break;
    }
    /* "x=4x8*" would match x=4x80 too, so a glob that keeps the shape is not opened. */
    return ul_words_spell(t, t->kept[1] == UL_LEFT_OUT && is_safe(w, seed, ul_words_spell(t, true)));
}

static bool has_steady_cause(const ul_entry *entry, const char *cause) {
    return entry->causes[0] && strcmp(entry->causes[0], cause) == 0 && !entry->causes[1] &&
           entry->facts.elements >= DIAGNOSABLE && !entry->facts.intermittent;
}

/* Whether a line for `seed` is all that `f` still needs. */
static bool is_alike(const failure *seed, const failure *f) {
    return !f->covered && f->entry->facts.op == seed->entry->facts.op &&
           is_as_bad(&seed->profile, &f->profile, f->profile.outputs);
}

static size_t count_alike(const writer *w, const failure *seed, ul_pattern pattern) {
    size_t count = 0;
    for (const failure *f = w->failures; f < w->failures + w->count; f++)
        count += is_alike(seed, f) && ul_pattern_matches(&pattern, f->entry->line);
    return count;
}

/* The line of `seed` with a {list} in place of the value of one word. The caller frees it. */
static char *list_alike(const writer *w, const failure *seed, const ul_case_words *words, int varied,
                        size_t *count) {
    const char *line = seed->entry->line, *word = words->words[varied];
    const size_t start = (size_t)(word - words->text), before = start + strcspn(word, "=") + 1;
    const char *after = line + start + strlen(word);
    char list[LONGEST_LIST + 1] = "";
    size_t used = 0;
    *count = 0;
    for (const failure *f = seed; f < w->failures + w->count && strchr(word, '='); f++) {
        if (!is_alike(seed, f) || !is_as_bad(&f->profile, &seed->profile, f->profile.outputs) ||
            strncmp(f->entry->line, line, before) != 0)
            continue;
        const char *value = f->entry->line + before;
        const size_t length = strcspn(value, " ,");
        if (strcmp(value + length, after) != 0) continue;
        if (used + length >= LONGEST_LIST) break;
        used +=
            (size_t)snprintf(list + used, sizeof list - used, "%s%.*s", used ? "," : "", (int)length, value);
        ++*count;
    }
    /* A value with commas cannot be listed, and then the others do not stand for `seed`. */
    if (strchr(word, ',') || strlen(word) >= LONGEST_LIST) *count = 0;
    return ul_format("%.*s{%s}%s", (int)before, line, list, after);
}

/* A glob, a list or the case alone: whichever takes in the most. The caller frees it. */
static char *choose_pattern(const writer *w, const failure *seed) {
    static ul_case_words words;
    const ul_pattern glob = loosen(w, seed, &words);
    size_t most = count_alike(w, seed, glob);
    if (most < FEWEST_FOR_GLOB) most = 1;
    char *best = ul_format("%s", most > 1 ? glob.text : seed->entry->line);
    for (int i = 1; i < words.count; i++) {
        size_t count;
        char *list = list_alike(w, seed, &words, i, &count);
        const bool better = count > 1 && count >= most;
        free(better ? best : list);
        best = better ? list : best;
        most = better ? count : most;
    }
    return best;
}

/* Writes the line for `seed` and for the failures like it. */
static void cover_alike(writer *w, const failure *seed) {
    char *text = choose_pattern(w, seed);
    ul_pattern pattern;
    const bool valid = ul_pattern_parse(text, &pattern, NULL) == ULPIAN_OK;
    ul_pins pins = {.causes = seed->entry->causes[0]};
    for (failure *f = w->failures; f < w->failures + w->count; f++) {
        if (f != seed && !(valid && is_alike(seed, f) && ul_pattern_matches(&pattern, f->entry->line)))
            continue;
        f->covered = true;
        allow(&pins, &f->entry->facts, false);
        if (pins.causes && !has_steady_cause(f->entry, pins.causes)) pins.causes = NULL;
    }
    print_line(w, seed, text, &pins);
    free(pattern.text);
    free(text);
}

/* Writes the line for the slight errors of an operation and type, if some failure there is a matter of luck.
 */
static void cover_slight(writer *w, ulpian_op op, ulpian_dtype dtype) {
    static ul_case_words words;
    if (!(w->marginal[op] & 1U << dtype)) return;
    const failure *first = NULL;
    ul_pins pins = {0};
    for (failure *f = w->failures; f < w->failures + w->count; f++) {
        const ul_facts *facts = &f->entry->facts;
        const bool slight = is_slight(&f->profile);
        if (!(slight || is_marginal(facts)) || facts->op != op || facts->dtype != dtype) continue;
        if (!first) {
            first = f;
            ul_words_split(&words, f->entry->line);
        }
        ul_words_intersect(&words, f->entry->line);
        allow(&pins, facts, true);
        f->covered = slight;
    }
    if (first) print_line(w, first, ul_words_spell(&words, true).text, &pins);
}

/* By operation, the worst first. The order in which cases ran, or their shards were merged, plays no part. */
static int by_weight(const void *a, const void *b) {
    const failure *x = a, *y = b;
    if (x->entry->facts.op != y->entry->facts.op) return x->entry->facts.op < y->entry->facts.op ? -1 : 1;
    if (x->profile.weight != y->profile.weight) return y->profile.weight - x->profile.weight;
    return strverscmp(x->entry->line, y->entry->line);
}

char *ul_known_failure_lines(const ul_report *report, const size_t *members, size_t count) {
    char *text = NULL;
    size_t size;
    writer w = {.report = report,
                .profiles = ul_need(calloc(report->count + 1, sizeof *w.profiles)),
                .failures = ul_need(calloc(count + 1, sizeof *w.failures)),
                .count = count,
                .out = ul_need(open_memstream(&text, &size))};
    for (size_t i = 0; i < report->count; i++)
        w.profiles[i] = profile_of(&report->entries[i]);
    for (size_t i = 0; i < count; i++) {
        const ul_entry *entry = &report->entries[members[i]];
        w.failures[i] = (failure){entry, w.profiles[members[i]], false};
        w.marginal[entry->facts.op] |= (uint32_t)is_marginal(&entry->facts) << entry->facts.dtype;
    }
    qsort(w.failures, count, sizeof *w.failures, by_weight);

    for (ulpian_op op = 0; op < ULPIAN_OPS; op++)
        for (ulpian_dtype dtype = ULPIAN_F64; dtype <= ULPIAN_BF16; dtype++)
            cover_slight(&w, op, dtype);
    for (size_t i = 0; i < count; i++)
        if (!w.failures[i].covered) cover_alike(&w, &w.failures[i]);
    fclose(w.out);
    free(w.profiles);
    free(w.failures);
    return ul_need(text);
}
