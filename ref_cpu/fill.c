/* Fills a tensor in its memory order. Each value is drawn from the element's row-major position. */
#include "ref_cpu/tile.h"

enum { LEAST_STRETCH = 64 };

/*
 * A stretch is the fewest innermost axes that have LEAST_STRETCH elements, so short axes cost no more than
 * long ones. Its positions repeat, but for a constant, with each step of the outermost of them.
 */
typedef struct {
    const ul_sweep *sweep;
    ulpian_space memory; /* the same indices, merged as far as the tensor's own strides allow */
    int64_t stretch;
    int period;
    int64_t positions[LEAST_STRETCH + TILE]; /* of the first elements of a stretch */
} filling;

static void table_positions(filling *f) {
    const ulpian_space *space = &f->sweep->space;
    f->stretch = 1;
    f->positions[0] = 0;
    for (int i = space->rank - 1; i >= 0 && f->stretch < LEAST_STRETCH; i--) {
        f->period = (int)f->stretch;
        f->stretch *= space->axis[i].extent;
        for (int j = f->period; j < ul_lesser(f->stretch, LEAST_STRETCH + TILE); j++)
            f->positions[j] = f->positions[j - f->period] + space->axis[i].stride[UL_SECOND];
    }
}

static void find_positions(const filling *f, int64_t first, int count, int64_t *position) {
    for (int64_t within = first % f->stretch, length; count > 0; count -= (int)length, within = 0) {
        const int64_t phase = within % f->period;
        const int64_t base = ulpian_offset(&f->sweep->space, UL_SECOND, first - phase);
        length = ul_lesser(count, f->stretch - within);
        EACH (i, (int)length)
            position[i] = base + f->positions[phase + i];
        position += length;
        first += length;
    }
}

UL_FN void draw_tile(const ul_fill *given, ulpian_distribution distribution, const int64_t *position,
                     int count, double *tile) {
    const ul_fill fill = *given;
    EACH (i, count)
        tile[i] = ul_draw(&fill, distribution, position[i]);
}

static void fill_tile(const filling *f, const ul_patch *patch) {
    UL_ALIGNED int64_t position[TILE];
    UL_ALIGNED double tile[TILE];
    find_positions(f, patch->first, patch->count, position);
    const ul_fill *fill = &f->sweep->fill;
    switch (fill->spec.distribution) {
    case ULPIAN_UNIFORM: draw_tile(fill, ULPIAN_UNIFORM, position, patch->count, tile); break;
    case ULPIAN_NORMAL: draw_tile(fill, ULPIAN_NORMAL, position, patch->count, tile); break;
    case ULPIAN_INTEGERS: draw_tile(fill, ULPIAN_INTEGERS, position, patch->count, tile); break;
    case ULPIAN_OUTLIERS: draw_tile(fill, ULPIAN_OUTLIERS, position, patch->count, tile); break;
    default:
        for (int i = 0; i < patch->count; i++)
            tile[i] = ul_draw(fill, fill->spec.distribution, position[i]);
    }
    ul_scatter(f->sweep->port[0].dtype, f->sweep->port[0].data, patch, tile);
}

static void fill_task(void *context, ul_task task) {
    const filling *f = context;
    for (int64_t first = task.begin * TILE; first < task.end * TILE; first += TILE)
        fill_tile(f, &(ul_patch){.space = &f->memory,
                                 .first = first,
                                 .count = (int)ul_lesser(TILE, f->memory.count - first)});
}

void ul_cpu_fill(const ul_sweep *sweep) {
    const int64_t count = sweep->space.count, tiles = ul_ceil_div(count, TILE);
    filling f;
    f.sweep = sweep;
    f.memory.rank = sweep->space.rank;
    for (int i = 0; i < f.memory.rank; i++) {
        f.memory.axis[i] = sweep->space.axis[i];
        f.memory.axis[i].stride[UL_SECOND] = 0;
    }
    ul_space_merge(&f.memory);
    table_positions(&f);
    ul_parallel(ul_task_count(tiles, (double)count / 2), tiles, fill_task, &f);
}
