/* Joins a case line, a golden file's line and the tensors in files into one problem. */
#include "cases/files/given.h"

#include "cases/files/golden.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

static ulpian_status find_golden(ul_given *given, ulpian_error *error) {
    for (const ul_archive *file = given->files; file < given->files + given->file_count; file++) {
        const char *line = ul_archive_metadata(file, UL_GOLDEN_CASE),
                   *version = ul_archive_metadata(file, UL_GOLDEN_FORMAT);
        if (!line) continue;
        if (!version || strcmp(version, UL_GOLDEN_VERSION) != 0)
            return ulpian_fail(error, ULPIAN_INVALID,
                               "%s is a golden file of format '%.20s': this release reads format %s",
                               file->file.path, version ? version : "", UL_GOLDEN_VERSION);
        if (strlen(line) != json_string_length(json_object_get(file->metadata, UL_GOLDEN_CASE)))
            return ulpian_fail(error, ULPIAN_INVALID, "the case in %s has a zero byte", file->file.path);
        if (given->golden && strcmp(line, ul_archive_metadata(given->golden, UL_GOLDEN_CASE)) != 0)
            return ulpian_fail(error, ULPIAN_INVALID, "%s and %s record different cases",
                               given->golden->file.path, file->file.path);
        if (!given->golden) given->golden = file;
    }
    return ULPIAN_OK;
}

/* A file's own line never names other files to read: resolving it refuses that. */
static ulpian_status read_recorded(ul_given *given, ulpian_error *error) {
    if (ulpian_plan_from_line(ul_archive_metadata(given->golden, UL_GOLDEN_CASE), &given->plan, error) !=
        ULPIAN_OK)
        return ulpian_fail(error, ULPIAN_INVALID, "the case in %s: %s", given->golden->file.path,
                           error->message);
    given->stated = given->plan.source;
    /* The scale in the file has leading 1s, from which the axis would be read differently. */
    given->stated.axis = given->plan.problem.desc.axis;
    return ULPIAN_OK;
}

static ulpian_status read_case(ul_given *given, const char *line, bool with_outputs, ulpian_error *error) {
    ulpian_case *c = &given->stated;
    UL_TRY(find_golden(given, error));
    if (!given->golden && !line)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "no file records a case: give one first, like 'layernorm.fwd eps=1e-6'");
    if (line) UL_TRY(ulpian_case_parse(line, c, error));
    if (!given->golden) return ULPIAN_OK;

    const ulpian_op op = c->op;
    UL_TRY(read_recorded(given, error));
    if (line && op != c->op) {
        /* The inputs of one operation can serve another. */
        given->golden = NULL;
        return ulpian_case_parse(line, c, error);
    }
    given->recorded_seed = c->has_seed;
    given->random_data = given->plan.random_data;
    /* What the golden file lacks, another file may give. */
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const bool unread = !with_outputs && ulpian_op_get(c->op)->outputs & ULPIAN_BIT(role);
        if (c->t[role].presence == ULPIAN_ABSENT && !unread) c->t[role].presence = ULPIAN_USUAL;
    }
    return line ? ulpian_case_amend(line, c, error) : ULPIAN_OK;
}

static ulpian_status refuse_missing(const ul_given *given, ulpian_role role, ulpian_error *error) {
    const char *name = ulpian_role_name(role);
    if (given->file_count == 0)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "%s has no data: give %s=FILE.npy, %s.file=DUMP, or a safetensors or .npz file",
                           name, name, name);
    char held[256] = "";
    json_t *tensors = given->files[0].tensors;
    for (void *at = json_object_iter(tensors); at && strlen(held) < sizeof held - 1;
         at = json_object_iter_next(tensors, at))
        snprintf(held + strlen(held), sizeof held - strlen(held), " %s", json_object_iter_key(at));
    return ulpian_fail(
        error, ULPIAN_INVALID,
        "%s has no data: give %s=FILE.npy, or say which tensor it is with %s.name=NAME. %s holds:%s", name,
        name, name, given->files[0].file.path, held[0] ? held : " nothing");
}

