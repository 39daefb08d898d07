/*
 * The tensor is walked in its memory order. Its innermost axes make a stretch, whose offsets are in a table,
 * so that short axes cost no more than long ones.
 */
#include "ref_cpu/shuffle.h"

#include "ref_cpu/cpu.h"

enum { STRETCH = 64, ROWS = 4, AHEAD = 3 };

typedef struct {
    int count;
    int total; /* of all the stretches along the next axis, the last of which may be shorter */
    int64_t far[STRETCH], near[STRETCH];
    bool straight; /* it is contiguous on both sides */
    int lines;
    int64_t line[STRETCH]; /* a byte in each of its cache lines in the tensor */
} stretch;

typedef struct {
    int digit[UL_SHUFFLE_AXES];
    int64_t far, near;
} odometer;

/* Innermost first, upward in the tensor, and merged where possible. */
static void sort_axes(ul_shuffle *s) {
    for (int i = 0; i < s->rank; i++) {
        ul_shuffle_axis axis = s->axis[i];
        if (axis.far < 0) {
            s->far += (axis.extent - 1) * axis.far * s->size;
            s->near += (axis.extent - 1) * axis.near * s->size;
            axis.far = -axis.far;
            axis.near = -axis.near;
        }
        int at = i;
        for (; at > 0 && s->axis[at - 1].far > axis.far; at--)
            s->axis[at] = s->axis[at - 1];
        s->axis[at] = axis;
    }
    int last = 0;
    for (int i = 1; i < s->rank; i++) {
        const ul_shuffle_axis axis = s->axis[i];
        ul_shuffle_axis *inner = &s->axis[last];
        if (axis.far == inner->far * inner->extent && axis.near == inner->near * inner->extent)
            inner->extent *= axis.extent;
        else
            s->axis[++last] = axis;
    }
    s->rank = last + 1;
}

/* Returns false at the end. */
UL_FN bool advance(odometer *at, const ul_shuffle *s) {
    for (int i = 0; i < s->rank; i++) {
        const int steps = at->digit[i] + 1 < s->axis[i].extent ? 1 : -at->digit[i];
        at->digit[i] += steps;
        at->far += steps * s->axis[i].far;
        at->near += steps * s->axis[i].near;
        if (steps > 0) return true;
    }
    return false;
}

static void coarsen(ul_shuffle_axis *axis, int steps) {
    *axis = (ul_shuffle_axis){(int)ul_ceil_div(axis->extent, steps), axis->far * steps, axis->near * steps};
}

static void extend(stretch *table, ul_shuffle_axis axis, int steps) {
    const int count = table->count;
    table->count *= steps;
    for (int i = count; i < table->count; i++) {
        table->far[i] = table->far[i - count] + axis.far;
        table->near[i] = table->near[i - count] + axis.near;
    }
}

/* Leaves in `s` the steps from one stretch to the next. */
static void take_stretch(ul_shuffle *s, stretch *table) {
    table->count = 1;
    table->far[0] = table->near[0] = 0;
    int taken = 0;
    for (; taken + 1 < s->rank && table->count * s->axis[taken].extent <= STRETCH; taken++)
        extend(table, s->axis[taken], s->axis[taken].extent);
    s->rank -= taken;
    memmove(s->axis, s->axis + taken, (size_t)s->rank * sizeof *s->axis);
    table->total = table->count * s->axis[0].extent;
    const int steps = (int)ul_lesser(STRETCH / table->count, s->axis[0].extent);
    extend(table, s->axis[0], steps);
    coarsen(&s->axis[0], steps);

    table->straight = true;
    table->lines = 0;
    for (int i = 0; i < table->count; i++) {
        const int64_t byte = table->far[i] * s->size;
        table->straight &= table->far[i] == i && table->near[i] == i;
        if (i == 0 || i == table->count - 1 ||
            ul_magnitude(byte - table->line[table->lines - 1]) >= UL_LINE_BYTES)
            table->line[table->lines++] = byte;
    }
}

/*
 * The lines of a stretch in the copy may all fall into one cache set. So it goes together with its neighbours
 * there, as rows, along the axis that this returns.
 */
static int row_axis(ul_shuffle *s) {
    int best = s->rank++;
    s->axis[best] = (ul_shuffle_axis){.extent = 1};
    for (int i = 1; i < s->rank - 1; i++) {
        const int64_t rows = ul_lesser(s->axis[i].extent, ROWS), most = ul_lesser(s->axis[best].extent, ROWS);
        if (rows > most || (rows == most && ul_magnitude(s->axis[i].near) < ul_magnitude(s->axis[best].near)))
            best = i;
    }
    return best;
}

/* The start is an integer, since the rows may go past the tensor. */
UL_FN void prefetch_rows(uintptr_t start, int size, const stretch *table, ul_shuffle_axis row) {
    for (int r = 0; r < ul_lesser(ROWS, row.extent); r++)
        for (int i = 0; i < table->lines; i++)
            __builtin_prefetch((const void *)(start + (uintptr_t)(r * row.far * size + table->line[i])));
}

UL_FN void move_rows(bool store, int size, const stretch *table, int count, ul_shuffle_axis row, char *far,
                     char *near) {
    for (int i = 0; i < count; i++) {
        const int64_t in_far = table->far[i], in_near = table->near[i];
#pragma GCC unroll 4
        for (int r = 0; r < row.extent; r++) {
            char *far_row = far + r * row.far * size, *near_row = near + r * row.near * size;
            if (store)
                ul_store_bits(size, far_row, in_far, ul_load_bits(size, near_row, in_near));
            else
                ul_store_bits(size, near_row, in_near, ul_load_bits(size, far_row, in_far));
        }
    }
}

UL_FN void move(bool store, int size, ul_shuffle *s) {
    stretch table;
    take_stretch(s, &table);
    const int down = row_axis(s);
    const ul_shuffle_axis row = s->axis[down];
    coarsen(&s->axis[down], ROWS);
    odometer at = {0}, soon = {0};
    int lead = 0;
    bool more = true;
    do {
        for (; more && lead < AHEAD; lead++, more = advance(&soon, s))
            prefetch_rows((uintptr_t)(s->far + soon.far * size), size, &table, row);
        lead--;
        char *far = s->far + at.far * size, *near = s->near + at.near * size;
        const int count = (int)ul_lesser(table.count, table.total - at.digit[0] * table.count);
        const int rows = (int)ul_lesser(ROWS, row.extent - at.digit[down] * ROWS);
        if (rows == ROWS && !table.straight) {
            move_rows(store, size, &table, count, (ul_shuffle_axis){ROWS, row.far, row.near}, far, near);
            continue;
        }
        for (int r = 0; r < rows; r++) {
            char *far_row = far + r * row.far * size, *near_row = near + r * row.near * size;
            if (table.straight)
                memcpy(store ? far_row : near_row, store ? near_row : far_row, (size_t)count * size);
            else
                move_rows(store, size, &table, count, (ul_shuffle_axis){.extent = 1}, far_row, near_row);
        }
    } while (advance(&at, s));
}

UL_FN void move_sized(bool store, ul_shuffle *s) {
    if (s->size == 8)
        move(store, 8, s);
    else if (s->size == 4)
        move(store, 4, s);
    else
        move(store, 2, s);
}

void ul_run_shuffle(ul_shuffle *shuffle, bool store) {
    sort_axes(shuffle);
    if (store)
        move_sized(true, shuffle);
    else
        move_sized(false, shuffle);
}
