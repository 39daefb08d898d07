/* The formulas' structs, to and from one array for each field, which is the layout that vector code needs. */
#ifndef ULPIAN_REF_CPU_FIELDS_H
#define ULPIAN_REF_CPU_FIELDS_H

#include "core/norm_formulas.h"
#include "ref_cpu/panel.h"

#define ul_compute_statistics UL_VARIANT(ul_compute_statistics)

/* The sums of a forward pass. */
enum { COUNT, CENTRE, SUM, SQUARES, MOMENTS };

UL_FN ul_moments ul_moments_at(const ul_panel_sums *sums, int g) {
    return (ul_moments){sums->of[COUNT][g], sums->of[CENTRE][g], sums->of[SUM][g], sums->of[SQUARES][g]};
}

/* Mean, var and rstd, as the roles are ordered. */
typedef struct {
    UL_ALIGNED double value[3][PANEL], bound[3][PANEL];
} ul_panel_statistics;

/* Also fills the frames in by_group. */
void ul_compute_statistics(ul_panel *panel, ul_panel_statistics *out);

#define FRAME_AT(fields, i)                                                                                  \
    ((ul_frame){(fields)[MEAN][i], (fields)[RSTD][i], (fields)[SHIFT][i], (fields)[STRETCH][i]})
#define AFFINE_AT(fields, i)                                                                                 \
    ((ul_affine_error){(fields)[BASE][i], (fields)[SLOPE][i], (fields)[PAD][i], (fields)[FLOOR][i]})

UL_FN void ul_put_frame(double *fields, ptrdiff_t pitch, int i, ul_frame frame) {
    fields[MEAN * pitch + i] = frame.mean;
    fields[RSTD * pitch + i] = frame.rstd;
    fields[SHIFT * pitch + i] = frame.shift;
    fields[STRETCH * pitch + i] = frame.stretch;
}

static inline void ul_affine_bounds(ul_panel *panel) {
    const ul_model model = panel->job->model;
    double (*fields)[PANEL] = panel->by_group;
    EACH (g, panel->groups) {
        const ul_affine_error e = ul_affine_bound(&model, FRAME_AT(fields, g));
        fields[BASE][g] = e.base;
        fields[SLOPE][g] = e.slope;
        fields[PAD][g] = e.pad;
        fields[FLOOR][g] = e.floor;
    }
}

#endif
