/* Planes: the rectangles of a tensor that every kernel reads and writes, to and from rows of float64. */
#ifndef ULPIAN_REF_CPU_PLANE_H
#define ULPIAN_REF_CPU_PLANE_H

#include "ref_cpu/cpu.h"

/* Each instruction set's build has its own copy of every function that is named in this way. */
#define UL_PASTE(name, isa) name##_##isa
#define UL_EXPAND(name, isa) UL_PASTE(name, isa)
#define UL_VARIANT(name) UL_EXPAND(name, UL_ISA)
#define ul_read_plane UL_VARIANT(ul_read_plane)
#define ul_write_plane UL_VARIANT(ul_write_plane)

#define UL_ALIGNED __attribute__((aligned(64)))
// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a declarator
#define EACH(i, count) _Pragma("omp simd") for (int i = 0; i < (count); i++)

typedef struct {
    int64_t offset; /* of its first element in the tensor */
    int rows, columns;
    int64_t row_stride, column_stride;
    ptrdiff_t pitch; /* of the rows of float64 */
    int64_t ahead;   /* how far on in the tensor lies what will be read soon, or 0 */
} ul_plane;

void ul_read_plane(ulpian_dtype dtype, const void *data, const ul_plane *plane, double *to);
void ul_write_plane(ulpian_dtype dtype, void *data, const ul_plane *plane, const double *from);

#endif
