/* The backward pass of the norms, and the pass across groups that sums dscale and dbias. */
#include "core/gradient_formulas.h"
#include "ref_cpu/fields.h"

enum { G, GX, G_SQUARES, GX_SQUARES, G_SLACK, GX_SLACK };

#define SUMS_AT(of, i)                                                                                       \
    ((ul_sums){(of)[G][i], (of)[GX][i], (of)[G_SQUARES][i], (of)[GX_SQUARES][i], (of)[G_SLACK][i],           \
               (of)[GX_SLACK][i]})

/* Where g and the frame come from. */
typedef enum { SCALED, PLAIN, GATED, COLUMN, UNCERTAIN_COLUMN } variant;

static variant variant_of(const ul_job *job) {
    if (job->pass == UL_COLUMNS) return job->model.uncertain ? UNCERTAIN_COLUMN : COLUMN;
    return job->model.activation ? GATED : job->model.per_group ? PLAIN : SCALED;
}

/* Only these add to the slacks, which come last. */
UL_FN int sums_of(variant kind) {
    return kind == GATED || kind == UNCERTAIN_COLUMN ? MAX_SUMS : G_SLACK;
}

static void begin(ul_panel *panel) {
    ul_given_frames(panel, ul_group_patch, (double *)panel->by_group, PANEL);
    ul_group_parameters(panel);
    if (panel->job->model.activation) ul_affine_bounds(panel);
}

static ul_patch member_patch(const ul_panel *panel, ulpian_role role) {
    ul_patch patch = ul_tile_patch(panel, role);
    patch.lanes = 0;
    return patch;
}

static void share(ul_panel *panel, bool summing) {
    (void)summing;
    const variant kind = variant_of(panel->job);
    if (kind >= COLUMN) ul_given_frames(panel, member_patch, (double *)panel->by_member, TILE);
    if (kind == SCALED) ul_read(panel, ul_tile_patch, ULPIAN_SCALE, 1, panel->by_member[SCALE]);
}

UL_FN ul_gated gate(const ul_model *model, double (*lanes)[LANES], int l, double xhat, double dy) {
    return ul_gate(model, ul_affine(model, AFFINE_AT(lanes, l), xhat, lanes[SCALE][l], lanes[BIAS][l]), dy);
}

/* `across` matters to the columns alone, where it gives all the lanes of a row one frame. */
UL_FN void sum_rows(ul_panel *panel, variant kind, bool across, int size, const double *x, const double *dy) {
    const ul_model model = panel->job->model;
    UL_ALIGNED double lanes[GAIN][LANES];
    UL_ALIGNED double sums[MAX_SUMS][LANES] = {{0}};
    if (kind < COLUMN) ul_lane_constants(panel, kind == GATED ? GAIN : SCALE, lanes);
    for (int row = 0; row < size; row += LANES) {
        for (int field = MEAN; kind >= COLUMN && across && field <= STRETCH; field++)
            EACH (l, LANES)
                lanes[field][l] = panel->by_member[field][row / LANES];
        EACH (l, LANES) {
            const int i = row + l;
            const ul_frame frame =
                kind < COLUMN || across ? FRAME_AT(lanes, l) : FRAME_AT(panel->by_member, i);
            const double xhat = ul_xhat(frame.mean, frame.rstd, x[i]);
            ul_sums s = SUMS_AT(sums, l);
            const double reach = ul_term_reach(&model, frame);
            if (kind == GATED)
                s = ul_sums_add_gated(s, gate(&model, lanes, l, xhat, dy[i]), xhat, reach);
            else if (kind == SCALED)
                s = ul_sums_add_scaled(&model, s, dy[i] * panel->by_member[SCALE][i], xhat, reach);
            else
                s = ul_sums_add(s, dy[i], xhat, reach);
            if (kind == UNCERTAIN_COLUMN) s = ul_sums_add_uncertain(&model, s, dy[i], xhat, frame);
            sums[G][l] = s.g;
            sums[GX][l] = s.gx;
            sums[G_SQUARES][l] = s.g_squares;
            sums[GX_SQUARES][l] = s.gx_squares;
            sums[G_SLACK][l] = s.g_slack;
            sums[GX_SLACK][l] = s.gx_slack;
        }
    }
    ul_add_lanes(panel, sums_of(kind), sums);
}

UL_FN void sum_columns(ul_panel *panel, variant kind, int size, const double *x, const double *dy) {
    if (panel->across)
        sum_rows(panel, kind, true, size, x, dy);
    else
        sum_rows(panel, kind, false, size, x, dy);
}

static void sum_tile(ul_panel *panel) {
    UL_ALIGNED double x[TILE];
    UL_ALIGNED double dy[TILE];
    const int size = ul_read(panel, ul_tile_patch, ULPIAN_X, 0, x);
    ul_read(panel, ul_tile_patch, ULPIAN_DY, 0, dy);
    switch (variant_of(panel->job)) {
    case SCALED: sum_rows(panel, SCALED, false, size, x, dy); break;
    case PLAIN: sum_rows(panel, PLAIN, false, size, x, dy); break;
    case GATED: sum_rows(panel, GATED, false, size, x, dy); break;
    case COLUMN: sum_columns(panel, COLUMN, size, x, dy); break;
    case UNCERTAIN_COLUMN: sum_columns(panel, UNCERTAIN_COLUMN, size, x, dy); break;
    }
}

