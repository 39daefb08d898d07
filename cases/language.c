#include "cases/language.h"

#include "cases/text.h"

#include <math.h>
#include <stdckdint.h>
#include <string.h>

const char *const ul_key_names[UL_KEYS] = {
    [UL_KEY_DTYPE] = "dtype", [UL_KEY_LAYOUT] = "layout",     [UL_KEY_PAD] = "pad",
    [UL_KEY_DATA] = "data",   [UL_KEY_INPLACE] = "inplace",   [UL_KEY_SEED] = "seed",
    [UL_KEY_EPS] = "eps",     [UL_KEY_AXIS] = "axis",         [UL_KEY_MODE] = "mode",
    [UL_KEY_ACT] = "act",     [UL_KEY_MOMENTUM] = "momentum", [UL_KEY_RUNNING] = "running",
    [UL_KEY_EQ] = "eq",       [UL_KEY_ALPHA] = "alpha",       [UL_KEY_BETA] = "beta",
};
const char *const ul_mode_names[2] = {[ULPIAN_SPATIAL] = "spatial",
                                      [ULPIAN_PER_ACTIVATION] = "per-activation"};
const char *const ul_running_names[2] = {[ULPIAN_RUNNING_TORCH] = "torch", [ULPIAN_RUNNING_ONNX] = "onnx"};

bool ul_key_applies(ulpian_op op, ul_key key) {
    const ulpian_op_info *info = ulpian_op_get(op);
    switch (key) {
    case UL_KEY_EPS: return info->family != ULPIAN_EINSUM;
    case UL_KEY_AXIS: return info->family == ULPIAN_LAYERNORM || info->family == ULPIAN_RMSNORM;
    case UL_KEY_MODE:
    case UL_KEY_ACT: return info->family == ULPIAN_BATCHNORM;
    case UL_KEY_MOMENTUM:
    case UL_KEY_RUNNING: return info->inputs & ULPIAN_BIT(ULPIAN_RUNNING_MEAN);
    case UL_KEY_EQ:
    case UL_KEY_ALPHA:
    case UL_KEY_BETA: return info->family == ULPIAN_EINSUM;
    default: return true;
    }
}

/* The name for any rank, then those for ranks 3, 4 and 5. */
static const char *const layout_names[UL_NAMED_LAYOUTS][4] = {
    [ULPIAN_ROW_MAJOR] = {"row-major", "ncl", "nchw", "ncdhw"},
    [ULPIAN_CHANNEL_LAST] = {"channel-last", "nlc", "nhwc", "ndhwc"},
    [ULPIAN_COLUMN_MAJOR] = {"column-major"},
};

const char *ul_layout_word(ulpian_layout layout, int rank) {
    const bool by_rank = rank >= 3 && rank <= 5 && layout_names[layout][rank - 2];
    return layout_names[layout][by_rank ? rank - 2 : 0];
}

int ul_layout_from_word(const char *name) {
    for (int layout = 0; layout < UL_NAMED_LAYOUTS; layout++) {
        if (ul_find_word(name, layout_names[layout], UL_LENGTH(layout_names[layout])) >= 0) return layout;
    }
    return -1;
}

ulpian_role ul_first_role(ulpian_op op) {
    return (ulpian_role)__builtin_ctz(ulpian_op_get(op)->inputs);
}

bool ul_is_large(ulpian_role role) {
    const ulpian_role_kind kind = ulpian_role_get_kind(role);
    return kind == ULPIAN_DATA || kind == ULPIAN_OPERAND;
}

bool ul_usually_present(const ulpian_desc *desc, uint32_t present, ulpian_role role) {
    const bool inference = desc->op == ULPIAN_BATCHNORM_INFER;
    const char *comma = strchr(desc->eq, ',');
    switch (role) {
    case ULPIAN_VAR: return inference && !(present & ULPIAN_BIT(ULPIAN_RSTD));
    case ULPIAN_RSTD: return !(present & ULPIAN_BIT(ULPIAN_VAR));
    case ULPIAN_BIAS: return !ulpian_op_get(desc->op)->backward || desc->act != ULPIAN_ACT_NONE;
    case ULPIAN_NEXT_RUNNING_MEAN: return present & ULPIAN_BIT(ULPIAN_RUNNING_MEAN);
    case ULPIAN_NEXT_RUNNING_VAR: return present & ULPIAN_BIT(ULPIAN_RUNNING_VAR);
    case ULPIAN_B: return comma || !desc->eq[0];
    case ULPIAN_B2: return comma && strchr(comma + 1, ',');
    default: return true;
    }
}

ulpian_role ul_first_parameter(uint32_t present) {
    for (; present; present &= present - 1) {
        const ulpian_role role = (ulpian_role)__builtin_ctz(present);
        if (ulpian_role_get_kind(role) == ULPIAN_PARAMETER) return role;
    }
    return ULPIAN_ROLES;
}

ulpian_status ul_usual_shape(const ulpian_desc *desc, uint32_t present, ulpian_role role,
                             ulpian_tensor *shape, ulpian_error *error) {
    const ulpian_role_kind kind = ulpian_role_get_kind(role);
    const bool like_parameters =
        kind == ULPIAN_PARAMETER ||
        (kind == ULPIAN_STATISTIC && ulpian_op_get(desc->op)->family == ULPIAN_BATCHNORM);
    const ulpian_role model = like_parameters ? ul_first_parameter(present) : ULPIAN_ROLES;
    if (model >= role) return ulpian_derive_shape(desc, role, shape, error);
    shape->rank = desc->t[model].rank;
    memcpy(shape->dims, desc->t[model].dims, sizeof shape->dims);
    return ULPIAN_OK;
}