/* Kernels often keep one statistic per row in a flat array, whatever the rank of x. */
static bool is_flat_statistic(const ulpian_case_tensor *t, ulpian_role role, const ulpian_tensor *stored) {
    return ulpian_role_get_kind(role) == ULPIAN_STATISTIC && !t->has_shape && !t->stride_count &&
           (stored->rank == 1 || (stored->rank == 2 && stored->dims[1] == 1));
}

/* The case's type binds the large tensors. Parameters often have another, and statistics ignore it. */
static ulpian_status take_shape_and_type(ul_given *given, ulpian_case *c, ulpian_role role,
                                         ulpian_error *error) {
    ulpian_case_tensor *t = &c->t[role];
    ul_source *source = &given->sources[role];
    const ulpian_tensor *stored = &source->stored.tensor;
    const ulpian_role_kind kind = ulpian_role_get_kind(role);
    const bool large = kind == ULPIAN_DATA || kind == ULPIAN_OPERAND;
    ulpian_dtype wanted = t->dtype;
    if (!wanted && kind == ULPIAN_PARAMETER) wanted = given->stated.t[ULPIAN_SCALE].dtype;
    if (!wanted && (kind != ULPIAN_STATISTIC || !stored->dtype)) wanted = given->stated.dtype;
    if (!wanted && !stored->dtype && role != ULPIAN_X && role != ULPIAN_A) wanted = c->dtype;
    UL_TRY(ul_source_settle(source, role, wanted, t->dtype || large, error));

    t->dtype = stored->dtype;
    source->flat = is_flat_statistic(t, role, stored);
    if (source->flat) return ULPIAN_OK;

    const size_t size = (size_t)stored->rank * sizeof *t->dims;
    if (t->has_shape && (t->rank != stored->rank || memcmp(t->dims, stored->dims, size) != 0)) {
        const ulpian_tensor said = ulpian_tensor_packed(NULL, ULPIAN_F32, t->rank, t->dims, ULPIAN_ROW_MAJOR);
        return ulpian_fail(error, ULPIAN_INVALID, "%s has shape %s in the case, but %s in %s",
                           ulpian_role_name(role), ul_shape(&said).text, ul_shape(stored).text, source->path);
    }
    t->has_shape = true;
    t->rank = stored->rank;
    memcpy(t->dims, stored->dims, size);
    if (source->stored.column_major && !t->has_layout && !t->in_place && c->layout == ULPIAN_ROW_MAJOR) {
        t->has_layout = true;
        t->layout = ULPIAN_COLUMN_MAJOR;
    }
    return ULPIAN_OK;
}

/* States in `c` what the files say of `role`. */
static ulpian_status describe(ul_given *given, ulpian_case *c, ulpian_role role, ulpian_error *error) {
    const ulpian_op_info *info = ulpian_op_get(c->op);
    ulpian_case_tensor *t = &c->t[role];
    const ul_source *source = &given->sources[role];
    if (!source->path) {
        const bool expected = t->presence == ULPIAN_PRESENT || info->required & ULPIAN_BIT(role);
        if (expected && info->inputs & ULPIAN_BIT(role)) return refuse_missing(given, role, error);
        t->presence = ULPIAN_ABSENT;
        return ULPIAN_OK;
    }
    t->presence = ULPIAN_PRESENT;
    t->file = t->name = 0;
    /* With no c, d has nothing to be in place over. */
    t->in_place &= given->sources[t->over].path != NULL;
    if (!source->raw) UL_TRY(take_shape_and_type(given, c, role, error));
    if (!c->dtype && (role == ULPIAN_X || role == ULPIAN_A)) c->dtype = t->dtype;
    return ULPIAN_OK;
}

