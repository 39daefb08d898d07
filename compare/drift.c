/*
 * Adding t to an accumulator of spacing g errs by round(t / g) * g - t, whatever the accumulator holds. So
 * the terms alone show whether those errors cancel. docs/numerics.md has the reasoning and the constants.
 */
#include "compare/drift.h"

#include "core/draw.h"

#include <stdlib.h>

/* Sums of a sequence of partial sums, which starts at 0. */
typedef struct {
    double partial, sum, squares, low, high;
} walk;

static inline void step(walk *w, double term) {
    w->partial += term;
    w->sum += w->partial;
    w->squares += w->partial * w->partial;
    w->low = ul_min(w->low, w->partial);
    w->high = ul_max(w->high, w->partial);
}

/* A kernel may start anywhere and go either way, so the rms is taken from the further extreme. */
static double rms_of(const walk *w, int64_t count) {
    const double mean = w->sum / (double)count;
    const double offset = ul_max(mean - w->low, w->high - mean);
    return sqrt(ul_max(0, w->squares / (double)count - mean * mean) + offset * offset);
}

/* Walks the terms as `lanes` interleaved accumulators meet them, one lane after another. */
static void walk_lanes(const double *terms, int64_t count, int64_t lanes, double mean, ul_profile *profile) {
    walk plain = {0}, centred = {0};
    for (int64_t lane = 0; lane < lanes; lane++) {
        for (int64_t i = lane; i < count; i += lanes) {
            step(&plain, terms[i]);
            step(&centred, terms[i] - mean);
        }
    }
    const double trend = rms_of(&centred, count) / profile->centred_root;
    profile->walk = ul_max(profile->walk, rms_of(&plain, count));
    profile->trend = ul_max(profile->trend, trend);
    if (lanes == 1) profile->periodic = !(trend >= 0.25);
}

/* Lanes as wide as the inner axes stand for taking the axes in another order. */
static void walk_orders(const ulpian_space *space, const double *terms, double mean, ul_profile *profile) {
    static const int LANES[] = {1, 2, 3, 8, 64};
    for (size_t i = 0; i < sizeof LANES / sizeof LANES[0]; i++)
        walk_lanes(terms, space->count, LANES[i], mean, profile);
    int64_t inner = 1;
    for (int axis = space->rank - 1; axis > 0; axis--) {
        inner *= space->axis[axis].extent;
        walk_lanes(terms, space->count, inner, mean, profile);
    }
}

typedef struct {
    double range; /* the most that any run of terms errs by */
    double lean;  /* what all of them err by, on average over the spacings */
} rounding;

/*
 * A kernel may scale the terms first, so its grid is unknown. Hence several spacings a little below
 * `spacing`, and the powers of two that a kernel without scaling has, on which terms that lie on a lattice
 * drift.
 */
static rounding round_terms(const double *terms, int64_t count, double spacing, bool truncates) {
    enum { POWERS = 3, SPACINGS = 18 };
    const double ROUNDER = 0x1.8p52; /* adding it rounds to an integer */
    double inverse[SPACINGS], error[SPACINGS] = {0}, low[SPACINGS] = {0}, high[SPACINGS] = {0};
    for (int s = 0; s < SPACINGS; s++)
        inverse[s] = s < POWERS ? (1 << s) / ul_binade(spacing)
                                : (1 + 0.4 * fmod(s * 0.6180339887498949, 1)) / spacing;
    for (int64_t i = 0; i < count; i++) {
        const double toward_zero = truncates && terms[i] != 0 ? copysign(0.5, terms[i]) : 0;
#pragma omp simd
        for (int s = 0; s < SPACINGS; s++) {
            const double steps = terms[i] * inverse[s];
            error[s] += ((steps - toward_zero + ROUNDER) - ROUNDER) - steps;
            low[s] = ul_min(low[s], error[s]);
            high[s] = ul_max(high[s], error[s]);
        }
    }
    rounding found = {0};
    for (int s = 0; s < SPACINGS; s++) {
        found.range = ul_max(found.range, (high[s] - low[s]) / inverse[s]);
        found.lean += error[s] / inverse[s] / SPACINGS;
    }
    found.lean = fabs(found.lean);
    return found;
}

/* Over the magnitudes that occur more than once, with m the count of t less that of -t. */
typedef struct {
    double counts, squares; /* the sums of |m| and m^2 */
} repeats;

/* Equal terms round alike on every grid. A value that is common shows early, so the table may fill up. */
static bool count_repeats(const double *terms, int64_t count, repeats *found) {
    typedef struct {
        double size;
        int64_t net;
    } slot;
    size_t slots = 64;
    while (slots < (size_t)ul_lesser(2 * count, 1 << 16))
        slots *= 2;
    slot *table = calloc(slots, sizeof *table);
    if (!table) return false;
    size_t room = slots / 2;
    for (int64_t i = 0; i < count; i++) {
        const double size = fabs(terms[i]);
        size_t at = ul_mix(ul_bits(size)) & (slots - 1);
        while (table[at].size != size && table[at].size != 0)
            at = (at + 1) & (slots - 1);
        if (size == 0 || (table[at].size == 0 && room == 0)) continue;
        room -= table[at].size == 0;
        table[at].size = size;
        table[at].net += terms[i] > 0 ? 1 : -1;
    }
    *found = (repeats){0};
    for (size_t at = 0; at < slots; at++) {
        const double net = fabs((double)table[at].net);
        if (net > 1) found->counts += net, found->squares += net * net;
    }
    free(table);
    return true;
}

/* The drift of adding up a chain of partial sums, each of a run of terms or of one lane. False if out of
 * memory. */
