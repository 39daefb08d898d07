#include "ref_cpu/tile.h"

#include "ref_cpu/brick.h"

/* The next runs of a patch without lanes: as many whole ones as fit and lie evenly, or else part of one. */
UL_FN void take_runs(ul_cursor *cursor, int most, ul_plane *plane) {
    const int inner = cursor->space->rank - 1;
    const ulpian_axis *axis = cursor->space->axis;
    plane->column_stride = axis[inner].stride[cursor->role];
    plane->rows = 1;
    if (inner == 0 || cursor->digit[inner] > 0 || most < 2 * axis[inner].extent) {
        plane->pitch = plane->columns = ul_cursor_take(cursor, most, &plane->offset);
        return;
    }
    plane->offset = cursor->offset;
    plane->pitch = plane->columns = (int)axis[inner].extent;
    plane->rows = (int)ul_lesser(most / plane->columns, axis[inner - 1].extent - cursor->digit[inner - 1]);
    plane->row_stride = axis[inner - 1].stride[cursor->role];
    ul_cursor_advance(cursor, inner - 1, plane->rows);
}

UL_FN void move(bool store, ulpian_dtype dtype, void *data, const ul_patch *patch, double *tile) {
    if (patch->brick) data = patch->brick->copy[patch->role];
    ul_plane plane = {.columns = patch->lanes,
                      .row_stride = ul_innermost(patch->space)->stride[patch->role],
                      .column_stride = patch->lane_stride,
                      .pitch = LANES,
                      .ahead = patch->ahead};
    ul_cursor cursor;
    ul_cursor_start(&cursor, patch->space, patch->role, patch->first);
    for (int left = patch->count; left > 0; tile += plane.rows * plane.pitch) {
        if (patch->lanes)
            plane.rows = ul_cursor_take(&cursor, left, &plane.offset);
        else
            take_runs(&cursor, left, &plane);
        left -= patch->lanes ? plane.rows : plane.rows * plane.columns;
        plane.offset += patch->base;
        if (store)
            ul_write_plane(dtype, data, &plane, tile);
        else
            ul_read_plane(dtype, data, &plane, tile);
    }
}

void ul_gather(ulpian_dtype dtype, const void *data, const ul_patch *patch, double *tile) {
    const int size = ul_patch_size(patch);
    if (patch->lanes % LANES)
        memset(tile, 0, (size_t)size * sizeof *tile);
    else if (size > 0)
        memset(tile + size - LANES, 0, LANES * sizeof *tile);
    move(false, dtype, (void *)data, patch, tile);
}

void ul_scatter(ulpian_dtype dtype, void *data, const ul_patch *patch, const double *tile) {
    move(true, dtype, data, patch, (double *)tile);
}

void ul_locate_patch(const void *place, int64_t *offsets) {
    const ul_patch *patch = place;
    if (patch->brick) {
        ul_locate_in_brick(patch, offsets);
        return;
    }
    const int64_t stride = ul_innermost(patch->space)->stride[patch->role];
    const int64_t lane_stride = patch->lane_stride;
    ul_cursor cursor;
    ul_cursor_start(&cursor, patch->space, patch->role, patch->first);
    for (int left = patch->count, length; left > 0; left -= length) {
        int64_t first;
        length = ul_cursor_take(&cursor, left, &first);
        first += patch->base;
        for (int row = 0; patch->lanes && row < length; row++, offsets += LANES)
            EACH (l, LANES)
                offsets[l] = first + row * stride + l * lane_stride;
        if (patch->lanes) continue;
        EACH (i, length)
            offsets[i] = first + i * stride;
        offsets += length;
    }
}

void ul_judge_tile(const ul_port *port, const ul_candidates *tile, ul_tally *tally) {
    const double *got = tile->got, *value = tile->value, *bound = tile->bound;
    const int size = ul_whole_rows(tile->count);
    const ul_grid grid = ul_port_grid(port);
    const double threshold = ul_threshold(port, tally->ratio);

    /* Nearly every tile is clear throughout, so its sums are taken on trust, and dropped if it is not. */
    UL_ALIGNED double allowed[LANES] = {0};
    UL_ALIGNED double bias[LANES] = {0};
    UL_ALIGNED double magnitude[LANES] = {0};
    UL_ALIGNED int64_t counts[LANES] = {0};
    enum { INEXACT = 0, NONZERO = 16, SUSPECT = 32, FIELD = 0xFFFF };
    for (int row = 0; row < size; row += LANES) {
        EACH (l, LANES) {
            const ul_estimate expected = {value[row + l], bound[row + l]};
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): ul_gather has filled whole rows
            const ul_glance glance = ul_screen(grid, got[row + l], expected, threshold);
            allowed[l] += glance.allowed;
            bias[l] += glance.inexact ? glance.outward : 0;
            magnitude[l] += fabs(expected.value);
            counts[l] += (glance.inexact ? INT64_C(1) << INEXACT : 0) +
                         (expected.value != 0 ? INT64_C(1) << NONZERO : 0) +
                         (glance.clear ? 0 : INT64_C(1) << SUSPECT);
        }
    }
    int64_t count = 0;
    for (int l = 0; l < LANES; l++)
        count += counts[l];
    if (count >> SUSPECT) {
        ul_judge_fully(port, tile, tally);
        return;
    }
    tally->allowed += ul_lane_sum(allowed);
    tally->bias += ul_lane_sum(bias);
    tally->magnitude += ul_lane_sum(magnitude);
    tally->inexact += count >> INEXACT & FIELD;
    tally->nonzero += count >> NONZERO & FIELD;
}

/* A brick has no copy of them. */
static void store_bounds(double *bounds, const ul_patch *patch, const double *bound) {
    if (!patch->brick) {
        ul_scatter(ULPIAN_F64, bounds, patch, bound);
        return;
    }
    UL_ALIGNED int64_t offsets[TILE];
    ul_locate_in_brick(patch, offsets);
    for (int i = 0; i < ul_patch_size(patch); i++)
        if (patch->lanes ? i % LANES < patch->lanes : i < patch->count) bounds[offsets[i]] = bound[i];
}

void ul_sink_tile(const ul_port *port, const ul_patch *patch, double *value, double *bound, ul_tally *tally) {
    if (port->check) {
        ul_set_padding(patch, value, 0);
        ul_set_padding(patch, bound, ul_nothing(ul_port_grid(port)).bound);
        UL_ALIGNED double got[TILE];
        ul_gather(port->dtype, port->data, patch, got);
        const int count = patch->lanes ? ul_patch_size(patch) : patch->count;
        ul_judge_tile(port, &(ul_candidates){count, got, value, bound, ul_locate_patch, patch}, tally);
        return;
    }
    ul_scatter(port->dtype, port->data, patch, value);
    if (port->bounds) store_bounds(port->bounds, patch, bound);
}
