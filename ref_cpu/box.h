/* Boxes: a range of each axis of a space. Two of them, as rows and columns, make a matrix of a tensor's
 * elements. */
#ifndef ULPIAN_REF_CPU_BOX_H
#define ULPIAN_REF_CPU_BOX_H

#include "ref_cpu/plane.h"

#define ul_cut_boxes UL_VARIANT(ul_cut_boxes)
#define ul_box_at UL_VARIANT(ul_box_at)
#define ul_read_matrix UL_VARIANT(ul_read_matrix)
#define ul_write_matrix UL_VARIANT(ul_write_matrix)
#define ul_locate_matrix UL_VARIANT(ul_locate_matrix)

/* A space cut into boxes. Those at the far end of an axis may be smaller. */
typedef struct {
    ulpian_space space;
    int side[ULPIAN_MAX_AXES];
    int size; /* of a whole box */
    int64_t count;
} ul_boxes;

typedef struct {
    const ulpian_space *space;
    int side[ULPIAN_MAX_AXES];
    int size;
    int64_t corner[ULPIAN_MAX_AXES];
} ul_box;

/* Boxes of at most `limit` indices, a multiple of 16, shaped to use whole cache lines of both roles. */
void ul_cut_boxes(ul_boxes *boxes, const ulpian_space *space, ulpian_role first, ulpian_role second,
                  int limit);
void ul_box_at(const ul_boxes *boxes, int64_t index, ul_box *box);

static inline int64_t ul_box_offset(const ul_box *box, ulpian_role role) {
    int64_t offset = 0;
    for (int i = 0; i < box->space->rank; i++)
        offset += box->corner[i] * box->space->axis[i].stride[role];
    return offset;
}

typedef struct {
    const ul_box *rows, *columns;
    ulpian_role role;
    int64_t offset; /* of its first element in the tensor */
    int pitch;      /* of the rows of float64 */
    int64_t ahead;  /* as in ul_plane */
} ul_matrix;

void ul_read_matrix(ulpian_dtype dtype, const void *data, const ul_matrix *matrix, double *to);
void ul_write_matrix(ulpian_dtype dtype, void *data, const ul_matrix *matrix, const double *from);

/* The offsets in the tensor of `count` elements from `first` on, counted row by row. */
void ul_locate_matrix(const ul_matrix *matrix, int first, int count, int64_t *offsets);

#endif
