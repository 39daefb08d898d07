/* Turns what a case states into a valid problem and the memory that it needs. */
#include "cases/language.h"
#include "cases/text.h"
#include "core/geometry.h"
#include "core/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdckdint.h>
#include <string.h>

static bool is_stated(const ulpian_case_tensor *t) {
    return t->presence == ULPIAN_PRESENT || t->has_shape || t->dtype || t->has_layout || t->pad ||
           t->stride_count || t->offset || t->data.kind || t->in_place || t->file || t->name;
}

static void set_options(const ulpian_case *c, ulpian_desc *desc) {
    ulpian_desc_init(desc, c->op);
    if (ul_key_applies(c->op, UL_KEY_EPS)) desc->eps = c->eps;
    if (ul_key_applies(c->op, UL_KEY_AXIS)) desc->axis = c->axis;
    if (ul_key_applies(c->op, UL_KEY_MODE)) desc->mode = c->mode;
    if (ul_key_applies(c->op, UL_KEY_ACT)) {
        const bool relu = c->act == ULPIAN_ACT_CLAMP && c->low == 0 && c->high == INFINITY;
        desc->act = relu ? ULPIAN_ACT_RELU : c->act;
        desc->low = c->low;
        desc->high = c->high;
    }
    if (ul_key_applies(c->op, UL_KEY_MOMENTUM)) desc->momentum = c->momentum;
    if (ul_key_applies(c->op, UL_KEY_RUNNING)) desc->running = c->running;
    if (ul_key_applies(c->op, UL_KEY_EQ)) {
        desc->alpha = c->alpha;
        desc->beta = c->beta;
        memcpy(desc->eq, c->eq, sizeof desc->eq - 1);
    }
}

static uint32_t find_present(const ulpian_case *c, const ulpian_desc *desc) {
    const ulpian_op_info *info = ulpian_op_get(c->op);
    uint32_t present = 0, open = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (c->t[role].presence != ULPIAN_ABSENT)
            *(is_stated(&c->t[role]) ? &present : &open) |= ULPIAN_BIT(role);
    }
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (open & (info->inputs | info->outputs) & ULPIAN_BIT(role) &&
            ul_usually_present(desc, present, role))
            present |= ULPIAN_BIT(role);
    }
    return present;
}

static ulpian_status check_statement(const ulpian_case *c, ulpian_role role, ulpian_error *error) {
    const ulpian_op_info *info = ulpian_op_get(c->op);
    const ulpian_case_tensor *t = &c->t[role];
    const char *name = ulpian_role_name(role);
    if (!((info->inputs | info->outputs) & ULPIAN_BIT(role)))
        return ulpian_fail(error, ULPIAN_INVALID, "%s has no tensor %s", info->name, name);
    if (t->file || t->name)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "%s comes from a file: only `ulpian check` and `ulpian ref` read files", name);
    if (!t->has_shape && (role == ULPIAN_X || (role >= ULPIAN_A && role <= ULPIAN_B2)))
        return ulpian_fail(error, ULPIAN_INVALID, "%s needs the shape of %s, like %s=8x64", info->name, name,
                           name);
    if (t->has_shape && (t->rank < 0 || t->rank > ULPIAN_MAX_RANK))
        return ulpian_fail(error, ULPIAN_INVALID, "%s has rank %d, beyond %d", name, t->rank,
                           ULPIAN_MAX_RANK);
    if (t->offset < 0 || t->pad < 0 || c->pad < 0)
        return ulpian_fail(error, ULPIAN_INVALID, "%s has a negative offset or padding", name);
    if ((unsigned)t->layout >= UL_NAMED_LAYOUTS || (unsigned)c->layout >= UL_NAMED_LAYOUTS)
        return ulpian_fail(error, ULPIAN_INVALID, "%s has an unknown layout", name);
    if (t->data.kind && !(info->inputs & ULPIAN_BIT(role)))
        return ulpian_fail(error, ULPIAN_INVALID, "%s is an output, so %s.data means nothing", name, name);
    return ul_data_validate(&t->data, error);
}

static ulpian_status set_strides(const ulpian_case *c, ulpian_role role, ulpian_desc *desc,
                                 ulpian_error *error) {
    const ulpian_case_tensor *stated = &c->t[role];
    ulpian_tensor *t = &desc->t[role];
    const char *name = ulpian_role_name(role);
    if (stated->stride_count > 0) {
        if (stated->stride_count != t->rank)
            return ulpian_fail(error, ULPIAN_INVALID, "%s has %d axes, but %s.strides has %d", name, t->rank,
                               name, stated->stride_count);
        memcpy(t->strides, stated->strides, (size_t)t->rank * sizeof *t->strides);
        return ULPIAN_OK;
    }
    const ulpian_layout layout =
        stated->has_layout ? stated->layout : ul_usual_layout(desc, t->rank, c->layout);
    const int64_t pad = stated->pad || !ul_is_large(role) ? stated->pad : c->pad;
    if (ul_layout_strides(t, layout, pad, t->strides)) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "%s is too large: its size overflows 64 bits", name);
}

