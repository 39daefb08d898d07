/* Tiles: up to TILE elements of a tensor as float64, in rows of LANES. Every kernel works on these. */
#ifndef ULPIAN_REF_CPU_TILE_H
#define ULPIAN_REF_CPU_TILE_H

#include "core/space.h"
#include "ref_cpu/plane.h"

#define ul_gather UL_VARIANT(ul_gather)
#define ul_scatter UL_VARIANT(ul_scatter)
#define ul_locate_patch UL_VARIANT(ul_locate_patch)
#define ul_judge_fully UL_VARIANT(ul_judge_fully)
#define ul_judge_classically UL_VARIANT(ul_judge_classically)
#define ul_judge_tile UL_VARIANT(ul_judge_tile)
#define ul_sink_tile UL_VARIANT(ul_sink_tile)
#define ul_cpu_fill UL_VARIANT(ul_cpu_fill)
#define ul_cpu_sweep UL_VARIANT(ul_cpu_sweep)
#define ul_cpu_reduce UL_VARIANT(ul_cpu_reduce)
#define ul_cpu_slabs UL_VARIANT(ul_cpu_slabs)
#define ul_cpu_multiply UL_VARIANT(ul_cpu_multiply)

typedef struct ul_brick ul_brick;

/*
 * Where a tile lies: `count` indices of `space` from `first` on, starting at `base`. With `lanes` at 0 they
 * follow one another in the tile. Otherwise each starts a row, of `lanes` elements that lie `lane_stride`
 * apart.
 */
typedef struct {
    const ulpian_space *space;
    ulpian_role role;
    int64_t base, first;
    int count, lanes;
    int64_t lane_stride;
    int64_t ahead;         /* how far on lies what will be read soon, or 0 */
    const ul_brick *brick; /* if there is one, the patch lies in its copy of the tensor */
} ul_patch;

static inline int ul_whole_rows(int count) {
    return (count + LANES - 1) / LANES * LANES;
}

/* The tile's length, with the padding of its rows. */
static inline int ul_patch_size(const ul_patch *patch) {
    return patch->lanes ? patch->count * LANES : ul_whole_rows(patch->count);
}

static inline void ul_set_padding(const ul_patch *patch, double *tile, double value) {
    if (!patch->lanes)
        for (int i = patch->count; i < ul_whole_rows(patch->count); i++)
            tile[i] = value;
    else if (patch->lanes < LANES)
        for (int i = 0; i < patch->count * LANES; i += LANES)
            EACH (l, LANES)
                tile[i + l] = l < patch->lanes ? tile[i + l] : value;
}

UL_FN double ul_lane_sum(const double *lanes) {
    double half[LANES / 2];
    for (int l = 0; l < LANES / 2; l++)
        half[l] = lanes[l] + lanes[l + LANES / 2];
    return ((half[0] + half[4]) + (half[2] + half[6])) + ((half[1] + half[5]) + (half[3] + half[7]));
}

/* Walks the innermost axis of a space, run by run, without dividing. */
typedef struct {
    const ulpian_space *space;
    ulpian_role role;
    int64_t offset;
    int64_t digit[ULPIAN_MAX_AXES];
} ul_cursor;

static inline void ul_cursor_start(ul_cursor *cursor, const ulpian_space *space, ulpian_role role,
                                   int64_t index) {
    cursor->space = space;
    cursor->role = role;
    cursor->offset = 0;
    if (space->rank < 1) __builtin_unreachable();
    for (int i = space->rank - 1; i >= 0; i--) {
        const int64_t extent = space->axis[i].extent;
        const int64_t outer = index < extent ? 0 : index / extent;
        cursor->digit[i] = index - outer * extent;
        cursor->offset += cursor->digit[i] * space->axis[i].stride[role];
        index = outer;
    }
}

/* Moves `steps` along axis `i`, at most to its end. */
static inline void ul_cursor_advance(ul_cursor *cursor, int i, int64_t steps) {
    const ulpian_axis *axis = cursor->space->axis;
    cursor->digit[i] += steps;
    cursor->offset += steps * axis[i].stride[cursor->role];
    for (; i > 0 && cursor->digit[i] == axis[i].extent; i--) {
        cursor->offset += axis[i - 1].stride[cursor->role] - axis[i].extent * axis[i].stride[cursor->role];
        cursor->digit[i] = 0;
        cursor->digit[i - 1]++;
    }
}

/* Takes the next run of at most `most` elements: returns its length, and its start in `offset`. */
static inline int ul_cursor_take(ul_cursor *cursor, int most, int64_t *offset) {
    const int i = cursor->space->rank - 1;
    const int length = (int)ul_lesser(most, cursor->space->axis[i].extent - cursor->digit[i]);
    *offset = cursor->offset;
    ul_cursor_advance(cursor, i, length);
    return length;
}

/* Padding reads as 0. */
void ul_gather(ulpian_dtype dtype, const void *data, const ul_patch *patch, double *tile);
void ul_scatter(ulpian_dtype dtype, void *data, const ul_patch *patch, const double *tile);

/* Reads an optional tensor. */
static inline void ul_gather_or(const ul_port *port, const ul_patch *patch, double absent, double *tile) {
    if (ul_present(port))
        ul_gather(port->dtype, port->data, patch, tile);
    else
        EACH (i, ul_patch_size(patch))
            tile[i] = absent;
}

/* Elements to be judged. `locate` gives their offsets in the tensor, which are seldom needed. */
typedef struct {
    int count;
    const double *got, *value, *bound;
    void (*locate)(const void *place, int64_t *offsets);
    const void *place;
} ul_candidates;

/* A `locate` whose place is a ul_patch. */
void ul_locate_patch(const void *place, int64_t *offsets);

/* The three arrays must be 0 in any padding, and from `count` to the end of that row. */
void ul_judge_tile(const ul_port *port, const ul_candidates *tile, ul_tally *tally);
/* The same without the screen. */
void ul_judge_fully(const ul_port *port, const ul_candidates *tile, ul_tally *tally);
/* It takes no `bound`. */
void ul_judge_classically(const ul_tolerance *tolerance, const ul_port *port, const ul_candidates *tile,
                          ul_tally *tally);

/* Stores or judges a finished tile. It overwrites the padding of `value` and `bound`. */
void ul_sink_tile(const ul_port *port, const ul_patch *patch, double *value, double *bound, ul_tally *tally);

enum { MAX_SUMS = 6 };

/* The sums of a job's groups, over the members that earlier jobs had. Only the last job concludes. */
typedef struct {
    bool last;
    double of[MAX_SUMS][UL_SHORT_ROW];
} ul_carry;

void ul_cpu_fill(const ul_sweep *sweep);
bool ul_cpu_sweep(const ul_sweep *sweep, ul_findings *findings);
/* `carry` may be NULL. */
bool ul_cpu_reduce(const ul_job *job, ul_carry *carry, ul_tally *tallies);
bool ul_cpu_slabs(const ul_job *job, ul_tally *tallies);
bool ul_cpu_multiply(const ul_job *job, ul_tally *tallies);

#endif
