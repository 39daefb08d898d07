/*
 * A warp reads STRIP rows of a matrix, a few slabs wide, whatever its strides. Of each slab, lane 4g + t
 * takes the patch of rows 4g to 4g + 3 and columns 4t to 4t + 3.
 */
#ifndef ULPIAN_REF_GPU_MULTIPLY_GATHER_H
#define ULPIAN_REF_GPU_MULTIPLY_GATHER_H

#include "ref_gpu/multiply_plan.h"

template <class Element>
struct Patch {
    Element at[QUAD][QUAD]; /* by row and column */
};

UL_DEVICE int ul_lane() {
    return (int)(threadIdx.x % 32);
}

/* The shuffle shows the compiler that a warp's lanes agree, and so take every branch on it together. */
UL_DEVICE int ul_warp() {
#ifdef __CUDA_ARCH__
    return __shfl_sync(0xFFFFFFFFU, (int)threadIdx.x / 32, 0);
#else
    return (int)threadIdx.x / 32;
#endif
}

/* Each lane works out one offset, and hands it to those that need it. */
struct Offsets {
    int64_t own;

    UL_DEVICE int64_t operator[](int i) const {
        return UL_SHUFFLE_XOR(own, ul_lane() ^ i);
    }
};

/* The lane's, of 32 from `first` on. Those past the end stand for the very first, which is safe to read. */
UL_DEVICE uint32_t ul_own_index(const Product &p, Group group, uint32_t first) {
    return first + ul_lane() < p.modes.count[group] ? first + ul_lane() : 0;
}

UL_DEVICE Offsets ul_column_offsets(const Product &p, int role, uint32_t first) {
    int64_t own[1] = {};
    p.modes.add_offsets({role}, ul_columns_of(role), ul_own_index(p, ul_columns_of(role), first), own);
    return {own[0]};
}

/* Of a strip, in tensors that have the same rows. */
template <int ROLES>
UL_DEVICE void ul_row_offsets(const Product &p, const int (&roles)[ROLES], const Corner &corner, int strip,
                              int64_t (&own)[ROLES]) {
    const Group group = ul_rows_of(roles[0]);
    const uint32_t first = (group == M ? corner.first[M] : corner.first[N]) + strip * STRIP;
    p.modes.add_offsets(roles, BATCH, corner.first[BATCH], own);
    p.modes.add_offsets(roles, group, ul_own_index(p, group, first), own);
}

UL_DEVICE Offsets ul_row_offsets(const Product &p, int role, const Corner &corner, int strip) {
    int64_t own[1] = {};
    ul_row_offsets(p, {role}, corner, strip, own);
    return {own[0]};
}

UL_DEVICE void ul_load_vector(ulpian_dtype type, const char *from, float (&to)[QUAD]) {
    if (type == ULPIAN_F32) {
        const uint4 four = *(const uint4 *)from;
        to[0] = ul_float(four.x), to[1] = ul_float(four.y), to[2] = ul_float(four.z),
        to[3] = ul_float(four.w);
        return;
    }
    const uint2 two = *(const uint2 *)from;
    UNROLLED (i, QUAD) {
        const uint32_t pair = i < 2 ? two.x : two.y;
        to[i] = type == ULPIAN_F16 ? ul_widen_f16(i % 2 ? pair >> 16 : pair)
                                   : ul_float(i % 2 ? pair & 0xFFFF0000U : pair << 16);
    }
}

/*
 * Reads SLABS slabs from column `first` on, and calls `use` on the lane's patches. No load is conditional, so
 * that all are in flight at once. Each way of loading makes its own call, which saves moving the patches to
 * common registers.
 */
template <class Element, int SLABS, class Use>
UL_DEVICE void ul_gather(const Product &p, int role, Offsets rows, uint32_t first, Use use) {
    const ul_port &port = p.port(role);
    const Vectors vectors = p.vectors[role - ULPIAN_A];
    const uint32_t size = ul_size(port.dtype);
    Offsets columns[(SLABS + 1) / 2];
    UNROLLED (i, (SLABS + 1) / 2)
        columns[i] = {size * ul_column_offsets(p, role, first + 2 * SLAB * i).own};
    const Offsets row_bytes = {size * rows.own};
    auto row = [&](int i) { return (const char *)port.data + row_bytes[ul_lane() / 4 * QUAD + i]; };
    auto column = [&](int slab, int j) {
        return columns[slab / 2][slab % 2 * SLAB + ul_lane() % 4 * QUAD + j];
    };

    ul_with_type(port.dtype, [&](ulpian_dtype type) __attribute__((always_inline)) {
        Patch<Element> patches[SLABS];
        if constexpr (sizeof(Element) == sizeof(float)) {
            if (type == ULPIAN_F64) __builtin_unreachable();
            if (vectors == IN_COLUMNS) {
                const char *top = row(0);
                UNROLLED (slab, SLABS) {
                    UNROLLED (j, QUAD) {
                        float four[QUAD];
                        ul_load_vector(type, top + column(slab, j), four);
                        UNROLLED (i, QUAD)
                            patches[slab].at[i][j] = four[i];
                    }
                }
                return use(patches);
            }
        }
        const char *const starts[QUAD] = {row(0), row(1), row(2), row(3)};
        if constexpr (sizeof(Element) == sizeof(float)) {
            if (vectors == IN_ROWS) {
                UNROLLED (slab, SLABS) {
                    const int64_t offset = column(slab, 0);
                    UNROLLED (i, QUAD)
                        ul_load_vector(type, starts[i] + offset, patches[slab].at[i]);
                }
                return use(patches);
            }
        }
        UNROLLED (slab, SLABS) {
            UNROLLED (j, QUAD) {
                const int64_t offset = column(slab, j);
                UNROLLED (i, QUAD)
                    patches[slab].at[i][j] = (Element)ul_gpu_load(type, starts[i] + offset, 0);
            }
        }
        use(patches);
    });
}

#endif
