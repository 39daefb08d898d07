/* Holds a hypothesis against the probes, and picks the best of those that survive. */
#include "compare/diagnosis/search.h"
#include "core/plain_text.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include <string.h>

/* About a hundred hypotheses are tried, so a fit must be much less likely than one in a hundred. */
enum { LEAST_BITS = 4, ENOUGH_BITS = 12 };

ul_variant *ul_suppose(ul_search *search, unsigned reuses) {
    search->variant = search->model.plain;
    search->variant.reuses = reuses;
    search->long_shot = false;
    return &search->variant;
}

/* The part of the distance that rounding `value` to the output's type cannot account for, over `allowed`. */
static double misfit(ulpian_dtype dtype, double got, double value, double allowed) {
    const double rounded = ulpian_round(dtype, value);
    if (!isfinite(got) || !isfinite(value))
        return got == rounded || (isnan(got) && isnan(value)) ? 0 : INFINITY;
    const double excess = fabs(got - value) - ulpian_ulp(dtype, got) / 2;
    return excess <= 0 ? 0 : excess / (allowed + DBL_MIN);
}

/*
 * The bound is the right result's, and a hypothesis may change a value's size, and so its rounding errors.
 * It therefore also gets a sliver of the error that it explains.
 */
static double allowance(const ul_search *search, const ul_probe *probe, double predicted) {
    const double sliver = search->result->contract.arithmetic == ULPIAN_F64 ? 0x1p-30 : 0x1p-13;
    const double explained =
        isfinite(probe->expected) ? fabs(predicted - probe->expected) : fabs(predicted) + 1;
    return (isfinite(probe->bound) ? probe->bound : 0) + sliver * explained;
}

typedef struct {
    int missed, unknown, located, reproduced;
    int waived;          /* numbers that it does not predict, but puts down to memory that cannot be seen */
    double left, before; /* squared misfits of the hypothesis, and of the reference */
    double bits;         /* of luck, for a false hypothesis to come as close */
    double last_error;
} score;

static void score_probe(ul_search *search, const ul_output *output, const ul_probe *probe, score *s) {
    ul_model *model = &search->model;
    model->exhausted = false;
    const ul_view *view = &search->variant.views[output->role];
    const int64_t offset = ul_view_offset(search->problem, view, &probe->at);
    /* What was written outside the tensor cannot be seen. */
    if (offset < view->lowest || offset > view->highest) return;
    const double got = ulpian_load(view->tensor, offset);
    if (isnan(got) && !isnan(probe->expected) && ul_is_poison(view->tensor, offset)) {
        s->missed++;
        return;
    }
    const double predicted = ul_predict(model, output->role, &probe->at);
    const double allowed = allowance(search, probe, predicted);
    const double left = misfit(view->tensor->dtype, got, predicted, allowed);
    if (model->strayed && !(isfinite(got) && left <= 1)) {
        s->unknown++;
        s->waived += isfinite(got);
        s->located += probe->failed && isnan(got);
        s->missed += !probe->failed && isfinite(probe->expected);
        return;
    }
    /* An element may pass with any value where the contract's arithmetic overflows. */
    if (!probe->failed && misfit(view->tensor->dtype, probe->got, probe->expected, probe->bound) > 2) return;
    if (!(left <= 1)) {
        s->missed++;
        return;
    }
    const double error = fabs(probe->got - probe->expected);
    if (probe->failed && error != s->last_error) {
        const double miss = fabs(got - predicted) + ul_ulp(view->tensor->dtype, got) / 2;
        s->bits += isfinite(error + miss) ? log2(1 + error / miss) : ENOUGH_BITS;
        s->last_error = error;
    }
    s->reproduced += probe->failed;
    s->left += left * left;
    s->before += pow(fmin(misfit(view->tensor->dtype, probe->got, probe->expected, allowed), 1e6), 2);
}