static bool measure_partial_sums(const ul_summation *how, const double *terms, double spacing,
                                 ul_profile *profile) {
    const int64_t parts = (int64_t)how->chain, size = how->space->count / parts;
    double *runs = calloc(2 * (size_t)parts, sizeof *runs);
    if (!runs) return false;
    double *lanes = runs + parts;
    for (int64_t i = 0; i < parts * size; i++) {
        runs[i / size] += terms[i];
        lanes[i % parts] += terms[i];
    }
    profile->drift = ul_max(profile->drift, round_terms(runs, parts, spacing, how->truncates).range);
    profile->drift = ul_max(profile->drift, round_terms(lanes, parts, spacing, how->truncates).range);
    free(runs);
    return true;
}

/* The most that equal terms can drift by, in spacings: six deviations, or half a spacing each. */
static double spacings_alike(repeats equal) {
    return ul_min(3.5 * sqrt(equal.squares), equal.counts) / 2;
}

/* Terms near the end, whichever end that is, meet only the coarsest spacing. False if out of memory. */
static bool measure_ends(const ul_summation *how, const double *terms, double spacing, ul_profile *profile) {
    const int64_t count = how->space->count, third = count / 3;
    for (int end = 0; end < 2; end++) {
        const double *part = terms + end * (count - third);
        repeats equal;
        if (!count_repeats(part, third, &equal)) return false;
        /* A run of equal terms, such as padding, may be half of them and still meet that spacing. */
        const double alike = 1.5 * spacing * spacings_alike(equal);
        const rounding found = round_terms(part, third, spacing, how->truncates);
        profile->drift = ul_max(profile->drift, ul_max(alike, found.range));
        profile->lean = ul_max(profile->lean, ul_max(alike, found.lean));
    }
    return true;
}

/* `growth` is |sum t|. An accumulator's spacing is 2u times its binade. False if out of memory. */
static bool measure_drift(const ul_summation *how, const double *terms, double growth, repeats equal,
                          ul_profile *profile) {
    const int64_t count = how->space->count;
    /* A sum that grows steadily is seldom at the foot of a binade, where the spacing is coarsest for its
     * size. Any other may stay there, so it counts for more. */
    const double steady = ul_min(growth / sqrt(3), profile->walk), rest = 1.5 * (profile->walk - steady);
    /* An accumulator that takes a share of the terms has that share of their growth, and its root of the
     * rest.
     */
    const double share = how->chain / (double)count;
    const double own_steady = 2 * how->u * steady * share, own_rest = 2 * how->u * rest * sqrt(share);

    const rounding first = round_terms(terms, count, own_steady + own_rest, how->truncates);
    const double alike = 0.75 * (own_steady + own_rest) * spacings_alike(equal);
    profile->lean = ul_max(first.lean, alike);
    profile->drift = ul_max(first.range, alike);
    if (!measure_ends(how, terms, 1.5 * own_steady + own_rest, profile)) return false;
    if (share >= 1) return true;

    /* A chain may instead be spent beside the whole sum: on terms that follow a dominant one, or on partial
     * sums. */
    const double spacing = 2 * how->u * (steady + rest);
    const rounding beside_all = round_terms(terms, count, spacing, how->truncates);
    profile->drift = ul_max(profile->drift, share * beside_all.range);
    return measure_partial_sums(how, terms, spacing, profile);
}

bool ul_profile_sum(const ul_summation *how, double *terms, double carried, ul_profile *profile) {
    const int64_t count = how->space->count;
    /* In units of the largest term, no square overflows. A term that is not finite leaves nothing to round.
     */
    double unit = 0x1p-1000;
    for (int64_t i = 0; i < count; i++)
        unit = ul_max(unit, ul_binade(ul_finite_or_zero(terms[i])));
    unit = ul_max(unit, ul_binade(ul_finite_or_zero(carried)));
    double sum = 0, sizes = 0, squares = 0, centred_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        terms[i] = ul_finite_or_zero(terms[i]) / unit;
        sum += terms[i];
        sizes += fabs(terms[i]);
        squares += terms[i] * terms[i];
    }
    const double mean = sum / (double)count;
    for (int64_t i = 0; i < count; i++)
        centred_squares += (terms[i] - mean) * (terms[i] - mean);
    carried = ul_finite_or_zero(carried) / unit;
    *profile = (ul_profile){.sum = fabs(sum) + carried,
                            .root = sqrt(squares),
                            .unit = unit,
                            .centred_root = sqrt(centred_squares),
                            .repeats = 1};
    if (squares == 0) return true;

    repeats equal;
    if (!count_repeats(terms, count, &equal)) return false;
    profile->repeats = sqrt(1 + (equal.squares - equal.counts) / (double)count);
    walk_orders(how->space, terms, mean, profile);
    profile->periodic |= centred_squares <= 0x1p-60 * squares;
    /* Where the terms have a pattern, an order that was not tried may take all of one sign first. */
    if (profile->trend > UL_MOST_TREND) profile->walk = (sizes + fabs(sum)) / 2;
    profile->walk += carried;
    return measure_drift(how, terms, fabs(sum), equal, profile);
}

/* Equal factors are cut alike, though their terms differ. Hardware may round or truncate. */
bool ul_narrows_alike(const double *terms, const double *factor, int64_t count, double u) {
    double sum = 0, squares = 0, rounded = 0, truncated = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isnormal(factor[i]) || !ul_finite(terms[i])) continue;
        const double steps = factor[i] / ul_binade(factor[i]) / (2 * u);
        sum += terms[i];
        squares += terms[i] * terms[i];
        rounded += terms[i] * (rint(steps) / steps - 1);
        truncated += terms[i] * (trunc(steps) / steps - 1);
    }
    /* By chance, the deviation is u / 2 for each unit of the root. */
    return ul_max(fabs(rounded), fabs(truncated)) > u * (2 * fabs(sum) + 2.5 * sqrt(squares));
}
