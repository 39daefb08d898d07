#include "ref_cpu/box.h"

#include "core/space.h"
#include "ref_cpu/walk.h"

/* Even pieces, so that the last is not a sliver, and of whole vectors where there is room. */
static int even_side(int64_t extent, int room) {
    if (extent <= room) return (int)extent;
    const int step = room >= 64 ? 16 : room >= 8 ? 8 : 1;
    return (int)ul_ceil_div(extent, ul_ceil_div(extent, room - room % step) * step) * step;
}

void ul_cut_boxes(ul_boxes *boxes, const ulpian_space *space, ulpian_role first, ulpian_role second,
                  int limit) {
    const ulpian_role lead =
        ul_has_near_steps(space, first) || !ul_has_near_steps(space, second) ? first : second;
    const ulpian_role other = lead == first ? second : first;
    ul_space_sort(&boxes->space, space, lead);
    space = &boxes->space;
    const int inner = space->rank - 1;
    const int crossing = ul_has_near_steps(space, other) ? ul_finest_axis(space, other) : inner;

    /* The other role's axis has a share set aside, and takes what the innermost leaves before any other does.
     */
    const int reserved =
        crossing == inner ? 1 : (int)ul_lesser(space->axis[crossing].extent, limit >= 256 ? 16 : 8);
    boxes->size = boxes->side[inner] = even_side(space->axis[inner].extent, limit / reserved);
    if (crossing != inner)
        boxes->size *= boxes->side[crossing] = even_side(space->axis[crossing].extent, limit / boxes->size);
    boxes->count = 1;
    for (int i = inner; i >= 0; i--) {
        if (i != inner && i != crossing)
            boxes->size *= boxes->side[i] = even_side(space->axis[i].extent, limit / boxes->size);
        boxes->count *= ul_ceil_div(space->axis[i].extent, boxes->side[i]);
    }
}

void ul_box_at(const ul_boxes *boxes, int64_t index, ul_box *box) {
    box->space = &boxes->space;
    box->size = 1;
    for (int i = boxes->space.rank - 1; i >= 0; i--) {
        const int64_t extent = boxes->space.axis[i].extent;
        box->corner[i] = 0;
        if (boxes->side[i] < extent) {
            const int64_t pieces = ul_ceil_div(extent, boxes->side[i]);
            box->corner[i] = index % pieces * boxes->side[i];
            index /= pieces;
        }
        box->size *= box->side[i] = (int)ul_lesser(boxes->side[i], extent - box->corner[i]);
    }
}

typedef struct {
    int extent;
    int64_t stride;
    ptrdiff_t pitch;
} direction;

/* A matrix's axes, innermost first. The first has a pitch of 1. */
typedef struct {
    int rank;
    direction axis[ULPIAN_MAX_AXES + 2];
} directions;

static void add_directions(directions *all, const ul_box *box, ulpian_role role, ptrdiff_t pitch) {
    for (int i = box->space->rank - 1; i >= 0; pitch *= box->side[i--]) {
        const direction next = {box->side[i], box->space->axis[i].stride[role], pitch};
        direction *last = &all->axis[all->rank - 1];
        if (next.extent == 1) continue;
        if (last->extent == 1 && next.pitch == 1)
            *last = next;
        else if (next.stride == last->stride * last->extent && next.pitch == last->pitch * last->extent)
            last->extent *= next.extent;
        else
            all->axis[all->rank++] = next;
    }
}

/* As a plane's rows, a direction should be long enough to be worth a call, and then close in memory. */
static bool makes_better_rows(const direction *a, const direction *b) {
    if (a->extent < 4 || b->extent < 4) return a->extent > b->extent;
    return ul_magnitude(a->stride) < ul_magnitude(b->stride);
}

UL_FN void move(bool store, ulpian_dtype dtype, void *data, const ul_matrix *matrix, double *values) {
    directions all;
    all.rank = 1;
    all.axis[0] = (direction){.extent = 1, .pitch = 1};
    add_directions(&all, matrix->columns, matrix->role, 1);
    add_directions(&all, matrix->rows, matrix->role, matrix->pitch);
    direction rows = {.extent = 1};
    for (int i = 1; i < all.rank; i++) {
        const direction candidate = all.axis[i];
        if (!makes_better_rows(&candidate, &rows)) continue;
        all.axis[i] = rows;
        rows = candidate;
    }
    ul_plane plane = {matrix->offset,     rows.extent, all.axis[0].extent, rows.stride,
                      all.axis[0].stride, rows.pitch,  matrix->ahead};
    int digit[ULPIAN_MAX_AXES + 2];
    memset(digit, 0, (size_t)all.rank * sizeof *digit);
    for (int i = 0; i < all.rank;) {
        if (store)
            ul_write_plane(dtype, data, &plane, values);
        else
            ul_read_plane(dtype, data, &plane, values);
        for (i = 1; i < all.rank; i++) {
            const int steps = digit[i] + 1 < all.axis[i].extent ? 1 : -digit[i];
            digit[i] += steps;
            plane.offset += steps * all.axis[i].stride;
            values += steps * all.axis[i].pitch;
            if (steps > 0) break;
        }
    }
}

void ul_read_matrix(ulpian_dtype dtype, const void *data, const ul_matrix *matrix, double *to) {
    move(false, dtype, (void *)data, matrix, to);
}

void ul_write_matrix(ulpian_dtype dtype, void *data, const ul_matrix *matrix, const double *from) {
    move(true, dtype, data, matrix, (double *)from);
}

static int64_t offset_within(const ul_box *box, ulpian_role role, int index) {
    int64_t offset = 0;
    for (int i = box->space->rank - 1; i >= 0 && index > 0; index /= box->side[i--])
        offset += index % box->side[i] * box->space->axis[i].stride[role];
    return offset;
}

void ul_locate_matrix(const ul_matrix *matrix, int first, int count, int64_t *offsets) {
    const ul_box *columns = matrix->columns;
    const int run = columns->side[columns->space->rank - 1];
    const int64_t stride = ul_innermost(columns->space)->stride[matrix->role];
    for (int done = 0, length; done < count; done += length) {
        const int row = (first + done) / columns->size, column = (first + done) % columns->size;
        const int64_t start = matrix->offset + offset_within(matrix->rows, matrix->role, row) +
                              offset_within(columns, matrix->role, column);
        length = (int)ul_lesser(run - column % run, count - done);
        EACH (i, length)
            offsets[done + i] = start + i * stride;
    }
}