static ul_fit score_output(ul_search *search, const ul_output *output) {
    /* Near a tie, float64 and the kernel's arithmetic round different ways. */
    const int excused = search->variant.sites ? output->failing_probes / 6 : 0;
    score s = {0};
    for (int i = 0; i < output->probe_count; i++) {
        const score before = s;
        score_probe(search, output, &output->probes[i], &s);
        if (search->model.exhausted) {
            s = before;
            s.unknown += output->probe_count - i;
            break;
        }
        if (s.waived * 3 > output->probe_count || s.missed > excused ||
            s.missed > 1 + s.reproduced + (i > 8 ? excused : 0))
            return (ul_fit){.kind = UL_REFUTED};
    }
    ul_fit fit = {.kind = UL_CONSISTENT,
                  .matched = output->probe_count - s.missed - s.unknown,
                  .failing = s.reproduced ? s.reproduced : s.located,
                  .residual = (s.left + s.missed + s.unknown) / fmax(1, output->probe_count)};
    /* Nudging a near miss inside its bound explains nothing. */
    if (s.reproduced > 3 * s.missed && s.left * 16 < s.before)
        fit.kind = s.bits < LEAST_BITS ? UL_HINTS : s.bits < ENOUGH_BITS ? UL_SUGGESTS : UL_REPRODUCES;
    else if (s.located && !s.reproduced)
        fit.kind = UL_LOCATES;
    return fit;
}

/* Spends no more than `most` of the model's budget. */
static ul_fit fit_output(ul_search *search, const ul_output *output, int64_t most) {
    ul_model *model = &search->model;
    const int64_t kept = ul_greater(0, model->budget - most);
    model->budget -= kept;
    const ul_fit fit = score_output(search, output);
    model->budget += kept;
    return fit;
}

void ul_try(ul_search *search, const char *id, const char *format, ...) {
    enum { GLANCE = 1 << 18, SECOND_LOOK = 1 << 24 };
    if (search->candidate_count == UL_MAX_CANDIDATES) return;
    ul_candidate *candidate = &search->candidates[search->candidate_count];
    ul_model_use(&search->model, &search->variant);
    /* Large sums are worth their cost for the output to be explained, and only until it is. */
    const int first = search->first;
    candidate->fits[first] = fit_output(search, &search->outputs[first], search->solved ? GLANCE : INT64_MAX);
    search->solved |= candidate->fits[first].kind == UL_REPRODUCES;
    bool explains = candidate->fits[first].kind >= UL_HINTS;
    const int64_t most = explains ? SECOND_LOOK : GLANCE;
    for (int i = 0; i < search->output_count; i++) {
        if (i == first || !search->outputs[i].mismatch) continue;
        candidate->fits[i] = fit_output(search, &search->outputs[i], most);
        explains |= candidate->fits[i].kind >= UL_HINTS;
    }
    if (!explains) return;
    bool spoils = false, incomplete = false;
    for (int i = 0; i < search->output_count; i++) {
        const ul_output *output = &search->outputs[i];
        if (!output->mismatch) candidate->fits[i] = fit_output(search, output, most);
        *(output->mismatch ? &incomplete : &spoils) |= candidate->fits[i].kind == UL_REFUTED;
    }
    /* A kernel may compute its outputs separately, or have two faults. Only a sure fit is worth supposing so.
     */
    for (int i = 0; i < search->output_count; i++) {
        ul_fit_kind *kind = &candidate->fits[i].kind;
        if (*kind == UL_REPRODUCES && spoils)
            *kind = UL_SUGGESTS;
        else if (*kind > UL_CONSISTENT && *kind < UL_REPRODUCES && (spoils || incomplete))
            *kind = UL_CONSISTENT;
    }
    search->candidate_count++;
    candidate->long_shot = search->long_shot;
    snprintf(candidate->cause.id, sizeof candidate->cause.id, "%s", id);
    va_list arguments;
    va_start(arguments, format);
    ul_print_list(candidate->cause.summary, sizeof candidate->cause.summary, format, arguments);
    va_end(arguments);
}

ul_prose ul_report(ul_search *search, const char *id, const char *format, ...) {
    ulpian_diagnosis *diagnosis = search->diagnosis;
    if (diagnosis->cause_count == ULPIAN_MAX_CAUSES) return ul_prose_in(NULL, 0);
    ulpian_cause *cause = &diagnosis->causes[diagnosis->cause_count++];
    snprintf(cause->id, sizeof cause->id, "%s", id);
    va_list arguments;
    va_start(arguments, format);
    ul_print_list(cause->summary, sizeof cause->summary, format, arguments);
    va_end(arguments);
    return ul_prose_in(cause->evidence, sizeof cause->evidence);
}

