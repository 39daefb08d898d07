/*
 * Failures share a line if they are alike, and if a glob takes them in without any case of the run that does
 * better. The exception is a slight error that shows with some seeds only. Other cases of that operation and
 * type will show it with other seeds, so one line with a small limit takes in all of them.
 */
#include "harness/known.h"

#include "harness/pattern.h"
#include "harness/util.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_WORDS = 128,
    DIAGNOSABLE = 4096 /* elements; in a smaller case, the cause that is found varies with the data */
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

/* Whether `a` fails in the way that `b` does and at least as badly, in each output of `outputs`. */
static bool is_as_bad(const profile *a, const profile *b, uint32_t outputs) {
    if (a->verdict != b->verdict || a->symptom != b->symptom) return false;
    UL_EACH_BIT (role, outputs)
        if (b->marks[role] & ~a->marks[role]) return false;
    return true;
}

/* Rounded up to 1, 2 or 5 times a power of ten. */
static double limit_for(double rms) {
    const double least = rms <= MODERATE ? fmax(MARGIN * rms, 1e-6) : fmax(2 * rms, MARGIN * MODERATE);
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
        if (left_out || !kinds || o->size.rms > 0)
            allowed->limit = fmax(allowed->limit, limit_for(left_out ? SLIGHT : o->size.rms));
    }
}

static void print_line(const writer *w, const profile *p, const char *pattern, ul_pins *pins) {
    const bool values = p->symptom == UL_BAD_VALUES;
    if (p->symptom && !values) pins->symptoms = 1U << p->symptom;
    if (p->symptom && !pins->sized) pins->sized = ULPIAN_BIT(UL_OTHER_OUTPUTS);
    /* Another processor or release may pick a kernel without the fault, so a pass is always allowed. */
    fprintf(w->out, "pass,%s %s if device=%s", values ? "imprecise,wrong" : ulpian_verdict_name(p->verdict),
            pattern, ul_report_field(w->report, "device_kind"));
    ul_pins_print(pins, w->out);
    fputc('\n', w->out);
}

/* A case's line as a glob, in which each word after the operation can be loosened. */
typedef enum { WHOLE_WORD, KEY_ONLY, LEFT_OUT } strictness;

typedef struct {
    char text[ULPIAN_CASE_TEXT];
    int count;
    const char *words[MOST_WORDS];
    strictness kept[MOST_WORDS];
    char glob[ULPIAN_CASE_TEXT + 2 * MOST_WORDS];
} glob_words;

static void split(glob_words *t, const char *line) {
    snprintf(t->text, sizeof t->text, "%s", line);
    t->count = 0;
    for (char *rest = t->text; rest; t->count++) {
        t->words[t->count] = strsep(&rest, t->count + 1 < MOST_WORDS ? " " : "");
        t->kept[t->count] = WHOLE_WORD;
    }
}

