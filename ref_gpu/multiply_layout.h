/* Chooses the order of a product's modes, so that every tensor is touched in whole sectors of memory. */
#ifndef ULPIAN_REF_GPU_MULTIPLY_LAYOUT_H
#define ULPIAN_REF_GPU_MULTIPLY_LAYOUT_H

#include "ref_gpu/multiply_plan.h"

#include <algorithm>

constexpr int SECTOR = 8; /* in elements of f32 */

/* A broadcast mode counts as the farthest. */
static inline auto ul_nearer_in(int role) {
    return [role](const Mode &a, const Mode &b) {
        return (uint64_t)ul_magnitude(a.stride(role)) - 1 < (uint64_t)ul_magnitude(b.stride(role)) - 1;
    };
}

/* A short run of at least a sector that divides `extent` and keeps its vectors whole; or else all of it. */
static inline int64_t ul_short_run(int64_t extent) {
    for (int64_t run = SECTOR; run < extent && run <= STRIP; run += extent % QUAD ? 1 : QUAD)
        if (extent % run == 0) return run;
    return extent;
}

/*
 * Puts modes in the memory order of `lead`. Where `other` runs along another mode, that comes second, after a
 * short run of the first. Returns the new end, as the rest of the first mode is one more.
 */
static inline Mode *ul_order_modes(Mode *begin, Mode *end, int lead, int other) {
    std::sort(begin, end, ul_nearer_in(lead));
    Mode *nearest = std::min_element(begin, end, ul_nearer_in(other));
    if (nearest == begin || ul_magnitude(nearest->stride(other)) >= SECTOR) return end;
    std::rotate(begin + 1, nearest, nearest + 1);
    const int64_t run = ul_short_run(begin->extent.value);
    if (run == begin->extent.value) return end;
    *end = *begin;
    end->extent = Divisor(begin->extent.value / run);
    begin->extent = Divisor(run);
    for (int64_t &stride : end->strides)
        stride *= run;
    std::rotate(begin + 2, end, end + 1);
    return end + 1;
}

static inline bool ul_has_vectors(const Modes &modes, const ul_port &port, int role, Group along) {
    const Mode &inner = modes.list[modes.first[along]];
    bool has = port.dtype != ULPIAN_F64 && inner.stride(role) == 1 && inner.extent.value % QUAD == 0 &&
               (uintptr_t)port.data % ((size_t)QUAD * ul_size(port.dtype)) == 0;
    for (const Mode *mode = modes.list; mode < modes.list + modes.first[GROUPS]; mode++)
        has &= mode == &inner || mode->stride(role) % QUAD == 0;
    return has;
}

static inline int64_t ul_count_tiles(int64_t rows, int64_t columns) {
    return ul_ceil_div(rows, TILE_M) * ul_ceil_div(columns, TILE_N);
}

/* Sets the modes, tensors and tiles. Two factors change places where that makes for fewer tiles. */
static inline void ul_lay_out(Product *p, const ul_job *job) {
    const bool swapped = !ul_present(&job->port[ULPIAN_B2]) && ul_count_tiles(job->n.count, job->m.count) <
                                                                   ul_count_tiles(job->m.count, job->n.count);
    const int roles[] = {swapped ? ULPIAN_B : ULPIAN_A, swapped ? ULPIAN_A : ULPIAN_B, ULPIAN_B2, ULPIAN_C,
                         ULPIAN_D};
    const ulpian_space *spaces[] = {&job->batch, swapped ? &job->n : &job->m, swapped ? &job->m : &job->n,
                                    &job->members};
    Modes &modes = p->modes;
    Mode *end = modes.list;
    for (int group = 0; group < GROUPS; group++) {
        Mode *begin = end;
        for (int i = spaces[group]->rank - 1; i >= 0; i--, end++) {
            end->extent = Divisor(spaces[group]->axis[i].extent);
            for (int r = 0; r < TENSORS; r++)
                end->strides[r] = spaces[group]->axis[i].stride[roles[r]];
        }
        /* The tensor of which a tile reads more leads. */
        const int factor = group == M ? ULPIAN_A : ULPIAN_B;
        const bool deep = job->members.count > ul_lesser(spaces[group == M ? N : M]->count, TILE_N);
        if (group == K)
            end = ul_order_modes(begin, end, ULPIAN_A, ULPIAN_B);
        else if (group != BATCH)
            end = ul_order_modes(begin, end, deep ? factor : ULPIAN_D, deep ? ULPIAN_D : factor);
        modes.first[group + 1] = (int)(end - modes.list);
        modes.count[group] = (uint32_t)spaces[group]->count;
    }
    for (int role = ULPIAN_A; role <= ULPIAN_D; role++) {
        const ul_port &port = job->port[roles[role - ULPIAN_A]];
        p->ports[role - ULPIAN_A] = port;
        p->vectors[role - ULPIAN_A] = ul_has_vectors(modes, port, role, ul_columns_of(role)) ? IN_ROWS
                                      : ul_has_vectors(modes, port, role, ul_rows_of(role))  ? IN_COLUMNS
                                                                                             : NO_VECTORS;
    }
    p->tiling.set({}, modes.count[BATCH], modes.count[M], modes.count[N]);
}

#endif
