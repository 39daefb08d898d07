/* Where an output fails, in words. */
#include "compare/diagnosis/search.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static void add_direction(const ulpian_problem *problem, ul_output *output, uint32_t axes, const char *one,
                          const char *many) {
    axes &= output->axes;
    if (ul_count(problem, axes) == 1) return;
    ul_direction *direction = &output->directions[output->direction_count++];
    *direction = (ul_direction){.axes = axes, .extent = ul_count(problem, axes)};
    snprintf(direction->one, sizeof direction->one, "%s", one);
    snprintf(direction->many, sizeof direction->many, "%s", many);
}

/* Leading batch modes are batches. In a matrix product the other two are rows and columns. */
static void name_modes(const ulpian_problem *problem, ul_output *output) {
    const int rank = problem->desc.t[ULPIAN_D].rank;
    const uint32_t batch = ul_batch_axes(problem);
    int leading = 0;
    while (leading < rank && batch >> leading & 1)
        leading++;
    add_direction(problem, output, ULPIAN_BIT(leading) - 1, "batch", "batches");
    const bool matrix = rank - leading == 2 && batch >> leading == 0;
    for (int axis = leading; axis < rank; axis++) {
        char one[32], many[32];
        snprintf(one, sizeof one, "axis-%d index", axis);
        snprintf(many, sizeof many, "axis-%d indices", axis);
        if (batch == ULPIAN_BIT(axis))
            add_direction(problem, output, ULPIAN_BIT(axis), "batch", "batches");
        else if (matrix && axis == leading)
            add_direction(problem, output, ULPIAN_BIT(axis), "row", "rows");
        else if (matrix)
            add_direction(problem, output, ULPIAN_BIT(axis), "column", "columns");
        else
            add_direction(problem, output, ULPIAN_BIT(axis), one, many);
    }
}

void ul_name_directions(const ulpian_problem *problem, ul_output *output) {
    if (problem->info->family == ULPIAN_EINSUM) {
        name_modes(problem, output);
    } else if (problem->info->family == ULPIAN_BATCHNORM) {
        add_direction(problem, output, 1, "sample", "samples");
        add_direction(problem, output, 2, "channel", "channels");
        add_direction(problem, output, ~UINT32_C(3), "position", "positions");
    } else {
        add_direction(problem, output, ~problem->reduced, "row", "rows");
        add_direction(problem, output, problem->reduced, "column", "columns");
    }
}

static bool fails(const ul_direction *direction, int64_t index) {
    return direction->failing[index / 8] >> index % 8 & 1;
}

/* The step at which the failing indices repeat to the end, three times or more, or 0. */
static int64_t period_of(const ul_direction *direction) {
    if (direction->count < 3) return 0;
    const int64_t period = (direction->last - direction->first) / (direction->count - 1);
    if (period < 2 || direction->first >= period || direction->last + period < direction->extent) return 0;
    for (int64_t i = 0; i < direction->count; i++)
        if (!fails(direction, direction->first + i * period)) return 0;
    return period;
}

static void say_range(ul_prose *words, const ul_direction *d, bool solid) {
    const int64_t length = d->last - d->first + 1;
    if (length == 1)
        ul_say(words, "%s %" PRId64 "%s", d->one, d->first, d->last + 1 == d->extent ? " (the last)" : "");
    else if (d->last + 1 == d->extent && length < d->first && length < 64 && d->first < 65535)
        ul_say(words, "the last %" PRId64 " %s", length, d->many);
    else if (d->last + 1 == d->extent && d->first > 1)
        ul_say(words, "%s%s from %" PRId64 " on", solid ? "every " : "", solid ? d->one : d->many, d->first);
    else
        ul_say(words, "%s %" PRId64 " to %" PRId64, d->many, d->first, d->last);
}

/* Returns how many indices the words cover, or 0 if that may be chance. Failures that fill a `box` are not.
 */
static int64_t say_indices(ul_prose *words, const ul_direction *d, int64_t failed, bool box) {
    const int64_t length = d->last - d->first + 1, period = period_of(d);
    const bool listed = d->count <= 4 && d->count < length;
    const int64_t covered = period || listed ? d->count : length;
    if (covered == d->extent || (!box && pow((double)covered / (double)d->extent, (double)failed - 1) > 1e-2))
        return 0;
    ul_say(words, "%s", words->length ? ", " : "");
    if (period) {
        ul_say(words, "%s where index %% %" PRId64 " = %" PRId64, d->many, period, d->first);
    } else if (listed) {
        ul_say(words, "%s %" PRId64, d->many, d->first);
        for (int64_t i = d->first + 1; i <= d->last; i++)
            if (fails(d, i)) ul_say(words, "%s%" PRId64, i == d->last ? " and " : ", ", i);
    } else if (d->count * 2 < length && failed > 4 * d->count) {
        ul_say(words, "%" PRId64 " of the %" PRId64 " %s", d->count, d->extent, d->many);
        return d->count;
    } else {
        say_range(words, d, d->count == length);
    }
    return covered;
}

static void say_where(ul_prose *words, const ul_output *output) {
    const ulpian_mismatch *mismatch = output->mismatch;
    char text[200];
    ul_prose place = ul_prose_in(text, sizeof text);
    int64_t covered = 1, box = 1;
    for (int i = 0; i < output->direction_count; i++)
        box *= output->directions[i].count;
    for (int i = 0; i < output->direction_count; i++) {
        const ul_direction *direction = &output->directions[i];
        const int64_t indices = say_indices(&place, direction, mismatch->failed,
                                            box == mismatch->failed && output->direction_count > 1);
        covered *= indices ? indices : direction->extent;
    }
    const bool whole = covered == mismatch->failed && output->direction_count > 1;
    if (mismatch->failed == mismatch->elements)
        ul_say(words, mismatch->elements == 1 ? "its only element" : "everywhere");
    else if (mismatch->failed == 1)
        ul_say(words, "a single element");
    else if (!place.length)
        ul_say(words, mismatch->failed * 2 > mismatch->elements ? "nearly everywhere" : "scattered");
    else if (strncmp(text, "every", 5) == 0)
        ul_say(words, "%s", text);
    else
        ul_say(words, "%s %s", whole ? "all of" : "only", text);
}

void ul_describe_pattern(ul_output *output) {
    ulpian_mismatch *mismatch = output->mismatch;
    ul_prose words = ul_prose_in(mismatch->pattern, sizeof mismatch->pattern);
    if (!mismatch->failed) {
        ul_say(&words, "each is within its bound, but together their errors are too large or lean one way");
        return;
    }
    say_where(&words, output);
    const struct {
        int64_t count;
        const char *state;
    } states[] = {{mismatch->unwritten, "never written"}, {output->nans, "NaN"}, {output->zeros, "zero"}};
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        if (states[i].count == mismatch->failed)
            ul_say(&words, "; %s", states[i].state);
        else if (states[i].count * 100 > mismatch->failed)
            ul_say(&words, "; %" PRId64 " %s", states[i].count, states[i].state);
    }
}
