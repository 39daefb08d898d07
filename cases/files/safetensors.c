/* The safetensors format: the header's length in 8 bytes, a JSON header, and the tensors' bytes end to end.
 */
#include "cases/files/stored.h"
#include "cases/text.h"
#include "core/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MAX_VALUES = 500000 };

/* A file may hold other types too, in tensors that go unused. */
static const struct {
    const char *name;
    size_t bytes;
    ulpian_dtype dtype;
} types[] = {{"F64", 8, ULPIAN_F64},   {"F32", 4, ULPIAN_F32},  {"F16", 2, ULPIAN_F16},
             {"BF16", 2, ULPIAN_BF16}, {"U16", 2, ULPIAN_NONE}, {"I16", 2, ULPIAN_NONE}};

typedef struct {
    const char *name, *type;
    json_t *shape;
    json_int_t begin, end;
} entry;

const char *ul_safetensors_type_name(ulpian_dtype dtype) {
    int type = 0;
    while (types[type].dtype != dtype)
        type++;
    return types[type].name;
}

static ulpian_status read_entry(const ul_archive *self, const char *name, entry *e, ulpian_error *error) {
    *e = (entry){.name = name};
    size_t type_length;
    bool valid = json_unpack(json_object_get(self->tensors, name), "{s:s%, s:o, s:[II!]}", "dtype", &e->type,
                             &type_length, "shape", &e->shape, "data_offsets", &e->begin, &e->end) == 0 &&
                 strlen(e->type) == type_length && json_is_array(e->shape) && e->begin >= 0 &&
                 e->begin <= e->end;
    for (size_t i = 0; valid && i < json_array_size(e->shape); i++) {
        const json_t *extent = json_array_get(e->shape, i);
        valid = json_is_integer(extent) && json_integer_value(extent) >= 0;
    }
    if (valid) return ULPIAN_OK;
    return ulpian_fail(
        error, ULPIAN_INVALID,
        "%s has a damaged header: '%.80s' needs a dtype, a shape of sizes, and two rising data_offsets",
        self->file.path, name);
}

static int by_place(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

/* The format allows no gap and no overlap. */
static ulpian_status check_places(const ul_archive *self, entry *entries, ulpian_error *error) {
    size_t count = 0;
    for (void *at = json_object_iter(self->tensors); at; at = json_object_iter_next(self->tensors, at))
        UL_TRY(read_entry(self, json_object_iter_key(at), &entries[count++], error));
    qsort(entries, count, sizeof *entries, by_place);

    json_int_t end = 0;
    for (size_t i = 0; i < count; end = entries[i++].end) {
        if (entries[i].begin != end)
            return ulpian_fail(error, ULPIAN_INVALID, "%s has a damaged header: '%.80s' %s", self->file.path,
                               entries[i].name,
                               entries[i].begin < end ? "overlaps another tensor" : "starts after a gap");
    }
    const size_t held = self->file.size - self->data_start;
    if ((size_t)end == held) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "%s %s: its header describes %zu bytes of data, and it has %zu",
                       self->file.path, (size_t)end > held ? "is truncated" : "is too long", (size_t)end,
                       held);
}

/* A JSON value takes up to 80 times its text in memory. */
static size_t most_values(const unsigned char *text, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    return count;
}

ulpian_status ul_safetensors_open(ul_archive *self, ulpian_error *error) {
    const ul_mapping *file = &self->file;
    if (file->size <= LENGTH_BYTES || file->data[LENGTH_BYTES] != '{')
        return ul_refuse_format(file, "safetensors", error);
    const uint64_t length = ul_little_endian(file->data, LENGTH_BYTES);
    if (length > UL_MAX_SAFETENSORS_HEADER)
        return ulpian_fail(error, ULPIAN_INVALID, "%s claims a header of %" PRIu64 " bytes: the limit is %d",
                           file->path, length, UL_MAX_SAFETENSORS_HEADER);
    self->data_start = LENGTH_BYTES + length;
    if (file->size < self->data_start)
        return ulpian_fail(error, ULPIAN_INVALID, "%s is truncated: it ends inside its header", file->path);

    if (most_values(file->data + LENGTH_BYTES, length) > MAX_VALUES)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "%s has a header of more than %d values, which is the limit", file->path,
                           MAX_VALUES);

    json_error_t fault;
    self->tensors = json_loadb((const char *)file->data + LENGTH_BYTES, length,
                               JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    if (!self->tensors)
        return ulpian_fail(error, ULPIAN_INVALID, "%s has a damaged header: %s", file->path,
                           fault.text[0] ? fault.text : "it does not fit in memory");
    self->metadata = json_incref(json_object_get(self->tensors, "__metadata__"));
    json_object_del(self->tensors, "__metadata__");

    entry *entries = calloc(json_object_size(self->tensors) + 1, sizeof *entries);
    if (!entries) return ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory for the header of %s", file->path);
    const ulpian_status status = check_places(self, entries, error);
    free(entries);
    return status;
}

ulpian_status ul_safetensors_read(const ul_archive *self, const char *name, ul_stored *stored,
                                  ulpian_error *error) {
    const char *path = self->file.path;
    entry e;
    UL_TRY(read_entry(self, name, &e, error));
    int type = 0;
    while (type < UL_LENGTH(types) && strcmp(e.type, types[type].name) != 0)
        type++;
    if (type == UL_LENGTH(types))
        return ulpian_fail(error, ULPIAN_INVALID,
                           "'%.80s' in %s has the type %.20s: it must be F64, F32, F16 or BF16", name, path,
                           e.type);
    if (json_array_size(e.shape) > ULPIAN_MAX_RANK)
        return ulpian_fail(error, ULPIAN_INVALID, "'%.80s' in %s has rank %zu: the limit is %d", name, path,
                           json_array_size(e.shape), ULPIAN_MAX_RANK);

    const int rank = (int)json_array_size(e.shape);
    int64_t dims[ULPIAN_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++)
        dims[i] = json_integer_value(json_array_get(e.shape, (size_t)i));
    *stored = (ul_stored){0};
    if (!ul_packed_bytes(rank, dims, types[type].bytes, &stored->bytes) ||
        stored->bytes != (size_t)(e.end - e.begin))
        return ulpian_fail(error, ULPIAN_INVALID,
                           "%s has a damaged header: the shape and type of '%.80s' do not fit its %zu bytes",
                           path, name, (size_t)(e.end - e.begin));
    void *data = (void *)(self->file.data + self->data_start + e.begin);
    stored->tensor = ulpian_tensor_packed(data, types[type].dtype, rank, dims, ULPIAN_ROW_MAJOR);
    return ULPIAN_OK;
}
