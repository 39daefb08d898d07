/*
 * A panel is up to PANEL neighbouring groups, which one task takes through a pass together, tile by tile.
 * Along the members, a tile holds a stretch of one group. Across the groups, each of its lanes is a group.
 * The arithmetic is the same both ways: it only ever sees rows of lanes, and a constant for each lane.
 */
#ifndef ULPIAN_REF_CPU_PANEL_H
#define ULPIAN_REF_CPU_PANEL_H

#include "ref_cpu/brick.h"

#define ul_forward_steps UL_VARIANT(ul_forward_steps)
#define ul_backward_steps UL_VARIANT(ul_backward_steps)
#define ul_dot_steps UL_VARIANT(ul_dot_steps)
#define ul_given_frames UL_VARIANT(ul_given_frames)

enum { PANEL = 256 };

/* The fields of ul_frame, ul_affine_error and ul_slope, and the parameters. */
enum { MEAN, RSTD, SHIFT, STRETCH, SCALE, BIAS, SHARED_FIELDS };
enum { BASE = SHARED_FIELDS, SLOPE, PAD, FLOOR, GAIN, LEVEL, TILT, DX_BASE, PER_XHAT, PER_G, FIELDS };

typedef struct {
    UL_ALIGNED double of[MAX_SUMS][PANEL];
} ul_panel_sums;

typedef struct {
    const ul_job *job;
    ul_tally *tallies;
    ul_brick *brick; /* if there is one, the panel is its groups, and members count from its first */
    bool across;
    bool cached; /* the panel is small enough for the next one to be fetched beside it */
    int64_t first_group;
    int groups;
    int64_t base[ULPIAN_ROLES]; /* of the first group */

    /* The current tile. */
    int64_t first_member;
    int members;
    int group;  /* its first, within the panel */
    bool opens; /* no members came before it */

    ul_panel_sums sums;
    UL_ALIGNED double by_group[FIELDS][PANEL];
    UL_ALIGNED double by_member[SHARED_FIELDS]
                               [TILE]; /* what all groups share, laid out as the current tile */
} ul_panel;

/* A pass, in the order of its calls. Any step may be NULL. */
typedef struct {
    int sums; /* how many it adds to; the others stay 0 */
    void (*begin)(ul_panel *panel);
    void (*share)(ul_panel *panel, bool summing); /* fills by_member */
    void (*sum)(ul_panel *panel);
    void (*merge)(const ul_job *job, ul_panel_sums *into, const ul_panel_sums *from, int groups);
    void (*conclude)(ul_panel *panel, bool emit); /* fills by_group; `emit` sinks the groups' own outputs */
    void (*apply)(ul_panel *panel);
} ul_steps;

ul_steps ul_forward_steps(const ul_job *job);
ul_steps ul_backward_steps(const ul_job *job);
ul_steps ul_dot_steps(const ul_job *job);

/* From the current tile to one that will be read soon. */
static inline int64_t ul_ahead(const ul_panel *panel, int64_t group_stride, int64_t member_stride) {
    const int lead = 3 * LANES;
    if (panel->cached) return panel->groups * group_stride;
    if (!panel->across || panel->groups <= lead) return panel->members * member_stride;
    if (panel->group + lead < panel->groups) return lead * group_stride;
    return (lead - ul_whole_rows(panel->groups)) * group_stride + panel->members * member_stride;
}

static inline ul_patch ul_tile_patch(const ul_panel *panel, ulpian_role role) {
    const ul_brick *brick = panel->brick;
    ul_patch patch = {.role = role,
                      .first = panel->first_member,
                      .count = panel->members,
                      .lanes = panel->across ? (int)ul_lesser(LANES, panel->groups - panel->group) : 0};
    if (!brick) {
        patch.space = &panel->job->members;
        patch.base = panel->base[role];
        patch.lane_stride = ul_innermost(&panel->job->groups)->stride[role];
        patch.ahead = ul_ahead(panel, patch.lane_stride, ul_innermost(patch.space)->stride[role]);
    } else if (brick->copy[role]) {
        patch.space = &brick->copied_members;
        patch.lane_stride = brick->copied_group_stride;
        patch.brick = brick;
    } else { /* the groups share it */
        patch.space = &brick->members.small;
        patch.base = brick->members.corner[role];
    }
    patch.base += panel->group * patch.lane_stride;
    return patch;
}

/* One element for each group of the panel. */
static inline ul_patch ul_group_patch(const ul_panel *panel, ulpian_role role) {
    const ul_brick *brick = panel->brick;
    if (brick)
        return (ul_patch){brick->copy[role] ? &brick->groups.large : &brick->groups.small, role,
                          brick->groups.corner[role], .count = panel->groups};
    return (ul_patch){
        .space = &panel->job->groups,
        .role = role,
        .first = panel->first_group,
        .count = panel->groups,
        .ahead = panel->groups == PANEL ? PANEL * ul_innermost(&panel->job->groups)->stride[role] : 0};
}

typedef ul_patch ul_patch_maker(const ul_panel *panel, ulpian_role role);

static inline int ul_read(const ul_panel *panel, ul_patch_maker *where, ulpian_role role, double absent,
                          double *tile) {
    const ul_patch patch = where(panel, role);
    ul_gather_or(&panel->job->port[role], &patch, absent, tile);
    return ul_patch_size(&patch);
}

static inline void ul_write(const ul_panel *panel, ul_patch_maker *where, ulpian_role role, double *value,
                            double *bound) {
    const ul_patch patch = where(panel, role);
    ul_sink_tile(&panel->job->port[role], &patch, value, bound, &panel->tallies[role]);
}

/* The first `fields` constants of each lane of the current tile. */
UL_FN void ul_lane_constants(const ul_panel *panel, int fields, double (*lanes)[LANES]) {
    for (int f = 0; f < fields; f++) {
        const double *from = &panel->by_group[f][panel->group];
        if (panel->across)
            memcpy(lanes[f], from, sizeof lanes[f]);
        else
            EACH (l, LANES)
                lanes[f][l] = from[0];
    }
}

/* Adds the current tile's sums, one for each lane, to those of its groups. */
UL_FN void ul_add_lanes(ul_panel *panel, int sums, double (*lanes)[LANES]) {
    for (int s = 0; s < sums; s++) {
        double *to = &panel->sums.of[s][panel->group];
        if (panel->across)
            EACH (l, LANES)
                to[l] += lanes[s][l];
        else
            to[0] += ul_lane_sum(lanes[s]);
    }
}

/* Fills the fields from MEAN to STRETCH, which lie `pitch` apart, from statistics that are inputs. */
void ul_given_frames(const ul_panel *panel, ul_patch_maker *where, double *fields, ptrdiff_t pitch);

/* Reads scale and bias into by_group or by_member, if that is where they lie. */
static inline void ul_group_parameters(ul_panel *panel) {
    if (!panel->job->model.per_group) return;
    ul_read(panel, ul_group_patch, ULPIAN_SCALE, 1, panel->by_group[SCALE]);
    ul_read(panel, ul_group_patch, ULPIAN_BIAS, 0, panel->by_group[BIAS]);
}

#endif
