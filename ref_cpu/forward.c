/* The forward pass of the norms. Each tile's moments are taken in two passes while it is in the first-level
 * cache. */
#include "ref_cpu/fields.h"
#include "ref_cpu/vector.h"

UL_FN void put_moments(ul_panel_sums *sums, int g, ul_moments moments) {
    sums->of[COUNT][g] = moments.count;
    sums->of[CENTRE][g] = moments.centre;
    sums->of[SUM][g] = moments.sum;
    sums->of[SQUARES][g] = moments.squares;
}

UL_FN void merge_at(bool centred, ul_panel_sums *sums, int g, ul_moments more) {
    put_moments(sums, g, ul_moments_merge(centred, ul_moments_at(sums, g), more));
}

static void merge(const ul_job *job, ul_panel_sums *into, const ul_panel_sums *from, int groups) {
    for (int g = 0; g < groups; g++)
        merge_at(job->model.centred, into, g, ul_moments_at(from, g));
}

/* Each lane's sum of x - centre, and of its square. As arrays of float64, these would not stay in registers.
 */
UL_FN void sum_deviations(int size, const double *x, const double *centre, double *sum, double *squares) {
    enum { VECTORS = LANES / WIDTH };
    ul_vector sums[2][VECTORS] = {{{0}}};
    for (int row = 0; row < size; row += LANES) {
#pragma GCC unroll 8
        for (int v = 0; v < VECTORS; v++) {
            const ul_vector deviation = ((const ul_vector *)&x[row])[v] - ((const ul_vector *)centre)[v];
            sums[0][v] += deviation;
            sums[1][v] += deviation * deviation;
        }
    }
    for (int v = 0; v < VECTORS; v++) {
        ((ul_vector *)sum)[v] = sums[0][v];
        ((ul_vector *)squares)[v] = sums[1][v];
    }
}

static void sum_tile(ul_panel *panel) {
    const ul_model *model = &panel->job->model;
    const ul_patch patch = ul_tile_patch(panel, ULPIAN_X);
    const double count = panel->members;
    UL_ALIGNED double x[TILE];
    const int size = ul_read(panel, ul_tile_patch, ULPIAN_X, 0, x);

    UL_ALIGNED double centre[LANES] = {0};
    UL_ALIGNED double sum[LANES];
    UL_ALIGNED double squares[LANES];
    if (model->centred) {
        sum_deviations(size, x, centre, sum, squares);
        const double share = 1 / count;
        if (panel->across) {
            EACH (l, LANES)
                centre[l] = ul_finite_or_zero(sum[l] * share);
        } else {
            const double mean = ul_finite_or_zero(ul_lane_sum(sum) * share);
            EACH (l, LANES)
                centre[l] = mean;
            ul_set_padding(&patch, x, mean);
        }
    }
    sum_deviations(size, x, centre, sum, squares);
    const int g = panel->group;
    const bool first = panel->opens;
    if (!panel->across) {
        const ul_moments moments = {count, centre[0], ul_lane_sum(sum), ul_lane_sum(squares)};
        if (first)
            put_moments(&panel->sums, g, moments);
        else
            merge_at(model->centred, &panel->sums, g, moments);
        return;
    }
    if (first) {
        EACH (l, LANES)
            put_moments(&panel->sums, g + l, (ul_moments){count, centre[l], sum[l], squares[l]});
        return;
    }
    if (model->centred)
        for (int l = 0; l < LANES; l++)
            merge_at(true, &panel->sums, g + l, (ul_moments){count, centre[l], sum[l], squares[l]});
    else
        EACH (l, LANES)
            panel->sums.of[SQUARES][g + l] += squares[l];
}

void ul_given_frames(const ul_panel *panel, ul_patch_maker *where, double *fields, ptrdiff_t pitch) {
    const ul_model model = panel->job->model;
    const ul_port *port = panel->job->port;
    const bool var = ul_present(&port[ULPIAN_VAR]);
    double *mean = fields + MEAN * pitch;
    double *rstd = fields + RSTD * pitch;
    const int size = ul_read(panel, where, ULPIAN_MEAN, 0, mean);
    ul_read(panel, where, var ? ULPIAN_VAR : ULPIAN_RSTD, 0, rstd);
    if (var)
        EACH (i, size)
            rstd[i] = ul_rstd_of_var(&model, rstd[i]);

    UL_ALIGNED double bounds[2][TILE];
    for (int i = 0; i < 2; i++) {
        const ulpian_role role = i ? ULPIAN_RSTD : ULPIAN_MEAN;
        const ul_port source = {.data = port[role].bounds,
                                .dtype = port[role].bounds ? ULPIAN_F64 : ULPIAN_NONE};
        const ul_patch patch = where(panel, role);
        ul_gather_or(&source, &patch, 0, bounds[i]);
        if (i) ul_set_padding(&patch, rstd, 0);
    }
    EACH (i, size) {
        const ul_estimate given_mean = {mean[i], bounds[0][i]};
        ul_put_frame(fields, pitch, i,
                     ul_given_frame(&model, given_mean, (ul_estimate){rstd[i], bounds[1][i]}));
    }
}

