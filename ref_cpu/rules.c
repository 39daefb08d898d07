/*
 * The full rules, for tiles that the screen does not clear and for classic comparisons. A tile of ordinary
 * numbers is judged in vector code, which must agree with core/judge.h. Any other goes there, element by
 * element.
 */
#include "ref_cpu/tile.h"

static bool is_ordinary(const ul_candidates *tile) {
    const double *got = tile->got, *value = tile->value, *bound = tile->bound ? tile->bound : value;
    int64_t others = 0;
#pragma omp simd reduction(+ : others)
    for (int i = 0; i < tile->count; i++)
        others += !ul_is_small_and_positive(fabs(got[i]) + fabs(value[i]) + fabs(bound[i]));
    return others == 0;
}

/* For each element. It is inexact where `excess` is above 0, and fails where `beyond` is. */
typedef struct {
    UL_ALIGNED double allowed[TILE], excess[TILE], beyond[TILE], ratio[TILE];
} marks;

/* Of the elements whose ratio is `worst`, the one at the lowest offset. */
static void note_worst(const ul_candidates *tile, const marks *m, double worst, ul_tally *tally) {
    UL_ALIGNED int64_t offsets[TILE];
    tile->locate(tile->place, offsets);
    const double *bound = tile->bound ? tile->bound : m->allowed;
    for (int i = 0; i < tile->count; i++)
        if (m->ratio[i] == worst)
            ul_tally_worst(tally, worst, offsets[i], tile->got[i], (ul_estimate){tile->value[i], bound[i]});
}

static void draw_map(uint8_t *map, const ul_candidates *tile, const marks *m) {
    UL_ALIGNED int64_t offsets[TILE];
    UL_ALIGNED int32_t grades[TILE];
    const int count = tile->count;
    EACH (i, count)
        grades[i] = ul_grade(m->ratio[i], m->beyond[i] > 0);
    tile->locate(tile->place, offsets);
    /* Padding has the grade 0, and its offsets mean nothing. */
    uint8_t nowhere;
    for (int i = 0; i < count; i++)
        *(grades[i] ? &map[offsets[i]] : &nowhere) = (uint8_t)grades[i];
}

static void add_up(const ul_port *port, const ul_candidates *tile, const marks *m, ul_tally *tally) {
    const double *got = tile->got, *value = tile->value;
    double allowed = 0, bias = 0, magnitude = 0, worst = 0;
    int64_t inexact = 0, nonzero = 0, failed = 0;
#pragma omp simd reduction(+ : allowed, bias, magnitude, inexact, nonzero, failed) reduction(max : worst)
    for (int i = 0; i < tile->count; i++) {
        const double outward = ul_outward(got[i] - value[i], value[i]);
        allowed += m->allowed[i];
        bias += m->excess[i] > 0 ? outward : 0;
        magnitude += fabs(value[i]);
        inexact += m->excess[i] > 0;
        nonzero += value[i] != 0;
        failed += m->beyond[i] > 0;
        worst = ul_max(worst, m->ratio[i]);
    }
    ul_tally_merge(tally, &(ul_tally){.allowed = allowed,
                                      .bias = bias,
                                      .magnitude = magnitude,
                                      .inexact = inexact,
                                      .nonzero = nonzero,
                                      .failed = failed});
    if (worst > 0 && worst >= tally->ratio) note_worst(tile, m, worst, tally);
    if (port->map) draw_map(port->map, tile, m);
}

static void judge_each(const ul_port *port, const ul_candidates *tile, ul_tally *tally) {
    UL_ALIGNED int64_t offsets[TILE];
    tile->locate(tile->place, offsets);
    const ul_grid grid = ul_port_grid(port);
    ul_tally own = *tally;
    for (int i = 0; i < tile->count; i++) {
        const ul_estimate expected = {tile->value[i], tile->bound[i]};
        const ul_glance glance = ul_screen(grid, tile->got[i], expected, ul_threshold(port, own.ratio));
        if (glance.clear)
            ul_tally_clear(&own, glance, expected.value);
        else
            ul_judge(port, &own, offsets[i], tile->got[i], expected);
    }
    *tally = own;
}

void ul_judge_fully(const ul_port *port, const ul_candidates *tile, ul_tally *tally) {
    const double *got = tile->got, *value = tile->value, *bound = tile->bound;
    if (port->truncates || port->flushes || port->signal || !is_ordinary(tile)) {
        judge_each(port, tile, tally);
        return;
    }
    const ul_grid grid = ul_port_grid(port);
    marks m;
    double gross = tally->gross;
#pragma omp simd reduction(max : gross)
    for (int i = 0; i < tile->count; i++) {
        const double error = fabs(got[i] - value[i]);
        const double binade = ul_binade(got[i]);
        const bool steps_down = (binade == fabs(got[i])) & (ul_outward(value[i], got[i]) < binade);
        const double excess = error - grid.step * ul_max(binade * (steps_down ? 0.5 : 1), grid.floor);
        const double ratio = excess / fabs(bound[i]);
        m.allowed[i] = ul_screen(grid, got[i], (ul_estimate){value[i], bound[i]}, 0).allowed;
        m.excess[i] = excess;
        m.beyond[i] = excess - bound[i];
        m.ratio[i] = ul_max(0, ratio);
        const bool is_gross = (excess > bound[i]) & (error > 0.1 * fabs(value[i]));
        gross = ul_max(gross, is_gross ? error : 0);
    }
    tally->gross = gross;
    add_up(port, tile, &m, tally);
}

static void judge_each_classically(const ul_tolerance *rule, const ul_port *port, const ul_candidates *tile,
                                   ul_tally *tally) {
    UL_ALIGNED int64_t offsets[TILE];
    tile->locate(tile->place, offsets);
    for (int i = 0; i < tile->count; i++) {
        ul_tally one = {0};
        ul_judge_classic(rule, port->dtype, &one, offsets[i], tile->got[i], tile->value[i]);
        ul_tally_merge(tally, &one);
        if (port->map)
            port->map[offsets[i]] = one.gross > 0 ? ULPIAN_GRADE_SPECIAL : ul_grade(one.ratio, one.failed);
    }
}

void ul_judge_classically(const ul_tolerance *tolerance, const ul_port *port, const ul_candidates *tile,
                          ul_tally *tally) {
    const double *got = tile->got, *value = tile->value;
    const ul_tolerance rule = *tolerance;
    if (!is_ordinary(tile)) {
        judge_each_classically(&rule, port, tile, tally);
        return;
    }
    const double least = ul_min_normal(port->dtype), step = 2 * ul_roundoff(port->dtype);
    marks m;
    double error_squares = 0, squares = 0;
#pragma omp simd reduction(+ : error_squares, squares)
    for (int i = 0; i < tile->count; i++) {
        const double error = fabs(got[i] - value[i]);
        const double ulp = ul_max(ul_binade(value[i]), least) * step;
        const double bound = rule.atol + rule.rtol * fabs(value[i]) + rule.ulps * ulp;
        m.allowed[i] = bound;
        m.excess[i] = error - ulp / 2;
        m.beyond[i] = error - bound;
        m.ratio[i] = ul_max(0, error / bound);
        error_squares += (error * rule.scale) * (error * rule.scale);
        squares += (value[i] * rule.scale) * (value[i] * rule.scale);
    }
    tally->error_squares += error_squares;
    tally->squares += squares;
    add_up(port, tile, &m, tally);
}
