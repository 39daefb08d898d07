/* NumPy's .npz format: a zip archive of .npy files, compressed or not. */
#include "cases/files/stored.h"
#include "core/text.h"

#ifdef UL_HAS_MINIZIP
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unzip.h>

/* Deflate shrinks data 1,032 times at best. */
enum { MOST_SHRINKAGE = 1032, NAME_TEXT = 1024, NPY_START = 12, READ_BYTES = 1 << 26 };

static ulpian_status damaged(const char *path, const char *how, ulpian_error *error) {
    return ulpian_fail(error, ULPIAN_INVALID, "%s is truncated or damaged: %s", path, how);
}

/* Notes where the current member lies, under its name without ".npy". */
static ulpian_status list_member(ul_archive *self, unzFile zip, ulpian_error *error) {
    char name[NAME_TEXT] = "";
    unz64_file_pos place;
    if (unzGetCurrentFileInfo64(zip, NULL, name, sizeof name - 1, NULL, 0, NULL, 0) != UNZ_OK ||
        unzGetFilePos64(zip, &place) != UNZ_OK)
        return damaged(self->file.path, "its list of members cannot be read", error);
    if (!ul_has_extension(name, ".npy")) return ULPIAN_OK;
    *strrchr(name, '.') = '\0';
    if (json_object_get(self->tensors, name))
        return ulpian_fail(error, ULPIAN_INVALID, "%s holds '%.80s' twice", self->file.path, name);
    json_t *value = json_pack("[II]", (json_int_t)place.pos_in_zip_directory, (json_int_t)place.num_of_file);
    if (json_object_set_new_nocheck(self->tensors, name, value) == 0) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory to list %s", self->file.path);
}

ulpian_status ul_npz_open(ul_archive *self, ulpian_error *error) {
    const ul_mapping *file = &self->file;
    if (file->size < 2 || memcmp(file->data, "PK", 2) != 0) return ul_refuse_format(file, ".npz", error);
    unzFile zip = unzOpen64(file->path);
    if (!zip) return damaged(file->path, "it has no list of members", error);
    self->tensors = json_object();
    ulpian_status status = ULPIAN_OK;
    int code = unzGoToFirstFile(zip);
    for (; code == UNZ_OK && status == ULPIAN_OK; code = unzGoToNextFile(zip))
        status = list_member(self, zip, error);
    unzClose(zip);
    UL_TRY(status);
    if (json_object_size(self->tensors) == 0)
        return ulpian_fail(error, ULPIAN_INVALID, "%s is a zip archive without .npy files", file->path);
    return code == UNZ_END_OF_LIST_OF_FILE ? ULPIAN_OK
                                           : damaged(file->path, "its list of members cannot be read", error);
}

/* Opens a member for reading, and gives its size. */
static ulpian_status open_member(const ul_archive *self, unzFile zip, const char *name, ul_mapping *member,
                                 ulpian_error *error) {
    const json_t *listed = json_object_get(self->tensors, name);
    const unz64_file_pos place = {(ZPOS64_T)json_integer_value(json_array_get(listed, 0)),
                                  (ZPOS64_T)json_integer_value(json_array_get(listed, 1))};
    unz_file_info64 info;
    if (!zip || unzGoToFilePos64(zip, &place) != UNZ_OK ||
        unzGetCurrentFileInfo64(zip, &info, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK)
        return damaged(member->path, "it cannot be found again", error);
    if (info.flag & 1 || (info.compression_method != 0 && info.compression_method != Z_DEFLATED))
        return ulpian_fail(error, ULPIAN_INVALID,
                           "%s is encrypted, or compressed in a way that NumPy does not use: unzip it first",
                           member->path);
    if (info.compressed_size > self->file.size ||
        info.uncompressed_size / MOST_SHRINKAGE > info.compressed_size)
        return damaged(member->path, "it claims more bytes than the archive can hold", error);
    member->size = info.uncompressed_size;
    return unzOpenCurrentFile(zip) == UNZ_OK ? ULPIAN_OK
                                             : damaged(member->path, "it cannot be opened", error);
}

static ulpian_status unpack(unzFile zip, const char *path, char *to, size_t bytes, ulpian_error *error) {
    for (size_t done = 0; done < bytes;) {
        const int count =
            unzReadCurrentFile(zip, to + done, bytes - done < READ_BYTES ? bytes - done : READ_BYTES);
        if (count <= 0) return damaged(path, "its data cannot be unpacked", error);
        done += (size_t)count;
    }
    /* This tests the checksum, if the member was read to its end. */
    return unzCloseCurrentFile(zip) == UNZ_OK ? ULPIAN_OK : damaged(path, "its checksum is wrong", error);
}

ulpian_status ul_npz_read(const ul_archive *self, const char *name, ul_stored *stored, void **memory,
                          ulpian_error *error) {
    char path[sizeof error->message / 2];
    snprintf(path, sizeof path, "'%.80s' in %s", name, self->file.path);
    ul_mapping member = {.path = path};
    unzFile zip = unzOpen64(self->file.path);
    ulpian_status status = open_member(self, zip, name, &member, error);
    const size_t header = NPY_START + UL_MAX_NPY_HEADER;
    const size_t wanted = memory || member.size < header ? member.size : header;
    char *bytes = status == ULPIAN_OK ? malloc(wanted + 1) : NULL;
    if (status == ULPIAN_OK && !bytes)
        status = ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory for the %zu bytes of %s", wanted, path);
    if (status == ULPIAN_OK) status = unpack(zip, path, bytes, wanted, error);
    if (zip) unzClose(zip);
    member.data = (const unsigned char *)bytes;
    if (status == ULPIAN_OK) status = ul_npy_read(&member, stored, error);
    if (status == ULPIAN_OK && memory) {
        *memory = bytes;
        return ULPIAN_OK;
    }
    stored->tensor.data = NULL;
    free(bytes);
    return status;
}
#else
static ulpian_status refuse(const ul_archive *self, ulpian_error *error) {
    return ulpian_fail(
        error, ULPIAN_INVALID,
        "%s cannot be read, as Ulpian was built without minizip: unzip it to get its .npy files",
        self->file.path);
}

ulpian_status ul_npz_open(ul_archive *self, ulpian_error *error) {
    return refuse(self, error);
}

ulpian_status ul_npz_read(const ul_archive *self, const char *name, ul_stored *stored, void **memory,
                          ulpian_error *error) {
    (void)name, (void)stored, (void)memory;
    return refuse(self, error);
}
#endif