static void update_running(const ul_panel *panel, ulpian_role role, const double *batch,
                           const double *batch_bound) {
    const ul_model model = panel->job->model;
    const double factor = role == ULPIAN_NEXT_RUNNING_VAR ? model.unbias : 1;
    UL_ALIGNED double value[PANEL];
    UL_ALIGNED double bound[PANEL];
    if (!ul_present(&panel->job->port[role])) return;
    ul_read(panel, ul_group_patch, ul_previous(role), 0, value);
    EACH (g, panel->groups) {
        const ul_estimate next =
            ul_running(&model, value[g], (ul_estimate){batch[g], batch_bound[g]}, factor);
        value[g] = next.value;
        bound[g] = next.bound;
    }
    ul_write(panel, ul_group_patch, role, value, bound);
}

static void compute_frames(ul_panel *panel, bool emit) {
    ul_panel_statistics s;
    ul_compute_statistics(panel, &s);
    if (!emit) return;
    update_running(panel, ULPIAN_NEXT_RUNNING_MEAN, s.value[0], s.bound[0]);
    update_running(panel, ULPIAN_NEXT_RUNNING_VAR, s.value[1], s.bound[1]);
    for (int i = 0; i < 3; i++)
        if (ul_present(&panel->job->port[ULPIAN_MEAN + i]))
            ul_write(panel, ul_group_patch, ULPIAN_MEAN + i, s.value[i], s.bound[i]);
}

static void conclude(ul_panel *panel, bool emit) {
    if (panel->job->model.given)
        ul_given_frames(panel, ul_group_patch, (double *)panel->by_group, PANEL);
    else
        compute_frames(panel, emit);
    ul_affine_bounds(panel);
    ul_group_parameters(panel);
}

static void share(ul_panel *panel, bool summing) {
    if (summing || panel->job->model.per_group) return;
    ul_read(panel, ul_tile_patch, ULPIAN_SCALE, 1, panel->by_member[SCALE]);
    ul_read(panel, ul_tile_patch, ULPIAN_BIAS, 0, panel->by_member[BIAS]);
}

UL_FN void normalise(const ul_panel *panel, bool per_group, bool bounded, int size, double *value,
                     double *bound) {
    const ul_model model = panel->job->model;
    UL_ALIGNED double lanes[GAIN][LANES];
    ul_lane_constants(panel, GAIN, lanes);
    for (int row = 0; row < size; row += LANES) {
        const double *scale = per_group ? lanes[SCALE] : &panel->by_member[SCALE][row];
        const double *bias = per_group ? lanes[BIAS] : &panel->by_member[BIAS][row];
        EACH (l, LANES) {
            const double xhat = ul_xhat(lanes[MEAN][l], lanes[RSTD][l], value[row + l]);
            const ul_estimate y = ul_affine(&model, AFFINE_AT(lanes, l), xhat, scale[l], bias[l]);
            value[row + l] = y.value;
            if (bounded) bound[row + l] = y.bound;
        }
    }
    if (!model.activation) return;
    for (int row = 0; row < size; row += LANES) {
        EACH (l, LANES) {
            const int i = row + l;
            const ul_estimate y = ul_activate(&model, (ul_estimate){value[i], bounded ? bound[i] : 0},
                                              lanes[SCALE][l], lanes[BIAS][l]);
            value[i] = y.value;
            bound[i] = y.bound;
        }
    }
}

static void apply_tile(ul_panel *panel) {
    UL_ALIGNED double value[TILE];
    UL_ALIGNED double bound[TILE];
    const int size = ul_read(panel, ul_tile_patch, ULPIAN_X, 0, value);
    if (panel->job->model.per_group)
        normalise(panel, true, true, size, value, bound);
    else if (panel->job->bounded)
        normalise(panel, false, true, size, value, bound);
    else
        normalise(panel, false, false, size, value, bound);
    ul_write(panel, ul_tile_patch, ULPIAN_Y, value, bound);
}

ul_steps ul_forward_steps(const ul_job *job) {
    return (ul_steps){.sums = MOMENTS,
                      .share = share,
                      .sum = job->model.given ? NULL : sum_tile,
                      .merge = merge,
                      .conclude = conclude,
                      .apply = ul_present(&job->port[ULPIAN_Y]) ? apply_tile : NULL};
}
