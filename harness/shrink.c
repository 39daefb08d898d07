#include "harness/shrink.h"

#include "compare/point.h"
#include "harness/util.h"

#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

/* A small case has few chances to show a fault that depends on its data, so it gets several seeds. */
enum { SEEDS = 4, SMALL_ELEMENTS = 1 << 14, SLOW_ELEMENTS = 1 << 20 };

ul_shrinker *ul_shrinker_new(ul_supervisor *supervisor, const char *line, const ul_outcome *failure,
                             double seconds) {
    ul_shrinker *s = ul_need(calloc(1, sizeof *s));
    s->supervisor = supervisor;
    s->deadline = ul_now() + seconds;
    s->answers = ul_need(json_object());
    s->failure = *failure;
    /* The canonical line has no key that says nothing. Both steps work, as the line has run. */
    ulpian_plan_from_line(line, &s->variant, NULL);
    ulpian_case_parse(s->variant.line, &s->best.source, NULL);
    s->best.source.has_seed = true;
    s->best.source.seed = failure->facts.seed;
    ulpian_case_resolve(&s->best.source, &s->best, NULL);
    return s;
}

void ul_shrinker_free(ul_shrinker *s) {
    json_decref(s->answers);
    free(s);
}

static ul_answer compare(const ul_outcome *failure, const ul_outcome *outcome) {
    const ul_facts *was = &failure->facts, *is = &outcome->facts;
    const ulpian_diagnosis *before = &failure->diagnosis, *now = &outcome->diagnosis;
    if (!ul_is_fault(is->verdict)) return is->verdict == ULPIAN_PASS ? UL_PASSES : UL_CANNOT_TELL;
    /* A case so small that more causes fit it is no better a witness. */
    if (now->cause_count > before->cause_count) return UL_FAILS_OTHERWISE;
    const bool alike = before->cause_count
                           ? now->cause_count && strcmp(now->causes[0].id, before->causes[0].id) == 0
                           : is->symptom == was->symptom && is->role == was->role &&
                                 (is->symptom != UL_NO_SYMPTOM || is->verdict == was->verdict);
    return alike ? UL_FAILS_ALIKE : UL_FAILS_OTHERWISE;
}

static ul_answer run_variant(ul_shrinker *s) {
    const json_t *known = json_object_get(s->answers, s->variant.line);
    if (known) return (ul_answer)json_integer_value(known);
    const ul_request request = {.line = s->variant.line, .diagnose = true};
    s->cut_short = s->cut_short || ul_now() > s->deadline ||
                   ul_supervisor_run(s->supervisor, &request, &s->scratch, NULL) != ULPIAN_OK;
    if (s->cut_short) return UL_CANNOT_TELL;
    s->runs++;
    const ul_answer answer = compare(&s->failure, &s->scratch);
    json_object_set_new(s->answers, s->variant.line, json_integer(answer));
    return answer;
}

ul_answer ul_ask(ul_shrinker *s, const ulpian_case *c) {
    ul_answer worst = UL_CANNOT_TELL;
    ulpian_case seeded = *c;
    for (int i = 0; i < SEEDS; i++) {
        seeded.seed = s->failure.facts.seed + (uint64_t)i;
        if (ulpian_case_resolve(&seeded, &s->variant, NULL) != ULPIAN_OK) break;
        const ul_answer answer = run_variant(s);
        if (answer == UL_CANNOT_TELL) return answer;
        if (answer > worst) worst = answer;
        if (answer == UL_FAILS_ALIKE || s->variant.problem.axes.count > SMALL_ELEMENTS) break;
    }
    return worst;
}

