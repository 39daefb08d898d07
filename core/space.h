/* Building and reordering index spaces. */
#ifndef ULPIAN_CORE_SPACE_H
#define ULPIAN_CORE_SPACE_H

#include <ulpian/problem.h>

/* The axes of `from` whose bits are set in `mask`, without those of extent 1, and merged where possible. */
void ul_space_select(ulpian_space *to, const ulpian_space *from, uint32_t mask);

/* All of its axes in that way, but it keeps at least one. */
void ul_space_merge(ulpian_space *space);

/* `from` in the memory order of `lead`, merged again, and with at least one axis. `to` may be `from`. */
void ul_space_sort(ulpian_space *to, const ulpian_space *from, ulpian_role lead);

static inline const ulpian_axis *ul_innermost(const ulpian_space *space) {
    return &space->axis[space->rank - 1];
}

#endif
