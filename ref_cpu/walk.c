#include "ref_cpu/walk.h"

#include "core/space.h"

enum { FEWEST_LANES = 6, SHORT_GROUP = 192 };

static const ulpian_role LARGE_ROLES[] = {ULPIAN_X, ULPIAN_DY, ULPIAN_Y, ULPIAN_DX};
enum { LARGE_COUNT = sizeof LARGE_ROLES / sizeof *LARGE_ROLES };

int ul_finest_axis(const ulpian_space *space, ulpian_role role) {
    int finest = space->rank - 1;
    for (int i = finest - 1; i >= 0; i--) {
        const int64_t step = ul_magnitude(space->axis[i].stride[role]);
        const int64_t least = ul_magnitude(space->axis[finest].stride[role]);
        if (step != 0 && (step < least || least == 0)) finest = i;
    }
    return finest;
}

bool ul_has_near_steps(const ulpian_space *space, ulpian_role role) {
    const int64_t step = ul_magnitude(space->axis[ul_finest_axis(space, role)].stride[role]);
    return step > 0 && step < UL_FAR;
}

static void move_inward(ulpian_space *space, int from, int to) {
    const ulpian_axis moved = space->axis[from];
    memmove(&space->axis[from], &space->axis[from + 1], (size_t)(to - from) * sizeof moved);
    space->axis[to] = moved;
}

static void make_innermost(ulpian_space *space, int axis) {
    move_inward(space, axis, space->rank - 1);
}

/* Makes two axes of the innermost, the inner one of about 32 indices. Strides that map many lines to one
 * cache set come of extents that have such a factor. */
static void cut_innermost(ulpian_space *space) {
    static const int LENGTHS[] = {32, 24, 16, 40, 28, 20};
    ulpian_axis *outer = &space->axis[space->rank - 1];
    if (outer->extent <= 64 || space->rank == ULPIAN_MAX_AXES) return;
    for (size_t i = 0; i < sizeof LENGTHS / sizeof *LENGTHS; i++) {
        if (outer->extent % LENGTHS[i]) continue;
        outer[1] = *outer;
        outer[1].extent = LENGTHS[i];
        outer->extent /= LENGTHS[i];
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
            outer->stride[role] *= LENGTHS[i];
        space->rank++;
        return;
    }
}

void ul_lengthen_runs(ulpian_space *space) {
    const int last = space->rank - 1;
    if (last < 1 || space->axis[last].extent >= UL_FAR || space->axis[last - 1].extent < (int64_t)4 * UL_FAR)
        return;
    move_inward(space, last - 1, last);
    cut_innermost(space);
    move_inward(space, last - 1, space->rank - 2);
}

bool ul_weave(ulpian_space *space, ulpian_role role) {
    const int finest = ul_finest_axis(space, role);
    if (finest == space->rank - 1 || !ul_has_near_steps(space, role)) return false;
    /* Runs this short already share their lines with the next ones. */
    if (ul_magnitude(space->axis[space->rank - 1].stride[role]) < UL_FAR / 2) return false;
    cut_innermost(space);
    move_inward(space, finest, space->rank - 2);
    return true;
}

/* Whether neighbouring groups along `axis` lie closer in `role` than neighbouring members. */
static bool interleaves(const ul_job *job, const ulpian_axis *axis, ulpian_role role) {
    const int64_t step = ul_magnitude(axis->stride[role]);
    const ulpian_axis *member = &job->members.axis[ul_finest_axis(&job->members, role)];
    return ul_present(&job->port[role]) && axis->extent > 1 && (step > 0 || role == job->lead) &&
           step < ul_magnitude(member->stride[role]);
}

static int64_t longest_step(const ul_job *job, const ulpian_axis *axis) {
    int64_t step = 0;
    for (int i = 0; i < LARGE_COUNT; i++)
        if (ul_present(&job->port[LARGE_ROLES[i]]))
            step = ul_greater(step, ul_magnitude(axis->stride[LARGE_ROLES[i]]));
    return step;
}

/* The axis of the groups that is to lie across the lanes, or -1 to walk along the members. */
static int lane_axis(const ul_job *job) {
    const ulpian_axis *axis = job->groups.axis;
    const int inner = job->groups.rank - 1;
    /* Of those along which a tensor interleaves its groups, the one that scatters the other tensors least. */
    int best = axis[inner].extent >= FEWEST_LANES && interleaves(job, &axis[inner], job->lead) ? inner : -1;
    for (int i = 0; i < LARGE_COUNT; i++) {
        const int finest = ul_finest_axis(&job->groups, LARGE_ROLES[i]);
        if (axis[finest].extent >= FEWEST_LANES && interleaves(job, &axis[finest], LARGE_ROLES[i]) &&
            (best < 0 || longest_step(job, &axis[finest]) < longest_step(job, &axis[best])))
            best = finest;
    }
    if (best >= 0) return best;
    /* Short runs and short groups would leave tiles nearly empty, and so would a short axis. */
    if (ul_innermost(&job->members)->extent >= LANES && job->members.count >= SHORT_GROUP) return -1;
    best = inner;
    for (int i = best - 1; i >= 0 && axis[best].extent < LANES; i--)
        if (axis[i].extent > axis[best].extent) best = i;
    return axis[best].extent >= FEWEST_LANES ? best : -1;
}

ul_walk ul_choose_walk(ul_job *job) {
    const int lanes = lane_axis(job);
    ul_walk walk = {.across = lanes >= 0, .by_columns = lanes >= 0 && lanes < job->groups.rank - 1};
    if (walk.by_columns) make_innermost(&job->groups, lanes);
    for (int i = 0; i < LARGE_COUNT; i++) {
        const ulpian_role role = LARGE_ROLES[i];
        if (!ul_present(&job->port[role]) || !ul_has_near_steps(&job->members, role)) continue;
        if (!walk.across && ul_weave(&job->members, role)) break;
        /* A tile has few rows, so they serve the first tensor that gets no cache lines from the lanes. */
        if (walk.across && ul_magnitude(ul_innermost(&job->groups)->stride[role]) >= UL_FAR) {
            make_innermost(&job->members, ul_finest_axis(&job->members, role));
            break;
        }
    }
    walk.interleaved = interleaves(job, ul_innermost(&job->groups), job->lead);
    return walk;
}
