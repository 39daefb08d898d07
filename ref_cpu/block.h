/* The arithmetic of one block of a matrix product, in memory that stays in the second-level cache. */
#ifndef ULPIAN_REF_CPU_BLOCK_H
#define ULPIAN_REF_CPU_BLOCK_H

#include "ref_cpu/tile.h"

#define ul_scale_squares UL_VARIANT(ul_scale_squares)
#define ul_multiply_sides UL_VARIANT(ul_multiply_sides)

/* A block is at most BLOCK by BLOCK, or up to LONGEST where the other side is thin and the depth small. */
enum {
    BLOCK = 192,
    LONGEST = 512,
    DEPTH = 128,
    SIDE_ROOM = (BLOCK + LANES) * DEPTH,
    BLOCK_ROOM = BLOCK * BLOCK
};

/* `count` rows of a, or columns of b, at each depth. They are padded with zeros to whole rows of lanes. */
typedef struct {
    int count;
    UL_ALIGNED double value[SIDE_ROOM];
    UL_ALIGNED float square[SIDE_ROOM];
    UL_ALIGNED double unit[LONGEST]; /* what each row's squares are counted in */
} ul_side;

/* Both pitches are an odd number of cache lines, which keeps a row's elements in different cache sets. */
static inline int ul_value_pitch(const ul_side *side) {
    return ul_whole_rows(side->count) + LANES / 2;
}

static inline int ul_square_pitch(const ul_side *side) {
    return ul_whole_rows(side->count) | LANES;
}

/* Their pitch is the right side's count, in whole rows of lanes. */
typedef struct {
    UL_ALIGNED double sum[BLOCK_ROOM];
    UL_ALIGNED double squares[BLOCK_ROOM];
} ul_block_sums;

/* Fills `square` and `unit` from the factors' sizes, which are laid out as `value` is. */
void ul_scale_squares(ul_side *side, const double *size, int depth);

/* Adds the product to `sums`, or with `fresh` replaces them. */
void ul_multiply_sides(const ul_side *left, const ul_side *right, int depth, bool squares, bool fresh,
                       ul_block_sums *sums);

#endif
