#include "ref_cpu/brick.h"

#include "ref_cpu/shuffle.h"
#include "ref_cpu/walk.h"

#include <stdlib.h>

/* A copy is larger only where tensors in different orders need that. */
enum { COPY_BYTES = 32 << 10, MOST_DOUBLINGS = 2, LONG_GROUP = 256 };

/* A brick as it grows. The axes of both spaces are one list, the groups' first. */
typedef struct {
    int rank, group_rank;
    const ulpian_axis *axis[2 * ULPIAN_MAX_AXES];
    int side[2 * ULPIAN_MAX_AXES];
    int groups, most_groups, elements, most_elements;
} shape;

/* Twice the side, or the whole axis if that is not much more, or as much as there is room for. */
static int longer_side(const shape *s, int i) {
    const int64_t side = s->side[i], extent = s->axis[i]->extent;
    int64_t room = s->most_elements / (s->elements / side);
    if (i < s->group_rank) room = ul_lesser(room, s->most_groups / (s->groups / side));
    return (int)(extent <= ul_lesser(room, 3 * side) ? extent : ul_lesser(room, 2 * side));
}

/* In how many runs the brick takes `role`, if those end at axis `i`. Otherwise 0. */
static int runs_ended(const shape *s, ulpian_role role, int i) {
    const int64_t step = ul_magnitude(s->axis[i]->stride[role]);
    int runs = step > 0;
    for (int j = 0; j < s->rank && runs; j++) {
        const int64_t other = ul_magnitude(s->axis[j]->stride[role]);
        if (other > step) runs *= s->side[j];
        if (other > 0 && other < step && s->side[j] < s->axis[j]->extent) runs = 0;
    }
    return runs;
}

/* Lengthens the side that ends the most runs, or failing that the innermost. Returns false if none has room.
 */
static bool grow(shape *s, const ul_job *job) {
    int best = -1, most_runs = 0;
    for (int i = 0; i < s->rank; i++) {
        if (longer_side(s, i) == s->side[i]) continue;
        int runs = 0;
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
            if (ul_present(&job->port[role])) runs += runs_ended(s, role, i);
        if (runs < most_runs) continue;
        best = i;
        most_runs = runs;
    }
    if (best < 0) return false;
    const int side = longer_side(s, best);
    s->elements = s->elements / s->side[best] * side;
    if (best < s->group_rank) s->groups = s->groups / s->side[best] * side;
    s->side[best] = side;
    return true;
}

/* Whether a large tensor's runs are still shorter than two cache lines. */
static bool has_short_runs(const shape *s, const ul_job *job) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        for (int i = 0; i < s->rank && ul_is_large(job, role); i++)
            if (s->side[i] < s->axis[i]->extent &&
                runs_ended(s, role, i) * 2 * UL_LINE_BYTES > s->elements * ul_size(job->port[role].dtype))
                return true;
    return false;
}

/* The small tensors are not copied, so the order is theirs, if any lies along the space. */
static void order_axes(ulpian_space *to, const ulpian_space *space, const ul_job *job) {
    ulpian_role lead = job->lead;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (ul_present(&job->port[role]) && !ul_is_large(job, role) && ul_innermost(space)->stride[role])
            lead = role;
    ul_space_sort(to, space, lead);
}

static void set_sides(ul_boxes *boxes, const int *side) {
    boxes->size = 1;
    boxes->count = 1;
    for (int i = 0; i < boxes->space.rank; i++) {
        boxes->size *= boxes->side[i] = side[i];
        boxes->count *= ul_ceil_div(boxes->space.axis[i].extent, side[i]);
    }
}

void ul_cut_bricks(ul_bricks *bricks, const ul_job *job, int most_groups) {
    ulpian_space *groups = &bricks->groups.space, *members = &bricks->members.space;
    order_axes(groups, &job->groups, job);
    order_axes(members, &job->members, job);
    int widest = 1;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (ul_is_large(job, role)) widest = (int)ul_greater(widest, ul_size(job->port[role].dtype));
    shape s = {.rank = groups->rank + members->rank,
               .group_rank = groups->rank,
               .groups = 1,
               .most_groups = most_groups,
               .elements = 1,
               .most_elements = COPY_BYTES / widest};
    for (int i = 0; i < s.rank; i++) {
        s.axis[i] = i < s.group_rank ? &groups->axis[i] : &members->axis[i - s.group_rank];
        s.side[i] = 1;
    }
    for (int doublings = 0; doublings <= MOST_DOUBLINGS; doublings++, s.most_elements *= 2) {
        while (grow(&s, job)) {
        }
        if (!has_short_runs(&s, job)) break;
    }
    set_sides(&bricks->groups, s.side);
    set_sides(&bricks->members, s.side + s.group_rank);
    bricks->across = bricks->members.size < LONG_GROUP && bricks->groups.size >= LANES;
}

