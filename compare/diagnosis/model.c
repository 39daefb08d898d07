/* The model's memory reads and sums. Its formulas are in formulas.c. */
#include "compare/diagnosis/model.h"

#include "core/interrupt.h"

#include <math.h>
#include <stdlib.h>
#include <ulpian/fill.h>

/* A few seconds. Hypotheses that reuse the plain sums cost none, so a huge group loses only the others. */
#define BUDGET INT64_C(220000000)
#define MAX_SLOTS (1 << 17)

enum { PLAIN_STAMP = 1 };
enum { MEMO_PLAIN, MEMO_VARIANT, MEMO_WEIGHTED, MEMO_WAYS };

struct ul_memo {
    int64_t key;
    double value;
    uint32_t stamp;
    bool strayed;
};

uint32_t ul_summed_axes(const ulpian_problem *problem, uint32_t reduced, unsigned kind) {
    const bool across_groups = (kind & UL_SUMS_PARAMETERS) && problem->info->family != ULPIAN_BATCHNORM;
    return across_groups ? ul_axes_of(problem, ULPIAN_RSTD) : reduced;
}

void ul_view_set_strides(const ulpian_problem *problem, ulpian_role role, const int64_t *strides,
                         ul_view *view) {
    memset(view->stride, 0, sizeof view->stride);
    for (int i = 0; i < problem->desc.t[role].rank; i++) {
        const int axis = ul_axis_of_dimension(problem, role, i);
        if (axis >= 0) view->stride[axis] = (int64_t)((uint64_t)view->stride[axis] + (uint64_t)strides[i]);
    }
}

int64_t ul_view_offset(const ulpian_problem *problem, const ul_view *view, const ul_point *at) {
    /* Unsigned, since a hypothesis may use a stride that was never meant to be multiplied. */
    uint64_t offset = (uint64_t)view->shift;
    for (int axis = 0; axis < problem->axes.rank; axis++)
        offset += (uint64_t)at->i[axis] * (uint64_t)view->stride[axis];
    return (int64_t)offset;
}

bool ul_is_poison(const ulpian_tensor *tensor, int64_t offset) {
    static_assert(ULPIAN_POISON == 0xFF, "poison is all ones");
    const int size = ul_size(tensor->dtype);
    return ul_load_bits(size, tensor->data, offset) == UINT64_MAX >> (64 - 8 * size);
}

static ul_variant plain_variant(const ulpian_problem *problem) {
    const ulpian_desc *desc = &problem->desc;
    ul_variant plain = {.inputs = problem->inputs,
                        .reduced = problem->reduced,
                        .eps = desc->eps,
                        .momentum = desc->momentum,
                        .low = desc->low,
                        .high = desc->high,
                        .alpha = desc->alpha,
                        .beta = desc->beta,
                        .running = desc->running,
                        .rstd_factor = 1};
    for (int role = 0; role < ULPIAN_ROLES; role++) {
        if (!((problem->inputs | problem->outputs) & ULPIAN_BIT(role))) continue;
        ul_view *view = &plain.views[role];
        view->tensor = &desc->t[role];
        const int64_t span = ulpian_tensor_span(view->tensor, &view->lowest);
        view->highest = view->lowest + span - 1;
        ul_view_set_strides(problem, role, view->tensor->strides, view);
    }
    return plain;
}

bool ul_model_open(ul_model *model, const ulpian_problem *problem) {
    *model = (ul_model){.problem = problem, .plain = plain_variant(problem), .budget = BUDGET, .slots = 1};
    if (problem->info->family != ULPIAN_EINSUM)
        while (model->slots < problem->groups.count && model->slots < MAX_SLOTS)
            model->slots *= 2;
    model->stamp = PLAIN_STAMP;
    ul_model_use(model, &model->plain);
    model->memos = calloc((size_t)model->slots * UL_MEMO_KINDS * MEMO_WAYS, sizeof *model->memos);
    return model->memos != NULL;
}

void ul_model_close(ul_model *model) {
    free(model->memos);
}

void ul_model_use(ul_model *model, const ul_variant *variant) {
    model->variant = variant;
    model->stamp++;
}

double ul_rounded(const ul_model *model, unsigned site, ulpian_dtype own, double value) {
    const ul_variant *variant = model->variant;
    return variant->sites & site ? variant->round(variant->type ? variant->type : own, value) : value;
}

/* Whether `offset` is one of the tensor's elements, and not a gap between them. */
static bool holds_element(const ulpian_tensor *tensor, int64_t offset) {
    int64_t index[ULPIAN_MAX_RANK];
    return ulpian_tensor_index(tensor, offset, index);
}

