/* Elements as points along the axes that all of a problem's tensors share. A set of axes is a bit mask. */
#ifndef ULPIAN_COMPARE_POINT_H
#define ULPIAN_COMPARE_POINT_H

#include <ulpian/problem.h>

/* An index along each of the problem's axes. */
typedef struct {
    int64_t i[ULPIAN_MAX_AXES];
} ul_point;

uint32_t ul_axes_of(const ulpian_problem *problem, ulpian_role role);
uint32_t ul_batch_axes(const ulpian_problem *problem);
int64_t ul_count(const ulpian_problem *problem, uint32_t axes);
/* The axis that a dimension of the role's tensor runs along; -1 if its extent is 1. */
int ul_axis_of_dimension(const ulpian_problem *problem, ulpian_role role, int dimension);
/* Moves `at` to row-major `position` within `axes`. The outermost of them may run past its end. */
void ul_point_move(const ulpian_problem *problem, uint32_t axes, int64_t position, ul_point *at);
/* The element of the role's tensor that has this index along each dimension. */
ul_point ul_point_at(const ulpian_problem *problem, ulpian_role role, const int64_t *index);
int64_t ul_point_position(const ulpian_problem *problem, uint32_t axes, const ul_point *at);

#endif
