/* From each group's moments to its statistics, which is most of the work where groups are short. */
#include "ref_cpu/fields.h"

UL_FN void compute(ul_panel *restrict panel, ul_model model, const double *restrict first,
                   ul_panel_statistics *restrict out) {
    for (int g = 0, groups = panel->groups; g < groups; g++) {
        const ul_statistics s = ul_group_statistics(&model, ul_moments_at(&panel->sums, g), first[g]);
        ul_put_frame((double *)panel->by_group, PANEL, g, ul_computed_frame(&model, s));
        out->value[0][g] = s.mean.value;
        out->bound[0][g] = s.mean.bound;
        out->value[1][g] = s.var.value;
        out->bound[1][g] = s.var.bound;
        out->value[2][g] = s.rstd.value;
        out->bound[2][g] = s.rstd.bound;
    }
}

/* The loop becomes vector code only where the model's flags are constants. */
UL_FN ul_model stable(ul_model model, bool centred, bool judging) {
    model.shifted = model.one_pass = model.signal = false;
    model.centred = centred;
    model.judging = judging;
    return model;
}

void ul_compute_statistics(ul_panel *panel, ul_panel_statistics *out) {
    const ul_model *model = &panel->job->model;
    UL_ALIGNED double first[PANEL];
    if (model->shifted && panel->job->members.count > 0)
        ul_read(panel, ul_group_patch, ULPIAN_X, 0, first);
    else
        EACH (g, panel->groups)
            first[g] = 0;
    if (model->shifted || model->one_pass || model->signal)
        compute(panel, *model, first, out);
    else if (model->centred && model->judging)
        compute(panel, stable(*model, true, true), first, out);
    else if (model->centred)
        compute(panel, stable(*model, true, false), first, out);
    else if (model->judging)
        compute(panel, stable(*model, false, true), first, out);
    else
        compute(panel, stable(*model, false, false), first, out);
}
