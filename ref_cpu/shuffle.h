/* Copies bits between two layouts, neither of which need have a long run. */
#ifndef ULPIAN_REF_CPU_SHUFFLE_H
#define ULPIAN_REF_CPU_SHUFFLE_H

#include <ulpian/problem.h>

enum { UL_SHUFFLE_AXES = 2 * ULPIAN_MAX_AXES + 1 }; /* those of two spaces, and one of its own */

typedef struct {
    int extent;
    int64_t far, near; /* strides: in a tensor, and in a copy that is small enough to be in cache */
} ul_shuffle_axis;

typedef struct {
    int size; /* of an element */
    char *far, *near;
    int rank;
    ul_shuffle_axis axis[UL_SHUFFLE_AXES];
} ul_shuffle;

/* To the tensor if `store`, and otherwise from it. It rearranges `shuffle`. */
void ul_run_shuffle(ul_shuffle *shuffle, bool store);

#endif