/* How many outputs bear the candidate out. */
static int support(const ul_search *search, const ul_candidate *candidate) {
    int count = 0;
    for (int i = 0; i < search->output_count; i++)
        count += candidate->fits[i].kind >= (search->outputs[i].mismatch ? UL_HINTS : UL_CONSISTENT);
    return count;
}

static double residual(const ul_search *search, const ul_candidate *candidate) {
    double sum = 0;
    for (int i = 0; i < search->output_count; i++)
        sum += candidate->fits[i].residual;
    return sum;
}

static bool clearly_better(const ul_search *search, const ul_candidate *one, const ul_candidate *other) {
    const int lead = support(search, one) - support(search, other);
    if (lead) return lead > 0;
    const double mine = residual(search, one), theirs = residual(search, other);
    return 3 * mine + 1e-5 < theirs || (mine <= 3 * theirs + 1e-5 && one->long_shot < other->long_shot);
}

static bool reported(const ul_search *search, const char *id) {
    for (int i = 0; i < search->diagnosis->cause_count; i++)
        if (strcmp(search->diagnosis->causes[i].id, id) == 0) return true;
    return false;
}

/* Returns the failing outputs that the candidate explains. */
static unsigned say_evidence(const ul_search *search, const ul_candidate *candidate, ul_prose *words) {
    unsigned explained = 0;
    int matched = 0, sampled = 0, failing = 0;
    bool values = false;
    char text[96];
    ul_prose names = ul_prose_in(text, sizeof text);
    for (int i = 0; i < search->output_count; i++) {
        const ul_fit *fit = &candidate->fits[i];
        if (fit->kind < UL_HINTS) continue;
        ul_say(&names, "%s%s", explained ? ", " : "", ulpian_role_name(search->outputs[i].role));
        explained |= 1U << i;
        matched += fit->matched, sampled += search->outputs[i].probe_count, failing += fit->failing;
        values |= fit->kind != UL_LOCATES;
    }
    if (values)
        ul_say(words, "this reproduces %d of %d sampled elements of %s, %d of them failing", matched, sampled,
               text, failing);
    else
        ul_say(words,
               "of %d sampled elements of %s, this reads outside the inputs for just the %d that are NaN",
               sampled, text, failing);
    return explained;
}

static unsigned report_candidate(ul_search *search, const ul_candidate *candidate) {
    const ulpian_cause *cause = &candidate->cause;
    ul_prose evidence = reported(search, cause->id) ? ul_prose_in(NULL, 0)
                                                    : ul_report(search, cause->id, "%s", cause->summary);
    return say_evidence(search, candidate, &evidence);
}

unsigned ul_report_best(ul_search *search, int output, ul_fit_kind kind) {
    const ul_candidate *best = NULL, *end = search->candidates + search->candidate_count;
    for (const ul_candidate *c = search->candidates; c < end; c++)
        if (c->fits[output].kind >= kind && (!best || clearly_better(search, c, best))) best = c;
    if (!best) return 0;

    const ul_candidate *rivals[UL_MAX_CANDIDATES];
    int count = 0;
    for (const ul_candidate *c = search->candidates; c < end; c++)
        if (c->fits[output].kind >= kind && strcmp(c->cause.id, best->cause.id) != 0 &&
            !clearly_better(search, best, c))
            rivals[count++] = c;
    if (!search->diagnosis->cause_count && (count || kind == UL_HINTS)) {
        ul_prose advice = ul_report(search, ULPIAN_UNDECIDED,
                                    count ? "this case cannot tell the causes below apart"
                                          : "too little fails to be sure of the cause below");
        ul_say(&advice, "another shape or other data may decide it");
    }
    const unsigned explained = report_candidate(search, best);
    for (int i = 0; i < count; i++)
        report_candidate(search, rivals[i]);
    return explained;
}
