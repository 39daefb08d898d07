/* The order in which to walk a space whose tensors differ in layout. */
#ifndef ULPIAN_REF_CPU_WALK_H
#define ULPIAN_REF_CPU_WALK_H

#include <ulpian/problem.h>

/* The axis along which `role` takes its smallest step, or the innermost if it is constant. */
int ul_finest_axis(const ulpian_space *space, ulpian_role role);

void ul_make_innermost(ulpian_space *space, int axis);

/*
 * If `role` is contiguous along an outer axis, puts that next to the innermost, which it cuts short if it
 * can. A few hundred indices in a row then cover whole cache lines of `role` too. Returns whether it did.
 */
bool ul_weave(ulpian_space *space, ulpian_role role);

#endif
