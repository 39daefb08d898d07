#include "compare/point.h"

static uint32_t all_axes(const ulpian_problem *problem) {
    return (uint32_t)((UINT64_C(1) << problem->axes.rank) - 1);
}

uint32_t ul_axes_of(const ulpian_problem *problem, ulpian_role role) {
    const uint32_t kept = all_axes(problem) & ~problem->reduced;
    uint32_t modes = 0;
    switch (ulpian_role_get_kind(role)) {
    case ULPIAN_DATA: return all_axes(problem);
    case ULPIAN_STATISTIC: return kept;
    case ULPIAN_PARAMETER: return problem->info->family == ULPIAN_BATCHNORM ? kept : problem->reduced;
    case ULPIAN_OPERAND: break;
    }
    for (int i = 0; i < problem->desc.t[role].rank; i++)
        modes |= ULPIAN_BIT(problem->modes[role - ULPIAN_A][i]);
    return modes;
}

uint32_t ul_batch_axes(const ulpian_problem *problem) {
    if (problem->info->family != ULPIAN_EINSUM || problem->factors < 2) return 0;
    return ul_axes_of(problem, ULPIAN_A) & ul_axes_of(problem, ULPIAN_B) & ~problem->reduced;
}

int64_t ul_count(const ulpian_problem *problem, uint32_t axes) {
    int64_t count = 1;
    for (int axis = 0; axis < problem->axes.rank; axis++)
        if (axes >> axis & 1) count *= problem->axes.axis[axis].extent;
    return count;
}

int ul_axis_of_dimension(const ulpian_problem *problem, ulpian_role role, int dimension) {
    const ulpian_tensor *tensor = &problem->desc.t[role];
    if (tensor->dims[dimension] == 1) return -1;
    if (ulpian_role_get_kind(role) == ULPIAN_OPERAND) return problem->modes[role - ULPIAN_A][dimension];
    /* Parameters and statistics may add or drop extents of 1, so count the others. */
    int before = 0;
    for (int i = 0; i < dimension; i++)
        before += tensor->dims[i] != 1;
    const uint32_t axes = ul_axes_of(problem, role);
    for (int axis = 0; axis < problem->axes.rank; axis++)
        if (axes >> axis & 1 && problem->axes.axis[axis].extent != 1 && before-- == 0) return axis;
    return -1;
}

void ul_point_move(const ulpian_problem *problem, uint32_t axes, int64_t position, ul_point *at) {
    int outermost = -1;
    for (int axis = problem->axes.rank - 1; axis >= 0; axis--) {
        const int64_t extent = problem->axes.axis[axis].extent;
        if (!(axes >> axis & 1) || extent == 0) continue;
        at->i[axis] = position % extent;
        position /= extent;
        if (extent > 1 || outermost < 0) outermost = axis;
    }
    if (outermost >= 0) at->i[outermost] += position * problem->axes.axis[outermost].extent;
}

int64_t ul_point_position(const ulpian_problem *problem, uint32_t axes, const ul_point *at) {
    int64_t position = 0;
    for (int axis = 0; axis < problem->axes.rank; axis++)
        if (axes >> axis & 1) position = position * problem->axes.axis[axis].extent + at->i[axis];
    return position;
}

ul_point ul_point_at(const ulpian_problem *problem, ulpian_role role, const int64_t *index) {
    ul_point at = {0};
    for (int i = 0; i < problem->desc.t[role].rank; i++) {
        const int axis = ul_axis_of_dimension(problem, role, i);
        if (axis >= 0) at.i[axis] = index[i];
    }
    return at;
}
