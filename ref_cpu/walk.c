#include "ref_cpu/walk.h"

#include "core/scalar.h"

int ul_finest_axis(const ulpian_space *space, ulpian_role role) {
    int finest = space->rank - 1;
    for (int i = finest - 1; i >= 0; i--) {
        const int64_t step = ul_magnitude(space->axis[i].stride[role]);
        const int64_t least = ul_magnitude(space->axis[finest].stride[role]);
        if (step != 0 && (step < least || least == 0)) finest = i;
    }
    return finest;
}

static void move_inward(ulpian_space *space, int from, int to) {
    const ulpian_axis moved = space->axis[from];
    memmove(&space->axis[from], &space->axis[from + 1], (size_t)(to - from) * sizeof moved);
    space->axis[to] = moved;
}

void ul_make_innermost(ulpian_space *space, int axis) {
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

bool ul_weave(ulpian_space *space, ulpian_role role) {
    const int finest = ul_finest_axis(space, role);
    if (finest == space->rank - 1 || space->axis[finest].stride[role] != 1) return false;
    /* Runs this short already share their lines with the next ones. */
    if (ul_magnitude(space->axis[space->rank - 1].stride[role]) < 8) return false;
    cut_innermost(space);
    move_inward(space, finest, space->rank - 2);
    return true;
}
