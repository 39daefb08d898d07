/* The order in which to walk a space whose tensors differ in layout. */
#ifndef ULPIAN_REF_CPU_WALK_H
#define ULPIAN_REF_CPU_WALK_H

#include "ref_cpu/cpu.h"

/* A step this long, in elements, leaves the cache line. */
enum { UL_FAR = 16 };

/* The axis along which `role` takes its smallest step, or the innermost if it is constant. */
int ul_finest_axis(const ulpian_space *space, ulpian_role role);

/* Whether that step stays within a cache line. */
bool ul_has_near_steps(const ulpian_space *space, ulpian_role role);

/*
 * If `role` has its near steps along an outer axis, puts that next to the innermost, which it cuts short if
 * it can. A few hundred indices in a row then cover whole cache lines of `role` too.
 */
void ul_weave(ulpian_space *space, ulpian_role role);

static inline bool ul_is_large(const ul_job *job, ulpian_role role) {
    return ul_present(&job->port[role]) && ulpian_role_get_kind(role) == ULPIAN_DATA;
}

typedef struct {
    bool across;      /* each lane of a tile is a group; otherwise a tile is a stretch of one group */
    bool by_columns;  /* the innermost axis of the groups is not the lead's, so its rows lie side by side */
    bool interleaved; /* neighbouring groups share the lead's cache lines */
    bool by_bricks;   /* some tensor does not suit this walk, so the job goes by bricks instead */
} ul_walk;

/* For a job of groups and members, whose axes it reorders to suit. */
ul_walk ul_choose_walk(ul_job *job);

#endif