double ul_read(ul_model *model, ulpian_role role, const ul_point *at) {
    const ul_view *view = &model->variant->views[role];
    const int64_t offset = ul_view_offset(model->problem, view, at);
    if (offset < view->lowest || offset > view->highest) {
        model->strayed = true;
        return 0;
    }
    const double value = ul_load(view->tensor->dtype, view->tensor->data, offset);
    /* A gap that holds a number can be predicted from. A poisoned one only spreads NaN. */
    if (isnan(value) && !model->strayed) model->strayed = !holds_element(view->tensor, offset);
    if (!model->variant->sites) return value;
    const bool data = role == ULPIAN_X || role == ULPIAN_DY || (role >= ULPIAN_A && role <= ULPIAN_B2);
    return ul_rounded(model, data ? UL_AT_DATA : UL_AT_OTHER_INPUTS, view->tensor->dtype, value);
}

static double add_terms(ul_model *model, unsigned kind, ul_term *term, const ul_point *through, double centre,
                        int64_t from, int64_t to) {
    const ulpian_problem *problem = model->problem;
    const int64_t reads = (to - from) * (kind & UL_SUMS_MOMENTS                    ? 1
                                         : kind & (UL_SUM_G_XHAT | UL_SUM_DY_XHAT) ? 6
                                                                                   : 2);
    model->exhausted |= reads > model->budget;
    if (model->exhausted) return NAN;
    model->budget -= reads;
    const uint32_t axes = ul_summed_axes(problem, model->variant->reduced, kind);
    const int inner = axes ? 31 - __builtin_clz(axes) : 0;
    const int64_t run = axes ? problem->axes.axis[inner].extent : 0;
    const bool rounds = model->variant->sums & kind && model->variant->sites;
    ul_point at = *through;
    double total = 0;
    for (int64_t i = from; i < to && !((model->strayed || model->exhausted) && isnan(total)); i++) {
        if ((i - from) % 4096 == 0 && ul_interrupted()) {
            model->exhausted = true;
            return NAN;
        }
        if (i == from || at.i[inner] + 1 >= run)
            ul_point_move(problem, axes, i, &at);
        else
            at.i[inner]++;
        const double value = term(model, &at, centre);
        total += rounds ? ul_rounded(model, UL_AT_TERMS, ULPIAN_NONE, value) : value;
        if (rounds) total = ul_rounded(model, UL_AT_ACCUMULATOR, ULPIAN_NONE, total);
    }
    return total;
}

/* The sum with the variant's weights. It starts from the plain sum, so a short tail costs little. */
static double weigh_terms(ul_model *model, unsigned kind, ul_term *term, const ul_point *at, double centre,
                          int64_t count) {
    const ul_variant *variant = model->variant;
    const double total = ul_sum(model, kind, term, at, centre, false);
    if (variant->weight == -1 && variant->to == count && (!isfinite(total) || variant->from < count / 2))
        return add_terms(model, kind, term, at, centre, 0, variant->from);
    return total + variant->weight * add_terms(model, kind, term, at, centre, variant->from, variant->to);
}

/* Where a value belongs among the memos, and whether the prediction had strayed before it. */
typedef struct {
    struct ul_memo *memo;
    int64_t key;
    uint32_t stamp;
    bool strayed;
} lookup;

static bool remembered(ul_model *model, unsigned kind, int way, const ul_point *at, lookup *l) {
    const uint32_t axes = ul_summed_axes(model->problem, model->variant->reduced, kind);
    l->key = ul_point_position(model->problem, ~axes, at);
    l->stamp = way == MEMO_PLAIN ? PLAIN_STAMP : model->stamp;
    l->memo =
        &model
             ->memos[((l->key & (model->slots - 1)) * UL_MEMO_KINDS + __builtin_ctz(kind)) * MEMO_WAYS + way];
    l->strayed = model->strayed;
    const bool known = l->memo->stamp == l->stamp && l->memo->key == l->key;
    model->strayed = known && (l->strayed || l->memo->strayed);
    return known;
}

static double remember(ul_model *model, const lookup *l, double value) {
    if (!model->exhausted) *l->memo = (struct ul_memo){l->key, value, l->stamp, model->strayed};
    model->strayed |= l->strayed;
    return value;
}

double ul_sum(ul_model *model, unsigned kind, ul_term *term, const ul_point *at, double centre,
              bool weighted) {
    const ul_variant *variant = model->variant;
    const bool shared = variant == &model->plain || variant->reuses & kind;
    weighted = weighted && variant->sums & kind && variant->weight != 0;
    lookup l;
    if (remembered(model, kind, weighted ? MEMO_WEIGHTED : shared ? MEMO_PLAIN : MEMO_VARIANT, at, &l))
        return l.memo->value;
    const int64_t count = ul_count(model->problem, ul_summed_axes(model->problem, variant->reduced, kind));
    return remember(model, &l,
                    weighted ? weigh_terms(model, kind, term, at, centre, count)
                             : add_terms(model, kind, term, at, centre, 0, count));
}

double ul_per_group(ul_model *model, unsigned kind, double (*value)(ul_model *, const ul_point *),
                    const ul_point *at) {
    lookup l;
    return remembered(model, kind, MEMO_VARIANT, at, &l) ? l.memo->value
                                                         : remember(model, &l, value(model, at));
}
