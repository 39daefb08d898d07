#include "core/space.h"

#include "core/scalar.h"

static bool continues(const ulpian_axis *outer, const ulpian_axis *inner) {
    for (int role = 0; role < ULPIAN_ROLES; role++)
        if (outer->stride[role] != inner->stride[role] * inner->extent) return false;
    return true;
}

void ul_space_select(ulpian_space *to, const ulpian_space *from, uint32_t mask) {
    const int given = from->rank;
    int rank = 0;
    int64_t count = 1;
    for (int i = 0; i < given; i++) {
        ulpian_axis axis = from->axis[i];
        if (!(mask >> i & 1) || axis.extent == 1) continue;
        count *= axis.extent;
        if (rank > 0 && continues(&to->axis[rank - 1], &axis)) axis.extent *= to->axis[--rank].extent;
        to->axis[rank++] = axis;
    }
    to->rank = count ? rank : 0;
    to->count = count;
}

void ul_space_merge(ulpian_space *space) {
    ul_space_select(space, space, UINT32_MAX);
    if (space->rank == 0) space->axis[space->rank++] = (ulpian_axis){.extent = 1};
}

/* A broadcast axis goes outermost, where it costs nothing. */
static uint64_t distance(const ulpian_axis *axis, ulpian_role lead) {
    return (uint64_t)ul_magnitude(axis->stride[lead]) - 1;
}

void ul_space_sort(ulpian_space *to, const ulpian_space *from, ulpian_role lead) {
    const int64_t count = from->count;
    to->rank = from->rank;
    for (int i = 0; i < to->rank; i++) {
        const ulpian_axis axis = from->axis[i];
        int at = i;
        for (; at > 0 && distance(&to->axis[at - 1], lead) < distance(&axis, lead); at--)
            to->axis[at] = to->axis[at - 1];
        to->axis[at] = axis;
    }
    ul_space_merge(to);
    to->count = count;
}
