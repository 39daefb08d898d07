/* Finds each tensor's file, and its place there. */
#include "cases/files/given.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

ulpian_status ul_given_add_file(ul_given *given, const char *path, const ul_archive **file,
                                ulpian_error *error) {
    for (*file = given->files; *file < given->files + given->file_count; ++*file) {
        if (strcmp((*file)->file.path, path) == 0) return ULPIAN_OK;
    }
    return ul_archive_open(&given->files[given->file_count++], path, error);
}

static bool are_equal(const ul_stored *a, const ul_stored *b) {
    return a->tensor.dtype == b->tensor.dtype && a->tensor.rank == b->tensor.rank &&
           a->big_endian == b->big_endian && a->column_major == b->column_major &&
           memcmp(a->tensor.dims, b->tensor.dims, sizeof a->tensor.dims) == 0 &&
           memcmp(a->tensor.data, b->tensor.data, a->bytes) == 0;
}

static ulpian_status search(ul_source *source, ulpian_role role, const char *name, const ul_archive *files,
                            int count, ulpian_error *error) {
    for (const ul_archive *file = files; file < files + count; file++) {
        if (!json_object_get(file->tensors, name)) continue;
        ul_stored found;
        void *memory;
        UL_TRY(ul_archive_read(file, name, &found, &memory, error));
        if (!source->path) {
            *source = (ul_source){.path = file->file.path, .name = name, .stored = found, .copy = memory};
            continue;
        }
        const bool equal = are_equal(&source->stored, &found);
        free(memory);
        if (!equal)
            return ulpian_fail(error, ULPIAN_INVALID,
                               "'%.80s' differs between %s and %s: choose with %s.file=PATH", name,
                               source->path, file->file.path, ulpian_role_name(role));
    }
    return ULPIAN_OK;
}

ulpian_status ul_given_find(ul_given *given, ulpian_role role, int shared_files, ulpian_error *error) {
    const ulpian_case_tensor *t = &given->stated.t[role];
    const char *path = t->file ? given->stated.names + t->file : NULL;
    const char *name = t->name ? given->stated.names + t->name : ulpian_role_name(role);
    ul_source *source = &given->sources[role];
    if (path && !t->name && !ul_names_archive(path)) {
        source->path = path;
        UL_TRY(ul_map(path, &source->own, error));
        source->raw =
            !ul_is_npy(&source->own) && !ul_has_extension(path, ".npy") && !ul_has_extension(path, ".pt");
        return source->raw ? ULPIAN_OK : ul_npy_read(&source->own, &source->stored, error);
    }

    const ul_archive *files = given->files;
    if (path) UL_TRY(ul_given_add_file(given, path, &files, error));
    if (path && !t->name && json_object_size(files->tensors) == 1)
        name = json_object_iter_key(json_object_iter(files->tensors));
    UL_TRY(search(source, role, name, files, path ? 1 : shared_files, error));
    if (source->path || !(path || t->name)) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID,
                       "there is no tensor '%.80s' in %s: %s.name=NAME says which one is %s", name,
                       path                ? path
                       : shared_files == 1 ? files->file.path
                                           : "the files after the case",
                       ulpian_role_name(role), ulpian_role_name(role));
}