/* Strides for other extents, with the same order of axes, signs and gaps. */
static void restride(const ulpian_tensor *old, const int64_t *dims, int64_t *strides) {
    enum { HUGE_GAP = 1 << 20 };
    memcpy(strides, old->strides, (size_t)old->rank * sizeof *strides);
    int64_t old_end = 1, new_end = 1;
    for (bool placed[ULPIAN_MAX_RANK] = {0};;) {
        int next = -1;
        for (int i = 0; i < old->rank; i++)
            if (!placed[i] && old->strides[i] && (old->dims[i] > 1 || dims[i] > 1) &&
                (next < 0 || llabs(old->strides[i]) < llabs(old->strides[next]) ||
                 (llabs(old->strides[i]) == llabs(old->strides[next]) && old->dims[i] <= old->dims[next])))
                next = i;
        if (next < 0) return;
        placed[next] = true;
        /* Overlap stays overlap, and a stride that is there to be huge stays as it is. */
        const int64_t size = llabs(old->strides[next]), gap = size - old_end;
        const int64_t stride = gap < 0 || gap > HUGE_GAP ? size : new_end + gap;
        strides[next] = old->strides[next] < 0 ? -stride : stride;
        if (ckd_mul(&old_end, size, old->dims[next] + !old->dims[next]) ||
            ckd_mul(&new_end, stride, dims[next] + !dims[next]))
            return;
    }
}

/* Which axis a dimension follows when that is resized, even from an extent of 1. */
static int follows(const ulpian_problem *problem, ulpian_role role, int dimension) {
    const ulpian_tensor *t = &problem->desc.t[role];
    const bool operand = ulpian_role_get_kind(role) == ULPIAN_OPERAND;
    if (t->dims[dimension] != 1) return ul_axis_of_dimension(problem, role, dimension);
    if (!operand && t->rank != problem->axes.rank) return -1;
    const int axis = operand ? problem->modes[role - ULPIAN_A][dimension] : dimension;
    return ul_axes_of(problem, role) >> axis & 1 && problem->axes.axis[axis].extent == 1 ? axis : -1;
}

ul_answer ul_ask_resized(ul_shrinker *s, uint32_t axes, int64_t extent) {
    const ulpian_problem *problem = &s->best.problem;
    ulpian_case c = s->best.source;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_tensor *t = &problem->desc.t[role];
        if (!t->dtype) continue;
        int64_t dims[ULPIAN_MAX_RANK] = {0};
        for (int i = 0; i < t->rank; i++) {
            const int axis = follows(problem, role, i);
            dims[i] = axis >= 0 && axes >> axis & 1 ? extent : t->dims[i];
        }
        if (c.t[role].has_shape) memcpy(c.t[role].dims, dims, (size_t)t->rank * sizeof *dims);
        if (c.t[role].stride_count) restride(t, dims, c.t[role].strides);
    }
    return ul_ask(s, &c);
}

const char *ul_next_optional_word(const char *word, size_t *length) {
    static const char *const needed[] = {"eq=", "x=", "a=", "b=", "b2=", "seed=", "dtype=f32 "};
    while ((word = strchr(word, ' '))) {
        *length = strcspn(++word, " ");
        size_t i = 0;
        while (i < UL_COUNT(needed) && strncmp(word, needed[i], strlen(needed[i])) != 0)
            i++;
        if (i == UL_COUNT(needed)) return word;
    }
    return NULL;
}

ul_answer ul_ask_without(ul_shrinker *s, const char *word, size_t length) {
    char *line = ul_format("%.*s%s", (int)(word - s->best.line), s->best.line, word + length);
    ulpian_case c;
    const bool valid = ulpian_case_parse(line, &c, NULL) == ULPIAN_OK;
    free(line);
    return valid ? ul_ask(s, &c) : UL_CANNOT_TELL;
}

static bool keep(ul_shrinker *s, ul_answer answer) {
    if (answer != UL_FAILS_ALIKE) return false;
    ulpian_plan_from_line(s->variant.line, &s->best, NULL);
    return true;
}

static int count_words(const char *line) {
    int count = 0;
    for (size_t length; (line = ul_next_optional_word(line, &length));)
        count++;
    return count;
}

bool ul_is_slow(const ul_shrinker *s) {
    return s->best.problem.axes.count > SLOW_ELEMENTS;
}

static void drop_words(ul_shrinker *s) {
    size_t length;
    /* Most often nothing but the shape matters, and then one run shows it. */
    const char *first = ul_next_optional_word(s->best.line, &length);
    if (first) keep(s, ul_ask_without(s, first, (size_t)(strstr(first, " seed=") - first)));
    for (const char *word = s->best.line; (word = ul_next_optional_word(word, &length));) {
        const ul_answer answer = ul_ask_without(s, word, length);
        /* The canonical spelling may bring the word back as others. */
        if (count_words(s->variant.line) < count_words(s->best.line) && keep(s, answer)) word = s->best.line;
    }
}