ulpian_dtype ul_usual_dtype(const ulpian_desc *desc, uint32_t present, ulpian_role role,
                            ulpian_dtype of_case) {
    const ulpian_role_kind kind = ulpian_role_get_kind(role);
    if (kind == ULPIAN_STATISTIC) return desc->t[ULPIAN_X].dtype == ULPIAN_F64 ? ULPIAN_F64 : ULPIAN_F32;
    const ulpian_role model = kind == ULPIAN_PARAMETER ? ul_first_parameter(present) : ULPIAN_ROLES;
    return model < role ? desc->t[model].dtype : of_case;
}

ulpian_layout ul_usual_layout(const ulpian_desc *desc, int rank, ulpian_layout of_case) {
    /* In a parameter or a statistic that has dropped axes, axis 1 is not the channel. */
    const bool dropped = desc->op != ULPIAN_CONTRACTION && rank != desc->t[ULPIAN_X].rank;
    return of_case == ULPIAN_CHANNEL_LAST && dropped ? ULPIAN_ROW_MAJOR : of_case;
}

/* The axis that is `depth` places out from the innermost. */
static int axis_at(ulpian_layout layout, int rank, int depth) {
    if (layout == ULPIAN_COLUMN_MAJOR) return depth;
    if (layout == ULPIAN_ROW_MAJOR || depth == rank - 1) return rank - 1 - depth;
    return depth == 0 ? 1 : rank - depth;
}

bool ul_layout_strides(const ulpian_tensor *shape, ulpian_layout layout, int64_t pad, int64_t *strides) {
    int64_t stride = 1;
    for (int depth = 0; depth < shape->rank; depth++) {
        const int axis = axis_at(layout, shape->rank, depth);
        strides[axis] = stride;
        if (shape->dims[axis] > 1 && ckd_mul(&stride, stride, shape->dims[axis])) return false;
        if (depth == 0 && ckd_add(&stride, stride, pad)) return false;
    }
    return true;
}

typedef enum { NO_PARAMETER, ANY_NUMBER, ABOVE_ZERO, SHARE, COUNT } parameter_rule;

static const struct {
    const char *name;
    parameter_rule rule;
    double usual;
} data_kinds[ULPIAN_DATA_KINDS] = {
    [ULPIAN_DATA_USUAL] = {"uniform", ABOVE_ZERO, 1},
    [ULPIAN_DATA_UNIFORM] = {"uniform", ABOVE_ZERO, 1},
    [ULPIAN_DATA_NORMAL] = {"normal", ABOVE_ZERO, 1},
    [ULPIAN_DATA_POSITIVE] = {"positive", ABOVE_ZERO, 1},
    [ULPIAN_DATA_OFFSET] = {"offset", ANY_NUMBER, 1000},
    [ULPIAN_DATA_TINY] = {"tiny", ABOVE_ZERO, 1},
    [ULPIAN_DATA_LARGE] = {"large", ABOVE_ZERO, 1000},
    [ULPIAN_DATA_OUTLIERS] = {"outliers", SHARE, 0.01},
    [ULPIAN_DATA_CONSTANT] = {"constant", ANY_NUMBER, NAN},
    [ULPIAN_DATA_EXACT] = {"exact", SHARE, NAN},
    [ULPIAN_DATA_SUBNORMAL] = {"subnormal", NO_PARAMETER, NAN},
    [ULPIAN_DATA_SPECIAL] = {"special", SHARE, NAN},
    [ULPIAN_DATA_SORTED] = {"sorted", NO_PARAMETER, NAN},
    [ULPIAN_DATA_SPIKE] = {"spike", NO_PARAMETER, NAN},
    [ULPIAN_DATA_RELU] = {"relu", ABOVE_ZERO, 1},
    [ULPIAN_DATA_SOFTMAX] = {"softmax", NO_PARAMETER, NAN},
    [ULPIAN_DATA_PERIODIC] = {"periodic", COUNT, 2},
    [ULPIAN_DATA_GRAM] = {"gram", NO_PARAMETER, NAN},
};

const char *ulpian_data_name(ulpian_data_kind kind) {
    return (unsigned)kind < ULPIAN_DATA_KINDS ? data_kinds[kind].name : NULL;
}

double ul_data_parameter(const ulpian_data *data, ulpian_dtype of_case) {
    if (data->has_parameter) return data->parameter;
    /* Around 1000, bf16 values are 4 deviations apart. */
    if (data->kind == ULPIAN_DATA_OFFSET && of_case == ULPIAN_BF16) return 100;
    return data_kinds[data->kind].usual;
}

ulpian_status ul_data_validate(const ulpian_data *data, ulpian_error *error) {
    const char *name = ulpian_data_name(data->kind);
    if (!name) return ulpian_fail(error, ULPIAN_INVALID, "%d is no kind of data", (int)data->kind);
    if (!data->has_parameter) return ULPIAN_OK;

    const parameter_rule rule = data_kinds[data->kind].rule;
    if (rule == NO_PARAMETER) return ulpian_fail(error, ULPIAN_INVALID, "%s data takes no number", name);
    if (!(fabs(data->parameter) <= 1e100))
        return ulpian_fail(error, ULPIAN_INVALID, "%s data needs a number within 1e100 of 0", name);
    if (rule != ANY_NUMBER && data->parameter <= 0)
        return ulpian_fail(error, ULPIAN_INVALID, "%s data needs a number above 0", name);
    if (rule == SHARE && data->parameter > 1)
        return ulpian_fail(error, ULPIAN_INVALID, "%s data needs a share, which is at most 1", name);
    if (rule == COUNT && data->parameter != floor(data->parameter))
        return ulpian_fail(error, ULPIAN_INVALID, "%s data needs a whole number", name);
    return ULPIAN_OK;
}