ul_brick *ul_new_brick(const ul_job *job, const ul_bricks *bricks) {
    /* An odd multiple of LANES spreads a column of the copy over the cache's sets. */
    const int pitch = ul_whole_rows(bricks->across ? bricks->groups.size : bricks->members.size) | LANES;
    const int64_t elements = (int64_t)pitch * (bricks->across ? bricks->members.size : bricks->groups.size);
    int64_t start[ULPIAN_ROLES], bytes = sizeof(ul_brick);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        start[role] = bytes = ul_ceil_div(bytes, UL_LINE_BYTES) * UL_LINE_BYTES;
        if (ul_is_large(job, role)) bytes += elements * ul_size(job->port[role].dtype);
    }
    void *memory;
    if (posix_memalign(&memory, UL_LINE_BYTES, (size_t)bytes) != 0) return NULL;
    ul_brick *brick = memory;
    brick->job = job;
    brick->all = bricks;
    brick->copied_group_stride = bricks->across ? 1 : pitch;
    brick->copied_members.rank = 1;
    brick->copied_members.count = brick->copied_members.axis[0].extent = bricks->members.size;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        brick->copy[role] = ul_is_large(job, role) ? (char *)memory + start[role] : NULL;
        brick->copied_members.axis[0].stride[role] = bricks->across ? pitch : 1;
    }
    return brick;
}

static void take_box(const ul_brick *brick, const ul_boxes *boxes, int64_t index, ul_brick_side *side) {
    ul_box box;
    ul_box_at(boxes, index, &box);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        side->corner[role] = ul_box_offset(&box, role);
    ulpian_space *large = &side->large, *small = &side->small;
    large->rank = small->rank = boxes->space.rank;

    for (int i = 0; i < large->rank; i++) {
        large->axis[i] = boxes->space.axis[i];
        large->axis[i].extent = small->axis[i].extent = box.side[i];
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
            const bool wanted = ul_present(&brick->job->port[role]) && !brick->copy[role];
            small->axis[i].stride[role] = wanted ? large->axis[i].stride[role] : 0;
        }
    }
    ul_space_merge(large);
    ul_space_merge(small);
}

static void add_axes(ul_shuffle *shuffle, const ulpian_space *space, ulpian_role role, int64_t near) {
    for (int i = space->rank - 1; i >= 0; near *= space->axis[i--].extent)
        shuffle->axis[shuffle->rank++] =
            (ul_shuffle_axis){(int)space->axis[i].extent, space->axis[i].stride[role], near};
}

static int64_t corner(const ul_brick *brick, ulpian_role role) {
    return brick->groups.corner[role] + brick->members.corner[role];
}

static void move(const ul_brick *brick, ulpian_role role, bool store) {
    const ul_port *port = &brick->job->port[role];
    ul_shuffle shuffle;
    shuffle.size = ul_size(port->dtype);
    shuffle.far = (char *)port->data + corner(brick, role) * shuffle.size;
    shuffle.near = brick->copy[role];
    shuffle.rank = 0;
    add_axes(&shuffle, &brick->members.large, role, brick->copied_members.axis[0].stride[role]);
    add_axes(&shuffle, &brick->groups.large, role, brick->copied_group_stride);
    ul_run_shuffle(&shuffle, store);
}

static ulpian_role large_output(const ul_job *job) {
    return job->pass == UL_FORWARD ? ULPIAN_Y : ULPIAN_DX;
}

void ul_brick_take_groups(ul_brick *brick, int64_t box) {
    take_box(brick, &brick->all->groups, box, &brick->groups);
    brick->held = -1;
}

void ul_brick_take_members(ul_brick *brick, int64_t box, bool output) {
    const ulpian_role out = large_output(brick->job);
    if (box != brick->held) {
        take_box(brick, &brick->all->members, box, &brick->members);
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
            if (brick->copy[role] && role != out) move(brick, role, false);
    }
    brick->held = box;
    if (output && brick->job->port[out].check) move(brick, out, false);
}

void ul_brick_store(const ul_brick *brick) {
    const ulpian_role out = large_output(brick->job);
    if (!brick->job->port[out].check) move(brick, out, true);
}

void ul_locate_in_brick(const ul_patch *patch, int64_t *offsets) {
    const ul_brick *brick = patch->brick;
    const ulpian_role role = patch->role;
    const int64_t group = patch->base / brick->copied_group_stride;
    ul_patch own = {&brick->members.large, role,         corner(brick, role),
                    patch->first,          patch->count, .lanes = patch->lanes};
    if (!patch->lanes) own.base += ulpian_offset(&brick->groups.large, role, group);
    ul_locate_patch(&own, offsets);
    for (int l = 0; l < patch->lanes; l++) {
        const int64_t lane = ulpian_offset(&brick->groups.large, role, group + l);
        for (int row = 0; row < patch->count; row++)
            offsets[row * LANES + l] += lane;
    }
}