/* Every size to 17, then each power of two and the size after it. Once runs are slow, only the latter. */
static int64_t next_extent(int64_t extent, bool slow) {
    if (extent < 17 || extent % 2 == 0) return extent + 1;
    return 2 * (extent - 1) + slow;
}

/* Faults are not monotonic in an extent, so this climbs through the telling sizes before it bisects. */
static void shrink_axes(ul_shrinker *s, uint32_t axes) {
    const ulpian_space *space = &s->best.problem.axes;
    int64_t low = 0, high = space->axis[__builtin_ctz(axes)].extent;
    if (high < 2) return;
    const int64_t small = SMALL_ELEMENTS / (space->count / high + 1);
    /* Slow runs are spent on an axis only once. */
    const bool again = s->passes > 0;
    for (int64_t extent = 1; extent < high; extent = next_extent(extent, extent > small)) {
        if (again && extent > small) return;
        if (keep(s, ul_ask_resized(s, axes, extent)))
            high = extent;
        else
            low = extent;
    }
    /* A limit is usually a power of two, or one less. Elsewhere, slow runs stop within an eighth. */
    for (int step = 0; high - low > (high > small && step > 1 ? high / 8 : 1); step++) {
        const int64_t middle = step < 2 ? high - 1 : low + (high - low) / 2;
        if (keep(s, ul_ask_resized(s, axes, middle)))
            high = middle;
        else
            low = middle;
    }
}

static void shrink_extents(ul_shrinker *s) {
    const ulpian_space *space = &s->best.problem.axes;
    for (uint32_t done = 0;;) {
        /* The longest axis takes the most runs, so it goes last, when they are cheapest. */
        int next = -1;
        for (int i = 0; i < space->rank; i++)
            if (!(done >> i & 1) && (next < 0 || space->axis[i].extent < space->axis[next].extent)) next = i;
        if (next < 0) return;
        uint32_t equal = 0;
        for (int i = 0; i < space->rank; i++)
            if (space->axis[i].extent == space->axis[next].extent) equal |= ULPIAN_BIT(i);
        shrink_axes(s, ULPIAN_BIT(next));
        /* Modes can be confused only while their extents are equal. */
        for (int i = 0; i < space->rank; i++)
            if (i != next && equal >> i & 1 && space->axis[i].extent == space->axis[next].extent)
                shrink_axes(s, ULPIAN_BIT(i) | ULPIAN_BIT(next));
        done |= ULPIAN_BIT(next);
    }
}

/* Takes axes of extent 1 out of a norm. A tensor with a stated shape or strides makes that invalid. */
static void lower_rank(ul_shrinker *s) {
    const ulpian_problem *problem = &s->best.problem;
    if (problem->info->family == ULPIAN_EINSUM) return;
    const int first = problem->info->family == ULPIAN_BATCHNORM ? 2 : 0;
    for (int axis = problem->axes.rank - 1; axis >= first && problem->axes.rank > 2; axis--) {
        if (problem->axes.axis[axis].extent != 1) continue;
        ulpian_case c = s->best.source;
        ulpian_case_tensor *x = &c.t[ULPIAN_X];
        x->rank--;
        memmove(x->dims + axis, x->dims + axis + 1, (size_t)(x->rank - axis) * sizeof *x->dims);
        c.axis = problem->desc.axis - (axis < problem->desc.axis);
        keep(s, ul_ask(s, &c));
    }
}

void ul_shrink(ul_shrinker *s) {
    for (bool changed = true; changed && !s->cut_short; s->passes++) {
        char *before = ul_format("%s", s->best.line);
        /* Each word costs a run of the whole case, so a large case must lose some size first. */
        if (!ul_is_slow(s)) drop_words(s);
        shrink_extents(s);
        lower_rank(s);
        changed = strcmp(before, s->best.line) != 0;
        free(before);
    }
}