/* A seed and a kind of data stay in the case only while the inputs are the ones that they made. */
static bool keep_origin(const ul_given *given, ulpian_case *c) {
    bool generated = given->recorded_seed;
    for (ulpian_role role = 0; generated && role < ULPIAN_ROLES; role++) {
        const ul_source *source = &given->sources[role];
        if (source->path && ulpian_op_get(c->op)->inputs & ULPIAN_BIT(role))
            generated = source->path == given->golden->file.path && !given->stated.t[role].name;
    }
    if (generated) return true;
    c->has_seed = false;
    c->data = (ulpian_data){0};
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        c->t[role].data = c->data;
    return false;
}

static bool has_integer_data(const ulpian_desc *desc) {
    static const ulpian_role roles[] = {ULPIAN_DY, ULPIAN_A, ULPIAN_B, ULPIAN_B2, ULPIAN_C};
    for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) {
        const bool read = desc->t[roles[i]].dtype && (roles[i] != ULPIAN_C || desc->beta != 0);
        if (read && !ul_holds_integers(&desc->t[roles[i]])) return false;
    }
    return desc->t[ULPIAN_DY].dtype || desc->t[ULPIAN_A].dtype;
}

ulpian_status ul_given_open(ul_given *given, const char *line, int path_count, char *const *paths,
                            bool with_outputs, ulpian_error *error) {
    if (path_count > UL_MAX_FILES)
        return ulpian_fail(error, ULPIAN_INVALID, "give at most %d files", UL_MAX_FILES);
    const ul_archive *added;
    for (int i = 0; i < path_count; i++)
        UL_TRY(ul_given_add_file(given, paths[i], &added, error));
    const int shared_files = given->file_count;
    UL_TRY(read_case(given, line, with_outputs, error));

    ulpian_case c = given->stated;
    const ulpian_op_info *info = ulpian_op_get(c.op);
    const uint32_t sought = info->inputs | (with_outputs ? info->outputs : 0);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!(sought & ULPIAN_BIT(role))) {
            if (c.t[role].file || c.t[role].name)
                return ulpian_fail(error, ULPIAN_INVALID,
                                   "%s is an output, which `ulpian ref` computes: `ulpian check` judges one",
                                   ulpian_role_name(role));
            continue;
        }
        if (c.t[role].presence != ULPIAN_ABSENT) UL_TRY(ul_given_find(given, role, shared_files, error));
        UL_TRY(describe(given, &c, role, error));
    }
    given->random_data &= keep_origin(given, &c);
    UL_TRY(ulpian_case_resolve(&c, &given->plan, error));

    ulpian_desc desc = given->plan.problem.desc;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (given->sources[role].path)
            UL_TRY(ul_source_place(&given->sources[role], role, &given->plan.blocks[role], &desc.t[role],
                                   error));
    }
    given->integer_data = with_outputs && has_integer_data(&desc);
    UL_TRY(ulpian_validate(&desc, &given->problem, error));
    return with_outputs && given->problem.outputs ? ul_given_refuse_misnamed(given, shared_files, error)
                                                  : ULPIAN_OK;
}

ulpian_status ul_given_upload(ul_given *given, const ulpian_device *device, ulpian_error *error) {
    if (!device->gpu) return ULPIAN_OK;
    given->device = *device;
    ulpian_desc desc = given->problem.desc;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ulpian_tensor *t = &desc.t[role];
        int64_t lowest;
        const int64_t span = given->sources[role].path ? ulpian_tensor_span(t, &lowest) : 0;
        if (span == 0) continue;
        const size_t size = ulpian_dtype_size(t->dtype), origin = (size_t)-lowest * size;
        UL_TRY(ulpian_alloc(device, (size_t)span * size, &given->on_device[role], error));
        UL_TRY(ulpian_memcpy(device, given->on_device[role], (char *)t->data - origin, (size_t)span * size,
                             error));
        t->data = (char *)given->on_device[role] + origin;
    }
    return ulpian_validate(&desc, &given->problem, error);
}

void ul_given_close(ul_given *given) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ul_unmap(&given->sources[role].own);
        free(given->sources[role].copy);
        if (given->on_device[role]) ulpian_free(&given->device, given->on_device[role]);
    }
    for (int i = 0; i < given->file_count; i++)
        ul_archive_close(&given->files[i]);
}
