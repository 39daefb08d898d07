/*
 * A tensor under the wrong name is not used, and its role counts as absent. An output would then go unjudged
 * while the check passes, so a tensor that looks like an absent one is refused until the case says which it
 * is.
 */
#include "cases/files/given.h"
#include "cases/files/golden.h"
#include "cases/text.h"

#include <string.h>

bool ul_given_uses(const ul_given *given, const ul_archive *file, const char *name) {
    for (const ul_source *source = given->sources; source < given->sources + ULPIAN_ROLES; source++) {
        if (source->path == file->file.path && strcmp(source->name, name) == 0) return true;
    }
    return false;
}

/* Whether the tensor has just the name of a role that another file gives, or that the case calls none. */
static bool is_replaced(const ul_given *given, const char *name) {
    const ulpian_role role = ulpian_role_from_name(name);
    return role != ULPIAN_ROLES && strcmp(name, ulpian_role_name(role)) == 0 &&
           (given->sources[role].path || given->stated.t[role].presence == ULPIAN_ABSENT);
}

/* The roles that were not found, and that the case does not call none. */
static uint32_t missing_roles(const ul_given *given) {
    const ulpian_problem *problem = &given->problem;
    uint32_t missing =
        (problem->info->inputs | problem->info->outputs) & ~(problem->inputs | problem->outputs);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (given->stated.t[role].presence == ULPIAN_ABSENT) missing &= ~ULPIAN_BIT(role);
    return missing;
}

/* Those of `missing` that a kernel with these inputs could have written beside the outputs that are given. */
static uint32_t possible_outputs(const ulpian_problem *problem, uint32_t missing) {
    missing &= problem->info->outputs & ~ULPIAN_BIT(ULPIAN_VAR);
    if (problem->outputs & ULPIAN_BIT(ULPIAN_VAR)) missing &= ~ULPIAN_BIT(ULPIAN_RSTD);
    if (!(problem->inputs & ULPIAN_BIT(ULPIAN_RUNNING_MEAN)))
        missing &= ~ULPIAN_BIT(ULPIAN_NEXT_RUNNING_MEAN);
    if (!(problem->inputs & ULPIAN_BIT(ULPIAN_RUNNING_VAR))) missing &= ~ULPIAN_BIT(ULPIAN_NEXT_RUNNING_VAR);
    return missing;
}

/* The outputs among `roles` that have as many elements as the tensor, if that has a type which they can have.
 */
static uint32_t of_same_size(const ulpian_problem *problem, uint32_t roles, const ul_archive *file,
                             const char *name) {
    ul_stored stored;
    if (!roles || ul_archive_read(file, name, &stored, NULL, NULL) != ULPIAN_OK) return 0;
    const size_t elements = stored.bytes / (stored.tensor.dtype ? ulpian_dtype_size(stored.tensor.dtype) : 2);
    uint32_t same = 0;
    /* A single number, such as a saved eps, looks like any statistic of one row. */
    for (ulpian_role role = 0; role < ULPIAN_ROLES && elements > 1; role++) {
        ulpian_tensor shape;
        if (roles & ULPIAN_BIT(role) &&
            ulpian_derive_shape(&problem->desc, role, &shape, NULL) == ULPIAN_OK &&
            (size_t)ulpian_tensor_elements(&shape) == elements)
            same |= ULPIAN_BIT(role);
    }
    return same;
}

/* The absent roles that an unused tensor may have been meant as. */
static uint32_t likely_roles(const ul_given *given, const ul_archive *file, const char *name, bool shared) {
    const ulpian_problem *problem = &given->problem;
    const uint32_t missing = missing_roles(given);
    const ulpian_role named = ulpian_role_from_name(name); /* in any letter case */
    const uint32_t by_name = named == ULPIAN_ROLES ? 0 : missing & ULPIAN_BIT(named);
    if (by_name && (shared || by_name & problem->info->outputs)) return by_name;
    /* The main output comes last among the roles. */
    const uint32_t main_output = ULPIAN_BIT(31 - __builtin_clz(problem->info->outputs));
    if (missing & main_output) return main_output;
    /* A file that is named for one tensor, such as a checkpoint, holds others of every size. */
    if (!shared || named != ULPIAN_ROLES) return 0;
    return of_same_size(problem, possible_outputs(problem, missing), file, name);
}

static ulpian_status refuse(uint32_t roles, const ul_archive *file, const char *name, bool shared,
                            ulpian_error *error) {
    char absent[256];
    ul_writer writer = ul_writer_on(absent, sizeof absent);
    for (uint32_t left = roles; left; left &= left - 1) {
        ul_put(&writer, " ");
        ul_put(&writer, ulpian_role_name((ulpian_role)__builtin_ctz(left)));
        ul_put(&writer, "=none");
    }
    const char *role = ulpian_role_name((ulpian_role)__builtin_ctz(roles));
    return ulpian_fail(
        error, ULPIAN_INVALID,
        "%s is not given, and '%.80s' in %s is not used: if they are the same, add %s.name=%.80s%s "
        "to the case. If not, add%s",
        role, name, file->file.path, role, name, shared ? "" : " and its file", absent);
}

ulpian_status ul_given_refuse_misnamed(const ul_given *given, int shared_files, ulpian_error *error) {
    static const char reference[] = "ref.";
    for (const ul_archive *file = given->files; file < given->files + given->file_count; file++) {
        const bool shared = file < given->files + shared_files;
        const bool golden = ul_archive_metadata(file, UL_GOLDEN_CASE);
        for (void *at = json_object_iter(file->tensors); at; at = json_object_iter_next(file->tensors, at)) {
            const char *name = json_object_iter_key(at);
            if (ul_given_uses(given, file, name) || is_replaced(given, name)) continue;
            if (golden && strncmp(name, reference, strlen(reference)) == 0) continue;
            const uint32_t roles = likely_roles(given, file, name, shared);
            if (roles) return refuse(roles, file, name, shared, error);
        }
    }
    return ULPIAN_OK;
}