/* What the line states of an output in place must agree with the input. */
static ulpian_status share_memory(const ulpian_case *c, ulpian_role role, ulpian_desc *desc,
                                  ulpian_error *error) {
    const ulpian_case_tensor *stated = &c->t[role];
    const char *name = ulpian_role_name(role);
    if (!ul_may_replace(role, stated->over))
        return ulpian_fail(error, ULPIAN_INVALID, "%s cannot be in place over that tensor", name);
    const char *over = ulpian_role_name(stated->over);
    const ulpian_tensor *input = &desc->t[stated->over];
    if (!input->dtype)
        return ulpian_fail(error, ULPIAN_INVALID, "%s cannot be in place over %s, which is absent", name,
                           over);

    ulpian_tensor *t = &desc->t[role];
    const size_t size = (size_t)input->rank * sizeof *t->dims;
    const bool laid_out = stated->has_layout || stated->pad || stated->stride_count;
    const char *differs = NULL;
    if (stated->has_shape && (t->rank != input->rank || memcmp(t->dims, input->dims, size) != 0))
        differs = "shape";
    else if (stated->dtype && stated->dtype != input->dtype)
        differs = "type";
    else if (laid_out && memcmp(t->strides, input->strides, size) != 0)
        differs = "strides";
    else if (stated->offset && stated->offset != c->t[stated->over].offset)
        differs = "offset";
    if (differs)
        return ulpian_fail(error, ULPIAN_INVALID, "%s is in place over %s, so it must have the same %s", name,
                           over, differs);
    *t = *input;
    return ULPIAN_OK;
}

static ulpian_status set_tensor(const ulpian_case *c, uint32_t present, ulpian_role role, ulpian_desc *desc,
                                ulpian_error *error) {
    const ulpian_case_tensor *stated = &c->t[role];
    ulpian_tensor *t = &desc->t[role];
    if (!stated->has_shape) UL_TRY(ul_usual_shape(desc, present, role, t, error));
    const ulpian_dtype of_case = c->dtype ? c->dtype : ULPIAN_F32;
    t->dtype = stated->dtype ? stated->dtype : ul_usual_dtype(desc, present, role, of_case);
    UL_TRY(set_strides(c, role, desc, error));
    return stated->in_place ? share_memory(c, role, desc, error) : ULPIAN_OK;
}

static ulpian_status set_tensors(const ulpian_case *c, uint32_t present, ulpian_desc *desc,
                                 ulpian_error *error) {
    const ulpian_role parameter = ul_first_parameter(present);
    const bool from_shape = parameter != ULPIAN_ROLES && c->t[parameter].has_shape;
    if (desc->axis == ULPIAN_AXIS_AUTO && !from_shape && ul_key_applies(c->op, UL_KEY_AXIS)) desc->axis = -1;

    /* Stated shapes come first, as that of dscale may decide those of the statistics before it. */
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_case_tensor *stated = &c->t[role];
        if (!(present & ULPIAN_BIT(role))) continue;
        UL_TRY(check_statement(c, role, error));
        if (!stated->has_shape) continue;
        desc->t[role] = (ulpian_tensor){.dtype = ULPIAN_F32, .rank = stated->rank};
        memcpy(desc->t[role].dims, stated->dims, (size_t)stated->rank * sizeof *stated->dims);
    }
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (present & ULPIAN_BIT(role)) UL_TRY(set_tensor(c, present, role, desc, error));
    }
    return ULPIAN_OK;
}

static ulpian_status set_blocks(ulpian_plan *plan, uint32_t present, ulpian_error *error) {
    plan->bytes = 0;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_case_tensor *stated = &plan->source.t[role];
        const ulpian_tensor *t = &plan->problem.desc.t[role];
        ulpian_block *block = &plan->blocks[role];
        *block = (ulpian_block){.owner = role};
        if (!(present & ULPIAN_BIT(role))) continue;
        if (stated->in_place) {
            *block = plan->blocks[stated->over];
            continue;
        }
        int64_t lowest = 0, bytes;
        const int64_t span = ulpian_tensor_span(t, &lowest), size = (int64_t)ulpian_dtype_size(t->dtype);
        if (ckd_add(&bytes, stated->offset, span) || ckd_mul(&bytes, bytes, size))
            return ulpian_fail(error, ULPIAN_INVALID,
                               "%s.offset=%" PRId64 " is too large: it overflows 64 bits",
                               ulpian_role_name(role), stated->offset);
        block->bytes = (size_t)bytes;
        block->origin = (size_t)((stated->offset - (span > 0 ? lowest : 0)) * size);
        if (ckd_add(&plan->bytes, plan->bytes, block->bytes)) plan->bytes = SIZE_MAX;
    }
    return ULPIAN_OK;
}

ulpian_status ulpian_case_resolve(const ulpian_case *c, ulpian_plan *plan, ulpian_error *error) {
    if (!ulpian_op_get(c->op)) return ulpian_fail(error, ULPIAN_INVALID, "%d is no operation", (int)c->op);
    if (c != &plan->source) plan->source = *c;
    ulpian_desc desc;
    set_options(c, &desc);
    const uint32_t present = find_present(c, &desc);

    UL_TRY(ul_data_validate(&c->data, error));
    UL_TRY(set_tensors(c, present, &desc, error));
    /* "eps=none" is nn.RMSNorm's default: the epsilon of the type that PyTorch computes in. */
    if (isnan(desc.eps) && ulpian_op_get(c->op)->family == ULPIAN_RMSNORM)
        plan->source.eps = desc.eps = desc.t[ULPIAN_X].dtype == ULPIAN_F64 ? DBL_EPSILON : FLT_EPSILON;
    UL_TRY(ulpian_validate(&desc, &plan->problem, error));
    UL_TRY(set_blocks(plan, present, error));
    ul_plan_vouch(plan);
    ul_plan_spell(plan);
    return ULPIAN_OK;
}

ulpian_status ulpian_plan_from_line(const char *line, ulpian_plan *plan, ulpian_error *error) {
    UL_TRY(ulpian_case_parse(line, &plan->source, error));
    return ulpian_case_resolve(&plan->source, plan, error);
}

uint64_t ulpian_plan_seed(const ulpian_plan *plan, uint64_t run_seed) {
    if (plan->source.has_seed) return plan->source.seed;
    /* 32 bits keep a replay line short, and any JSON reader holds them exactly. */
    return ul_hash_pair(run_seed, ul_hash_text(plan->line)) >> 32;
}
