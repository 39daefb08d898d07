/* Reads einsum notation, and sorts its modes into batch, M, N and K. */
#include "core/geometry.h"
#include "core/overlap.h"
#include "core/scalar.h"
#include "core/space.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>

static const char MATMUL[] = "...mk,...kn->...mn";

/* A label is its letter, or 1 + j for the axis under "..." that is j from the right. */
enum { MAX_FACTORS = 3, LABELS = 128 };

typedef struct {
    int rank;
    unsigned char label[ULPIAN_MAX_RANK];
} subscripts;

typedef struct {
    const char *eq;
    int factors;
    subscripts factor[MAX_FACTORS], output;
    int dots; /* the most axes under any "..." */
    int uses[LABELS];
    bool kept[LABELS];
    int64_t extent[LABELS];
} equation;

static bool is_letter(int c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static ulpian_status too_many_modes(const equation *e, ulpian_error *error) {
    return ulpian_fail(error, ULPIAN_INVALID, "eq is '%s': a tensor may have at most %d modes", e->eq,
                       ULPIAN_MAX_RANK);
}

/* Reads the letters of one term. `*dots_at` is where "..." stands among them, or -1. */
static ulpian_status read_term(const equation *e, const char **cursor, subscripts *term, int *dots_at,
                               ulpian_error *error) {
    const char *at = *cursor;
    term->rank = 0;
    *dots_at = -1;
    for (; *at && *at != ',' && strncmp(at, "->", 2) != 0; at++) {
        if (is_letter(*at)) {
            if (term->rank == ULPIAN_MAX_RANK) return too_many_modes(e, error);
            term->label[term->rank++] = (unsigned char)*at;
        } else if (strncmp(at, "...", 3) == 0 && *dots_at < 0) {
            *dots_at = term->rank;
            at += 2;
        } else if (*at != ' ') {
            return ulpian_fail(error, ULPIAN_INVALID,
                               "eq is '%s': character %d must be a letter, ',', '->' or a term's one '...'",
                               e->eq, (int)(at - e->eq) + 1);
        }
    }
    *cursor = at;
    return ULPIAN_OK;
}

static void expand_dots(subscripts *term, int at, int count) {
    memmove(term->label + at + count, term->label + at, (size_t)(term->rank - at));
    for (int i = 0; i < count; i++)
        term->label[at + i] = (unsigned char)(count - i);
    term->rank += count;
}

static ulpian_status read_factor(equation *e, const ulpian_desc *desc, const char **cursor,
                                 ulpian_error *error) {
    if (e->factors == MAX_FACTORS)
        return ulpian_fail(error, ULPIAN_INVALID, "eq is '%s': it may have at most three factors", e->eq);
    const ulpian_role role = ULPIAN_A + e->factors;
    const ulpian_tensor *tensor = &desc->t[role];
    subscripts *term = &e->factor[e->factors++];
    int dots_at;
    UL_TRY(read_term(e, cursor, term, &dots_at, error));
    if (!ul_has(desc, role))
        return ulpian_fail(error, ULPIAN_INVALID, "%s is absent: eq '%s' needs it", ulpian_role_name(role),
                           e->eq);
    if (dots_at < 0 ? tensor->rank != term->rank : tensor->rank < term->rank)
        return ulpian_fail(error, ULPIAN_INVALID, "%s has shape %s (rank %d): eq '%s' gives it %d modes",
                           ulpian_role_name(role), ul_shape(tensor).text, tensor->rank, e->eq, term->rank);
    if (dots_at >= 0) {
        e->dots = (int)ul_greater(e->dots, tensor->rank - term->rank);
        expand_dots(term, dots_at, tensor->rank - term->rank);
    }
    for (int i = 0; i < term->rank; i++)
        e->uses[term->label[i]]++;
    return ULPIAN_OK;
}

static ulpian_status read_output(equation *e, const char *cursor, ulpian_error *error) {
    subscripts *term = &e->output;
    int dots_at = 0;
    if (*cursor) {
        cursor += 2;
        UL_TRY(read_term(e, &cursor, term, &dots_at, error));
        if (*cursor)
            return ulpian_fail(error, ULPIAN_INVALID, "eq is '%s': one term must follow one '->'", e->eq);
    } else {
        /* As in NumPy: without "->", the letters that stand once, in alphabetical order. */
        for (int label = 'A'; label < LABELS; label++) {
            if (e->uses[label] != 1) continue;
            if (term->rank == ULPIAN_MAX_RANK) return too_many_modes(e, error);
            term->label[term->rank++] = (unsigned char)label;
        }
    }
    if (dots_at >= 0) {
        if (term->rank + e->dots > ULPIAN_MAX_RANK) return too_many_modes(e, error);
        expand_dots(term, dots_at, e->dots);
    }
    for (int i = 0; i < term->rank; i++) {
        const int label = term->label[i];
        if (!e->uses[label] || e->kept[label])
            return ulpian_fail(error, ULPIAN_INVALID, "eq is '%s': the output mode '%c' %s", e->eq, label,
                               e->kept[label] ? "must stand only once in the output" : "is in no factor");
        e->kept[label] = true;
    }
    return ULPIAN_OK;
}

/* An extent of 1 broadcasts between factors along a batch mode, and along nothing else. */
static ulpian_status find_extents(equation *e, const ulpian_desc *desc, ulpian_error *error) {
    ulpian_role source[LABELS];
    for (int label = 0; label < LABELS; label++)
        e->extent[label] = -1;
    for (int f = 0; f < e->factors; f++) {
        const ulpian_role role = ULPIAN_A + f;
        const subscripts *term = &e->factor[f];
        for (int i = 0; i < term->rank; i++) {
            const int label = term->label[i];
            const int first =
                (int)((const unsigned char *)memchr(term->label, label, (size_t)i + 1) - term->label);
            const int64_t extent = desc->t[role].dims[i];
            const int64_t known = first < i ? desc->t[role].dims[first] : e->extent[label];
            const bool broadcasts =
                first == i && (e->kept[label] || !is_letter(label)) && (known == 1 || extent == 1);
            if (known >= 0 && known != extent && !broadcasts) {
                char mode[4] = "...";
                if (is_letter(label)) snprintf(mode, sizeof mode, "%c", label);
                return ulpian_fail(error, ULPIAN_INVALID,
                                   "mode '%s' has extent %" PRId64 " in %s and %" PRId64
                                   " in %s: a mode must have one extent",
                                   mode, known, ulpian_role_name(first < i ? role : source[label]), extent,
                                   ulpian_role_name(role));
            }
            if (e->extent[label] < 0 || extent != 1) {
                e->extent[label] = extent;
                source[label] = role;
            }
        }
    }
    return ULPIAN_OK;
}

static ulpian_status read_equation(equation *e, const ulpian_desc *desc, ulpian_error *error) {
    memset(e, 0, sizeof *e);
    if (!memchr(desc->eq, 0, sizeof desc->eq))
        return ulpian_fail(error, ULPIAN_INVALID, "eq is too long: the limit is %d characters",
                           ULPIAN_MAX_EQ - 1);
    const char *cursor = e->eq = desc->eq[0] ? desc->eq : MATMUL;
    UL_TRY(read_factor(e, desc, &cursor, error));
    while (*cursor == ',') {
        cursor++;
        UL_TRY(read_factor(e, desc, &cursor, error));
    }
    for (ulpian_role role = ULPIAN_A + e->factors; role <= ULPIAN_B2; role++)
        if (ul_has(desc, role))
            return ulpian_fail(error, ULPIAN_INVALID, "%s is given: eq '%s' has no factor for it",
                               ulpian_role_name(role), e->eq);
    UL_TRY(read_output(e, cursor, error));
    return find_extents(e, desc, error);
}

static void output_shape(const equation *e, ulpian_tensor *shape) {
    shape->rank = e->output.rank;
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = e->extent[e->output.label[i]];
}

ulpian_status ul_einsum_shape(const ulpian_desc *desc, ulpian_tensor *shape, ulpian_error *error) {
    equation e;
    UL_TRY(read_equation(&e, desc, error));
    output_shape(&e, shape);
    return ULPIAN_OK;
}

/* Gives each label of `term` an axis, and returns the set of them in `*mask`. */
static ulpian_status enter(ulpian_problem *problem, const equation *e, const subscripts *term,
                           ulpian_role role, int *axis_of, uint32_t *mask, ulpian_error *error) {
    ulpian_space *axes = &problem->axes;
    const ulpian_tensor *tensor = &problem->desc.t[role];
    for (int i = 0; i < term->rank; i++) {
        const int label = term->label[i];
        if (axis_of[label] < 0) {
            if (axes->rank == ULPIAN_MAX_AXES)
                return ulpian_fail(error, ULPIAN_INVALID, "eq is '%s': it may have at most %d distinct modes",
                                   e->eq, ULPIAN_MAX_AXES);
            axes->axis[axis_of[label] = axes->rank++] = (ulpian_axis){.extent = e->extent[label]};
        }
        problem->modes[role - ULPIAN_A][i] = (uint8_t)axis_of[label];
        *mask |= UINT32_C(1) << axis_of[label];
        if (ul_has(&problem->desc, role) && tensor->dims[i] > 1)
            axes->axis[axis_of[label]].stride[role] += tensor->strides[i];
    }
    return ULPIAN_OK;
}

static ulpian_status count_terms(ulpian_space *axes, const equation *e, ulpian_error *error) {
    int64_t work = 1;
    axes->count = 1;
    for (int i = 0; i < axes->rank; i++) {
        if (ckd_mul(&work, work, ul_greater(axes->axis[i].extent, 1)) || work > INT64_C(1) << 60)
            return ulpian_fail(error, ULPIAN_INVALID,
                               "eq is '%s': the product of its extents overflows the limit of 2^60", e->eq);
        axes->count *= axes->axis[i].extent;
    }
    return ULPIAN_OK;
}

ulpian_status ul_einsum_geometry(ulpian_problem *problem, ulpian_error *error) {
    ulpian_desc *desc = &problem->desc;
    if (!isfinite(desc->alpha) || !isfinite(desc->beta))
        return ulpian_fail(error, ULPIAN_INVALID, "alpha is %g and beta is %g: both must be finite",
                           desc->alpha, desc->beta);
    if (desc->beta != 0 && !ul_has(desc, ULPIAN_C))
        return ulpian_fail(error, ULPIAN_INVALID, "c is absent: beta is %g, so it is needed", desc->beta);
    equation e;
    UL_TRY(read_equation(&e, desc, error));
    ulpian_tensor shape;
    output_shape(&e, &shape);
    for (ulpian_role role = ULPIAN_C; role <= ULPIAN_D; role++)
        if (ul_has(desc, role) && !ul_same_shape(&desc->t[role], &shape))
            return ulpian_fail(error, ULPIAN_INVALID, "%s has shape %s: eq '%s' gives the output shape %s",
                               ulpian_role_name(role), ul_shape(&desc->t[role]).text, e.eq,
                               ul_shape(&shape).text);

    int axis_of[LABELS];
    memset(axis_of, -1, sizeof axis_of);
    uint32_t kept = 0;
    uint32_t left = 0;
    uint32_t right = 0;
    problem->axes.rank = 0;
    problem->factors = e.factors;
    UL_TRY(enter(problem, &e, &e.output, ULPIAN_D, axis_of, &kept, error));
    UL_TRY(enter(problem, &e, &e.output, ULPIAN_C, axis_of, &kept, error));
    for (int f = 0; f < e.factors; f++)
        UL_TRY(enter(problem, &e, &e.factor[f], ULPIAN_A + f, axis_of, f ? &right : &left, error));
    UL_TRY(count_terms(&problem->axes, &e, error));
    problem->reduced = (left | right) & ~kept;
    ul_space_select(&problem->batch, &problem->axes, kept & left & right);
    ul_space_select(&problem->m, &problem->axes, kept & ~right);
    ul_space_select(&problem->n, &problem->axes, kept & ~left);
    ul_space_select(&problem->k, &problem->axes, problem->reduced);
    if (!desc->eq[0]) memcpy(desc->eq, MATMUL, sizeof MATMUL);
    return ULPIAN_OK;
}
