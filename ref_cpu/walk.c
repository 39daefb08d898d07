#include "ref_cpu/walk.h"

#include "core/space.h"

enum { FEWEST_LANES = 6, LONG_RUN = 32, MANY_SHARERS = 64, SHORT_GROUP = 192 };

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

void ul_weave(ulpian_space *space, ulpian_role role) {
    const int finest = ul_finest_axis(space, role);
    if (finest == space->rank - 1 || !ul_has_near_steps(space, role)) return;
    /* Runs this short already share their lines with the next ones. */
    if (ul_magnitude(space->axis[space->rank - 1].stride[role]) < UL_FAR / 2) return;
    cut_innermost(space);
    move_inward(space, finest, space->rank - 2);
}

/* Whether neighbouring groups along `axis` lie closer in `role` than neighbouring members. */
static bool interleaves(const ul_job *job, const ulpian_axis *axis, ulpian_role role) {
    const int64_t step = ul_magnitude(axis->stride[role]);
    const ulpian_axis *member = &job->members.axis[ul_finest_axis(&job->members, role)];
    return axis->extent > 1 && (step > 0 || role == job->lead) && step < ul_magnitude(member->stride[role]);
}

/* The axis of the groups that is to lie across the lanes, or -1 to walk along the members. */
static int lane_axis(const ul_job *job) {
    const ulpian_axis *axis = job->groups.axis;
    int best = job->groups.rank - 1;
    for (ulpian_role role = 0; role < ULPIAN_ROLES && axis[best].extent >= FEWEST_LANES; role++)
        if ((role == job->lead || ul_is_large(job, role)) && interleaves(job, &axis[best], role)) return best;
    /* Short runs and short groups would leave tiles nearly empty, and so would a short axis. */
    if (ul_innermost(&job->members)->extent >= LANES && job->members.count >= SHORT_GROUP) return -1;
    for (int i = best - 1; i >= 0 && axis[best].extent < LANES; i--)
        if (axis[i].extent > axis[best].extent) best = i;
    return axis[best].extent >= FEWEST_LANES ? best : -1;
}

/* Whether tiles take `role` in runs that are worth a call, and leave little of its cache lines for later. */
static bool suits(const ul_job *job, bool across, ulpian_role role) {
    const ulpian_axis *group = ul_innermost(&job->groups), *member = ul_innermost(&job->members);
    const int64_t to_group = ul_magnitude(group->stride[role]),
                  to_member = ul_magnitude(member->stride[role]);
    const bool one_run = job->members.rank == 1;
    /* Tiles take the two innermost axes as one plane, but go along a third by many small ones. */
    const bool long_runs =
        to_member <= 1 && member->extent >= (job->members.rank > 2 ? 4 * LONG_RUN : LONG_RUN);
    /* What a short run leaves of its lines then goes to the next group. */
    const bool dense = to_member == 1 && to_group == member->extent && job->members.rank == 2;
    if (!across) return long_runs || dense || (one_run && to_member < FEWEST_LANES);
    if ((group->extent < LANES && job->groups.rank > 1) ||
        (member->extent < (job->members.rank > 2 ? LONG_RUN : LANES / 2) && !one_run))
        return false;
    if (to_group <= 1) return group->extent >= LONG_RUN || to_member <= 2 * group->extent;
    return long_runs || (to_member <= 1 && to_group <= 2 * member->extent);
}

/* Whether a small tensor steps far along `space`, with too few `sharers` of an element to hide that. */
static bool is_scattered(const ulpian_space *space, int64_t sharers, ulpian_role role) {
    return sharers < MANY_SHARERS && space->count >= UL_TASK_ELEMENTS && space->rank > 1 &&
           ul_magnitude(ul_innermost(space)->stride[role]) >= UL_FAR;
}

ul_walk ul_choose_walk(ul_job *job) {
    const int lanes = lane_axis(job);
    ul_walk walk = {.across = lanes >= 0, .by_columns = lanes >= 0 && lanes < job->groups.rank - 1};
    if (walk.by_columns) move_inward(&job->groups, lanes, job->groups.rank - 1);
    walk.interleaved = interleaves(job, ul_innermost(&job->groups), job->lead);
    const ulpian_space *groups = &job->groups, *members = &job->members;
    if (job->pass == UL_CONTRACT || groups->count * members->count < UL_TASK_ELEMENTS) return walk;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (ul_is_large(job, role))
            walk.by_bricks |= !suits(job, walk.across, role);
        else if (ul_present(&job->port[role]))
            walk.by_bricks |=
                is_scattered(members, groups->count, role) || is_scattered(groups, members->count, role);
    }
    return walk;
}