UL_FN void emit_parameter(const ul_panel *panel, ulpian_role role, bool shared_frame) {
    const ul_model model = panel->job->model;
    UL_ALIGNED double value[PANEL];
    UL_ALIGNED double bound[PANEL];
    if (!ul_present(&panel->job->port[role])) return;
    EACH (g, panel->groups) {
        const ul_sums s = SUMS_AT(panel->sums.of, g);
        const ul_estimate e = role == ULPIAN_DBIAS ? ul_dbias(&model, s)
                              : shared_frame       ? ul_dscale(&model, s, FRAME_AT(panel->by_group, g))
                                                   : ul_column_dscale(&model, s);
        value[g] = e.value;
        bound[g] = e.bound;
    }
    ul_write(panel, ul_group_patch, role, value, bound);
}

static void emit_parameters(const ul_panel *panel) {
    emit_parameter(panel, ULPIAN_DBIAS, false);
    if (panel->job->pass == UL_BACKWARD)
        emit_parameter(panel, ULPIAN_DSCALE, true);
    else
        emit_parameter(panel, ULPIAN_DSCALE, false);
}

/* With the model's flags as constants, this becomes vector code. */
UL_FN void compute_slopes(ul_panel *panel, bool centred, bool per_group) {
    ul_model model = panel->job->model;
    model.centred = centred;
    model.per_group = per_group;
    double (*fields)[PANEL] = panel->by_group;
    for (int g = 0, groups = panel->groups; g < groups; g++) {
        const ul_slope slope =
            ul_group_slope(&model, SUMS_AT(panel->sums.of, g), FRAME_AT(fields, g), fields[SCALE][g]);
        fields[GAIN][g] = slope.gain;
        fields[LEVEL][g] = slope.level;
        fields[TILT][g] = slope.tilt;
        fields[DX_BASE][g] = slope.base;
        fields[PER_XHAT][g] = slope.per_xhat;
        fields[PER_G][g] = slope.per_g;
    }
}

static void conclude(ul_panel *panel, bool emit) {
    const ul_model model = panel->job->model;
    double (*fields)[PANEL] = panel->by_group;
    if (emit) emit_parameters(panel);
    if (!ul_present(&panel->job->port[ULPIAN_DX])) return;
    if (!model.per_group)
        EACH (g, panel->groups)
            fields[SCALE][g] = 1;
    if (model.per_group)
        compute_slopes(panel, true, true);
    else if (model.centred)
        compute_slopes(panel, true, false);
    else
        compute_slopes(panel, false, false);
}

/* Turns x into dx, and dy into its bound. */
UL_FN void apply_rows(const ul_panel *panel, variant kind, int size, double *x, double *dy) {
    const ul_model model = panel->job->model;
    UL_ALIGNED double lanes[FIELDS][LANES];
    ul_lane_constants(panel, FIELDS, lanes);
    for (int row = 0; row < size; row += LANES) {
        EACH (l, LANES) {
            const int i = row + l;
            const ul_slope slope = {lanes[GAIN][l],    lanes[LEVEL][l],    lanes[TILT][l],
                                    lanes[DX_BASE][l], lanes[PER_XHAT][l], lanes[PER_G][l]};
            const double xhat = ul_xhat(lanes[MEAN][l], lanes[RSTD][l], x[i]);
            const ul_estimate dx =
                kind == GATED
                    ? ul_dx_gated(slope, xhat, gate(&model, lanes, l, xhat, dy[i]))
                    : ul_dx(slope, xhat, kind == SCALED ? dy[i] * panel->by_member[SCALE][i] : dy[i]);
            x[i] = dx.value;
            dy[i] = dx.bound;
        }
    }
}

static void apply_tile(ul_panel *panel) {
    UL_ALIGNED double x[TILE];
    UL_ALIGNED double dy[TILE];
    const int size = ul_read(panel, ul_tile_patch, ULPIAN_X, 0, x);
    ul_read(panel, ul_tile_patch, ULPIAN_DY, 0, dy);
    switch (variant_of(panel->job)) {
    case SCALED: apply_rows(panel, SCALED, size, x, dy); break;
    case GATED: apply_rows(panel, GATED, size, x, dy); break;
    default: apply_rows(panel, PLAIN, size, x, dy); break;
    }
    ul_write(panel, ul_tile_patch, ULPIAN_DX, x, dy);
}

ul_steps ul_backward_steps(const ul_job *job) {
    return (ul_steps){.sums = sums_of(variant_of(job)),
                      .begin = job->pass == UL_BACKWARD ? begin : NULL,
                      .share = share,
                      .sum = sum_tile,
                      .conclude = conclude,
                      .apply = ul_present(&job->port[ULPIAN_DX]) ? apply_tile : NULL};
}
