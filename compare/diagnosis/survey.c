/* One pass over an output's grades, for its histogram, its heat map and the indices that fail. */
#include "compare/diagnosis/search.h"
#include "core/interrupt.h"

#include <math.h>
#include <stdlib.h>

static int bin_of(int grade) {
    /* Four grades double the ratio. */
    static const int highest[ULPIAN_BINS - 1] = {0, 8, 16, 24, 32, 40, 48, 56, 72, 96, 254};
    int bin = 0;
    while (bin < ULPIAN_BINS - 1 && grade > highest[bin])
        bin++;
    return bin;
}

/* Returns the axes that run across the map: those of the last direction. */
static uint32_t lay_out_heat_map(const ulpian_problem *problem, const ul_output *output) {
    ulpian_mismatch *mismatch = output->mismatch;
    ulpian_heat_map *heat = &mismatch->heat;
    const uint32_t across =
        output->direction_count ? output->directions[output->direction_count - 1].axes : 0;
    const int64_t columns = ul_count(problem, across), rows = mismatch->elements / columns;
    for (int64_t down = 1; down < rows;)
        down *= mismatch->dims[heat->split++];
    heat->row_step = ul_ceil_div(rows, ULPIAN_HEAT_ROWS);
    heat->column_step = ul_ceil_div(columns, ULPIAN_HEAT_COLUMNS);
    heat->rows = (int)ul_ceil_div(rows, heat->row_step);
    heat->columns = (int)ul_ceil_div(columns, heat->column_step);
    return across;
}

typedef struct {
    const ulpian_tensor *tensor;
    ul_output *output;
    int64_t grades[256];
    int64_t worst[ULPIAN_MAX_WORST];
    int worst_grade[ULPIAN_MAX_WORST];
    int64_t first_failure, last_failure, last_pass;
    bool interrupted;
} tally;

static void mark(ul_direction *direction, int64_t index) {
    uint8_t *byte = &direction->failing[index / 8];
    if (*byte >> index % 8 & 1) return;
    *byte |= 1 << index % 8;
    if (!direction->count++ || index < direction->first) direction->first = index;
    if (index > direction->last) direction->last = index;
}

static void note_failure(tally *t, int grade, int64_t position, int64_t offset) {
    if (t->first_failure < 0) t->first_failure = position;
    t->last_failure = position;
    for (int i = ULPIAN_MAX_WORST - 1; i >= 0 && grade > t->worst_grade[i]; i--) {
        if (i + 1 < ULPIAN_MAX_WORST)
            t->worst[i + 1] = t->worst[i], t->worst_grade[i + 1] = t->worst_grade[i];
        t->worst[i] = position, t->worst_grade[i] = grade;
    }
    const double got = ul_load(t->tensor->dtype, t->tensor->data, offset);
    if (got == 0) t->output->zeros++;
    if (isnan(got)) ++*(ul_is_poison(t->tensor, offset) ? &t->output->mismatch->unwritten : &t->output->nans);
}

/* One row of the heat map's matrix. Returns whether it has a failure. */
static bool survey_row(const ulpian_problem *problem, tally *t, const ul_view *view, uint32_t across,
                       int64_t row, ul_point *at) {
    ul_output *output = t->output;
    ulpian_heat_map *heat = &output->mismatch->heat;
    const int64_t columns = ul_count(problem, across), before = t->last_failure;
    /* Axes of extent 1 belong to no direction's end, so the innermost of the others gives the longest runs.
     */
    int inner = -1;
    for (int axis = 0; axis < problem->axes.rank; axis++)
        if (across >> axis & 1 && problem->axes.axis[axis].extent > 1) inner = axis;
    const int64_t run = inner < 0 ? 1 : problem->axes.axis[inner].extent;
    const int64_t stride = inner < 0 ? 0 : view->stride[inner];
    uint8_t *cell = heat->cells[row / heat->row_step];
    int64_t left_in_cell = heat->column_step;
    for (int64_t column = 0; column < columns;) {
        ul_point_move(problem, across, column, at);
        int64_t offset = ul_view_offset(problem, view, at);
        for (const int64_t end = column + run; column < end; column++, offset += stride) {
            if ((row * columns + column) % 65536 == 0 && (t->interrupted = ul_interrupted())) return false;
            const uint8_t grade = output->grades[offset];
            t->grades[grade]++;
            if (grade > *cell) *cell = grade;
            if (--left_in_cell == 0) cell++, left_in_cell = heat->column_step;
            if (grade <= ULPIAN_GRADE_LIMIT) {
                t->last_pass = row * columns + column;
                continue;
            }
            note_failure(t, grade, row * columns + column, offset);
            if (across) mark(&output->directions[output->direction_count - 1], column);
        }
    }
    return t->last_failure != before;
}

static void add_seed(ul_output *output, int64_t position) {
    for (int i = 0; i < output->seed_count; i++)
        if (output->seeds[i] == position) return;
    if (position >= 0 && output->seed_count < UL_MAX_SEEDS) output->seeds[output->seed_count++] = position;
}

bool ul_survey(const ulpian_problem *problem, ul_output *output) {
    ulpian_mismatch *mismatch = output->mismatch;
    ul_name_directions(problem, output);
    for (int i = 0; i < output->direction_count; i++) {
        ul_direction *direction = &output->directions[i];
        if (!(direction->failing = calloc((size_t)ul_ceil_div(direction->extent, 8), 1))) return false;
    }
    tally t = {.tensor = &problem->desc.t[output->role], .output = output};
    t.first_failure = t.last_failure = t.last_pass = -1;
    ul_view view = {0};
    ul_view_set_strides(problem, output->role, t.tensor->strides, &view);

    const uint32_t across = lay_out_heat_map(problem, output);
    const int64_t rows = mismatch->elements / ul_count(problem, across);
    ul_point at = {0};
    for (int64_t row = 0; row < rows; row++) {
        ul_point_move(problem, output->axes & ~across, row, &at);
        const bool fails = survey_row(problem, &t, &view, across, row, &at);
        if (t.interrupted) return false;
        if (!fails) continue;
        for (int i = 0; i + 1 < output->direction_count; i++)
            mark(&output->directions[i], ul_point_position(problem, output->directions[i].axes, &at));
    }

    for (int grade = 0; grade < 256; grade++) {
        if (t.grades[grade]) mismatch->histogram[bin_of(grade)] += t.grades[grade];
        if (grade > ULPIAN_GRADE_LIMIT) mismatch->failed += t.grades[grade];
    }
    for (int i = 0; i < ULPIAN_MAX_WORST && t.worst_grade[i] && output->seed_count < ULPIAN_MAX_WORST; i++)
        add_seed(output, t.worst[i]);
    add_seed(output, t.last_pass);
    add_seed(output, t.last_failure);
    add_seed(output, t.first_failure);
    return true;
}