/* With `open`, other words may stand between those that are kept, and after them. */
static ul_pattern spell(glob_words *t, bool open) {
    char *end = stpcpy(t->glob, t->words[0]);
    for (int i = 1; i < t->count; i++) {
        if (end[-1] != '*') end = stpcpy(end, open || t->kept[i] == LEFT_OUT ? " *" : " ");
        if (t->kept[i] == LEFT_OUT) continue;
        const size_t length = t->kept[i] == KEY_ONLY ? strcspn(t->words[i], "=") + 1 : strlen(t->words[i]);
        end = stpcpy(mempcpy(end, t->words[i], length), t->kept[i] == KEY_ONLY ? "*" : "");
    }
    if (end[-1] == '*' && end[-2] == ' ' && t->kept[t->count - 1] == LEFT_OUT && strchr(t->glob, '='))
        end -= 2;
    if (end[-1] != '*' && (open || t->kept[t->count - 1] == LEFT_OUT)) *end++ = '*';
    *end = '\0';
    return (ul_pattern){t->glob, false};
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

static ul_pattern loosen(const writer *w, const failure *seed, glob_words *t) {
    split(t, seed->entry->line);
    for (int i = 1; i < t->count; i++) {
        for (t->kept[i] = LEFT_OUT; t->kept[i] != WHOLE_WORD; t->kept[i]--)
            if (is_safe(w, seed, spell(t, false))) break;
    }
    return spell(t, is_safe(w, seed, spell(t, true)));
}

static bool has_steady_cause(const ul_entry *entry, const char *cause) {
    return entry->causes[0] && strcmp(entry->causes[0], cause) == 0 && !entry->causes[1] &&
           entry->facts.elements >= DIAGNOSABLE && !entry->facts.intermittent;
}

/* Writes the line for `seed` and for the failures like it. */
static void cover_alike(writer *w, const failure *seed) {
    static glob_words t;
    const ul_pattern glob = loosen(w, seed, &t);
    ul_pins pins = {.causes = seed->entry->causes[0]};
    size_t count = 0;
    for (failure *f = w->failures; f < w->failures + w->count; f++) {
        if (f->covered || !is_as_bad(&seed->profile, &f->profile, f->profile.outputs) ||
            !ul_pattern_matches(&glob, f->entry->line))
            continue;
        f->covered = true;
        count++;
        allow(&pins, &f->entry->facts, false);
        if (pins.causes && !has_steady_cause(f->entry, pins.causes)) pins.causes = NULL;
    }
    print_line(w, &seed->profile, count > 1 ? glob.text : seed->entry->line, &pins);
}

/* "x=4x8", or the equation that goes with a contraction's shapes. */
static bool is_shape(const char *word) {
    char key[16];
    const size_t length = strcspn(word, "=");
    snprintf(key, sizeof key, "%.*s", (int)length, word);
    return strcmp(key, "eq") == 0 || (ulpian_role_from_name(key) < ULPIAN_ROLES && word[length] &&
                                      !isalpha((unsigned char)word[length + 1]));
}

/* Loosens `t` to what it has in common with `line`. */
static void intersect(glob_words *t, const char *line) {
    static glob_words other;
    split(&other, line);
    for (int i = 1; i < t->count; i++) {
        strictness best = LEFT_OUT;
        for (int j = 1; j < other.count && best == LEFT_OUT && !is_shape(t->words[i]); j++)
            if (strncmp(t->words[i], other.words[j], strcspn(t->words[i], "=") + 1) == 0)
                best = strcmp(t->words[i], other.words[j]) == 0 ? WHOLE_WORD : KEY_ONLY;
        if (best > t->kept[i]) t->kept[i] = best;
    }
}

static bool is_slight(const profile *p) {
    UL_EACH_BIT (role, p->outputs)
        if (p->marks[role] & ~FAILS) return false;
    return p->symptom == UL_BAD_VALUES;
}

/* Writes the line for the slight errors of an operation and type, if any failure there depends on the seed.
 */
static void cover_intermittent(writer *w, ulpian_op op, ulpian_dtype dtype) {
    static glob_words t;
    const failure *first = NULL;
    ul_pins pins = {0};
    for (const failure *f = w->failures; f < w->failures + w->count; f++) {
        const ul_facts *facts = &f->entry->facts;
        if (!facts->intermittent || facts->op != op || facts->dtype != dtype) continue;
        if (!first) split(&t, (first = f)->entry->line);
        intersect(&t, f->entry->line);
        allow(&pins, facts, true);
    }
    if (!first) return;
    const ul_pattern glob = spell(&t, true);
    for (failure *f = w->failures; f < w->failures + w->count; f++) {
        if (!is_slight(&f->profile) || !ul_pattern_matches(&glob, f->entry->line)) continue;
        f->covered = true;
        allow(&pins, &f->entry->facts, true);
    }
    print_line(w, &first->profile, glob.text, &pins);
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
    writer w = {report, ul_need(calloc(report->count + 1, sizeof *w.profiles)),
                ul_need(calloc(count + 1, sizeof *w.failures)), count, ul_need(open_memstream(&text, &size))};
    for (size_t i = 0; i < report->count; i++)
        w.profiles[i] = profile_of(&report->entries[i]);
    for (size_t i = 0; i < count; i++)
        w.failures[i] = (failure){&report->entries[members[i]], w.profiles[members[i]], false};
    qsort(w.failures, count, sizeof *w.failures, by_weight);

    for (ulpian_op op = 0; op < ULPIAN_OPS; op++)
        for (ulpian_dtype dtype = ULPIAN_F64; dtype <= ULPIAN_BF16; dtype++)
            cover_intermittent(&w, op, dtype);
    for (size_t i = 0; i < count; i++)
        if (!w.failures[i].covered) cover_alike(&w, &w.failures[i]);
    fclose(w.out);
    free(w.profiles);
    free(w.failures);
    return ul_need(text);
}
