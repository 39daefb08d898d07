/* Files of named tensors, in either format. */
#include "cases/files/stored.h"
#include "core/text.h"

#include <string.h>
#include <strings.h>

bool ul_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool ul_names_archive(const char *path) {
    return ul_has_extension(path, ".safetensors") || ul_has_extension(path, ".npz");
}

ulpian_status ul_archive_open(ul_archive *self, const char *path, ulpian_error *error) {
    *self = (ul_archive){.is_npz = ul_has_extension(path, ".npz")};
    UL_TRY(ul_map(path, &self->file, error));
    return self->is_npz ? ul_npz_open(self, error) : ul_safetensors_open(self, error);
}

void ul_archive_close(ul_archive *self) {
    json_decref(self->tensors);
    json_decref(self->metadata);
    self->tensors = self->metadata = NULL;
    ul_unmap(&self->file);
}

ulpian_status ul_archive_read(const ul_archive *self, const char *name, ul_stored *stored, void **memory,
                              ulpian_error *error) {
    if (memory) *memory = NULL;
    return self->is_npz ? ul_npz_read(self, name, stored, memory, error)
                        : ul_safetensors_read(self, name, stored, error);
}

const char *ul_archive_metadata(const ul_archive *self, const char *key) {
    return json_string_value(json_object_get(self->metadata, key));
}
