/* A job's axes come in the order of its lead. Where another large tensor lies otherwise, the walk must suit
 * both. */
#ifndef ULPIAN_REF_GPU_ORDER_H
#define ULPIAN_REF_GPU_ORDER_H

#include "ref_gpu/packet.h"

#include <algorithm>

/* Whether the groups are nearer to each other in memory than their members are. */
inline bool ul_lies_across(const ul_job *job, int role) {
    const ulpian_axis *group = &job->groups.axis[job->groups.rank - 1];
    const ulpian_axis *member = &job->members.axis[job->members.rank - 1];
    return group->extent > 1 && ul_magnitude(group->stride[role]) < ul_magnitude(member->stride[role]);
}

/* The axis along which `role` has the shortest steps, other than 0. */
inline int ul_nearest_axis(const ulpian_space &space, int role, uint64_t *distance) {
    int nearest = space.rank - 1;
    *distance = UINT64_MAX;
    for (int i = space.rank - 1; i >= 0; i--) {
        const uint64_t own = (uint64_t)ul_magnitude(space.axis[i].stride[role]) - 1;
        if (space.axis[i].extent > 1 && own < *distance) *distance = own, nearest = i;
    }
    return nearest;
}

/* Cuts a long innermost axis in two, if it has a divisor that is about as long as `length`. */
inline void ul_shorten_innermost(ulpian_space *space, int64_t length) {
    ulpian_axis *inner = &space->axis[space->rank - 1];
    if (inner->extent <= 2 * length || space->rank > FEW_AXES) return;
    for (int64_t part = 2 * length; part >= length / 2; part--) {
        if (inner->extent % part) continue;
        inner[1] = *inner;
        inner[1].extent = part;
        inner->extent /= part;
        for (int64_t &stride : inner->stride)
            stride *= part;
        space->rank++;
        return;
    }
}

/*
 * Moves the other tensor's innermost axis inward: right in, unless the lead's own is in the same space, and
 * else next to that. Returns `job` itself if nothing needs to move, and otherwise `copy`.
 */
inline const ul_job *ul_reorder(const ul_job *job, ul_job *copy) {
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        if (!(LARGE >> role & 1) || role == job->lead || !ul_present(&job->port[role])) continue;
        uint64_t distances[2];
        const int nearest[] = {ul_nearest_axis(job->members, role, &distances[0]),
                               ul_nearest_axis(job->groups, role, &distances[1])};
        const bool across = distances[1] < distances[0];
        if (nearest[across] == (across ? job->groups : job->members).rank - 1) continue;
        *copy = *job;
        ulpian_space *space = across ? &copy->groups : &copy->members;
        const bool shared = across == ul_lies_across(job, job->lead);
        if (shared) ul_shorten_innermost(space, across ? 8 : 32);
        ulpian_axis *moved = &space->axis[nearest[across]];
        std::rotate(moved, moved + 1, space->axis + space->rank - shared);
        return copy;
    }
    return job;
}

#endif
