/* What a shrunk case needs in order to fail. Every line states what was run, and no more. */
#include "compare/point.h"
#include "harness/shrink.h"
#include "harness/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SWEEP = 70, MAX_SWEPT_ELEMENTS = 1 << 12 };

/* The caller frees the name. */
static char *name_axis(const ulpian_problem *problem, int axis) {
    if (problem->info->family == ULPIAN_BATCHNORM && axis < 2)
        return ul_format("%s", axis ? "channels" : "samples");
    if (problem->info->family != ULPIAN_EINSUM) {
        const uint32_t bit = ULPIAN_BIT(axis), kept = ul_axes_of(problem, ULPIAN_X) & ~problem->reduced;
        if (problem->info->family != ULPIAN_BATCHNORM && (bit == problem->reduced || bit == kept))
            return ul_format("%s", bit == kept ? "rows" : "width");
        return ul_format("axis %d", axis);
    }
    const char *labels = problem->desc.eq;
    for (ulpian_role role = ULPIAN_A; role <= ULPIAN_B2; role++) {
        const size_t length = strcspn(labels, ",-");
        for (int i = 0; i < problem->desc.t[role].rank; i++) {
            if (problem->modes[role - ULPIAN_A][i] != axis) continue;
            const bool lettered = (int)length == problem->desc.t[role].rank && !memchr(labels, '.', length);
            return lettered ? ul_format("%c", labels[i])
                            : ul_format("axis %d of %s", i, ulpian_role_name(role));
        }
        labels += length + (labels[length] == ',');
    }
    return ul_format("mode %d", axis);
}

static bool failed(ul_answer answer) {
    return answer >= UL_FAILS_OTHERWISE;
}

/* Whether, from `first` on, just the multiples of `step` fail, or just the others. */
static bool periodic(const ul_answer *answers, int first, int step, bool multiples) {
    int seen[2] = {0};
    for (int extent = first; extent <= SWEEP; extent++) {
        if (answers[extent] == UL_CANNOT_TELL) continue;
        if (failed(answers[extent]) != ((extent % step == 0) == multiples)) return false;
        seen[failed(answers[extent])]++;
    }
    return seen[0] && seen[1];
}

static void print_runs(const ul_answer *answers, FILE *out) {
    enum { MAX_RUNS = 6 };
    int runs = 0;
    for (int extent = 1; extent <= SWEEP; extent++) {
        if (!failed(answers[extent])) continue;
        const int first = extent;
        while (extent < SWEEP && failed(answers[extent + 1]))
            extent++;
        fputs(runs ? ", " : " ", out);
        if (++runs > MAX_RUNS) {
            fputs("and more", out);
            return;
        }
        fprintf(out, extent > first ? "%d to %d" : "%d", first, extent);
    }
}

/* Returns false if the extent makes no difference. */
static bool print_rule(const ul_answer *answers, const char *name, FILE *out) {
    int first = 0, last_pass = 0, tried = 0;
    for (int extent = 1; extent <= SWEEP; extent++) {
        if (!first && failed(answers[extent])) first = extent;
        if (answers[extent] == UL_PASSES) last_pass = extent;
        tried += answers[extent] != UL_CANNOT_TELL;
    }
    if (!last_pass) return false;
    fprintf(out, "  fails only when %s ", name);
    int step = 2;
    while (step <= SWEEP && !periodic(answers, first, step, false) && !periodic(answers, 1, step, true))
        step++;
    if (last_pass < first) {
        fprintf(out, ">= %d", first);
    } else if (step <= 32 || step == 64) {
        const bool multiples = periodic(answers, 1, step, true);
        fprintf(out, "%% %d %s 0", step, multiples ? "==" : "!=");
        if (!multiples && first > 2) fprintf(out, " and %s >= %d", name, first);
    } else {
        fputs("is", out);
        print_runs(answers, out);
    }
    fprintf(out, tried == SWEEP ? "  (tried 1 to %d)\n" : "  (tried %2$d extents up to %1$d)\n", SWEEP,
            tried);
    return true;
}

/* Returns true if every extent tried fails. */
static bool weigh_axis(ul_shrinker *s, int axis, const char *name, FILE *out) {
    const ulpian_space *space = &s->best.problem.axes;
    const int64_t extent = space->axis[axis].extent;
    if (extent > SWEEP || space->count > MAX_SWEPT_ELEMENTS * extent) {
        if (extent > 1 && ul_ask_resized(s, ULPIAN_BIT(axis), extent - 1) == UL_PASSES)
            fprintf(out, "  fails when %s is %" PRId64 ", and passes at %" PRId64 "\n", name, extent,
                    extent - 1);
        return false;
    }
    if (extent == 0) {
        if (ul_ask_resized(s, ULPIAN_BIT(axis), 1) == UL_PASSES)
            fprintf(out, "  fails when %s is 0, and passes at 1\n", name);
        return false;
    }
    ul_answer answers[SWEEP + 1];
    int others = 0;
    for (int other = 1; other <= SWEEP; other++) {
        answers[other] = other == extent ? UL_FAILS_ALIKE : ul_ask_resized(s, ULPIAN_BIT(axis), other);
        others += other != extent && answers[other] != UL_CANNOT_TELL;
    }
    return !s->cut_short && others && !print_rule(answers, name, out);
}

static void weigh_words(ul_shrinker *s, FILE *out) {
    size_t length;
    for (const char *word = s->best.line; (word = ul_next_optional_word(word, &length));)
        if (ul_ask_without(s, word, length) == UL_PASSES)
            fprintf(out, "  needs %.*s: %s\n", (int)length, word,
                    strncmp(word, "dtype=", 6) ? "it passes without" : "f32 passes");
}

/* What the line leaves at its default can matter too. */
static void weigh_defaults(ul_shrinker *s, FILE *out) {
    const ulpian_problem *problem = &s->best.problem;
    const uint32_t inputs = problem->inputs & ~problem->info->required;
    for (ulpian_role role = 0; role < ULPIAN_A; role++) {
        ulpian_case c = s->best.source;
        c.t[role].presence = ULPIAN_ABSENT;
        if (inputs & ULPIAN_BIT(role) && ul_ask(s, &c) == UL_PASSES)
            fprintf(out, "  needs %1$s: it passes with %1$s=none\n", ulpian_role_name(role));
    }
    for (ulpian_dtype dtype = ULPIAN_F16; dtype <= ULPIAN_BF16; dtype++) {
        ulpian_case c = s->best.source;
        c.dtype = dtype;
        if (dtype != s->best.source.dtype && ul_ask(s, &c) == UL_PASSES)
            fprintf(out, "  passes with dtype=%s\n", ulpian_dtype_name(dtype));
    }
}

void ul_print_what_matters(ul_shrinker *s, FILE *out) {
    if (!ul_is_slow(s)) {
        weigh_words(s, out);
        weigh_defaults(s, out);
    }
    for (int axis = 0; axis < s->best.problem.axes.rank; axis++) {
        char *name = name_axis(&s->best.problem, axis);
        if (weigh_axis(s, axis, name, out))
            fprintf(out, "  does not depend on %s  (tried up to %d)\n", name, SWEEP);
        free(name);
    }
}
