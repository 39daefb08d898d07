/* Tensors as files hold them. Only the data of a .npz file is copied. */
#ifndef ULPIAN_CASES_FILES_STORED_H
#define ULPIAN_CASES_FILES_STORED_H

#include <ulpian/tensor.h>

#include <jansson.h>

enum { UL_MAX_NPY_HEADER = 1 << 20, UL_MAX_SAFETENSORS_HEADER = 8 << 20 };

typedef struct {
    const char *path;
    const unsigned char *data;
    size_t size;
} ul_mapping;

/* Maps a regular file for reading. */
ulpian_status ul_map(const char *path, ul_mapping *mapping, ulpian_error *error);
void ul_unmap(ul_mapping *mapping);

/* Says what a file that is not of the expected `format` seems to be, and what to do about it. */
ulpian_status ul_refuse_format(const ul_mapping *file, const char *format, ulpian_error *error);

/* An unsigned little-endian integer. */
uint64_t ul_little_endian(const unsigned char *bytes, int count);

/* False if the size overflows. */
bool ul_packed_bytes(int rank, const int64_t *dims, size_t element_bytes, size_t *bytes);

typedef struct {
    /* Packed. `data` may be misaligned. `dtype` is ULPIAN_NONE for two-byte elements of unknown meaning. */
    ulpian_tensor tensor;
    size_t bytes;
    bool column_major, big_endian;
} ul_stored;

bool ul_is_npy(const ul_mapping *file);
ulpian_status ul_npy_read(const ul_mapping *file, ul_stored *stored, ulpian_error *error);

/* A safetensors or .npz file. */
typedef struct {
    ul_mapping file;
    bool is_npz;
    json_t *tensors;   /* by name */
    json_t *metadata;  /* or NULL */
    size_t data_start; /* of a safetensors file */
} ul_archive;

bool ul_has_extension(const char *path, const char *extension);
bool ul_names_archive(const char *path);

/* Any file but a .npz is taken as safetensors. Close it even after a failure. */
ulpian_status ul_archive_open(ul_archive *self, const char *path, ulpian_error *error);
void ul_archive_close(ul_archive *self);
/*
 * `name` is a key of `tensors`. `*memory` becomes NULL, or what the data was unpacked into, which the caller
 * frees. If `memory` is NULL, only the shape and the type are of use.
 */
ulpian_status ul_archive_read(const ul_archive *self, const char *name, ul_stored *stored, void **memory,
                              ulpian_error *error);
const char *ul_archive_metadata(const ul_archive *self, const char *key); /* or NULL */

/* The two formats. Opening checks the list of tensors in `self->file`. */
ulpian_status ul_safetensors_open(ul_archive *self, ulpian_error *error);
ulpian_status ul_safetensors_read(const ul_archive *self, const char *name, ul_stored *stored,
                                  ulpian_error *error);
const char *ul_safetensors_type_name(ulpian_dtype dtype);
ulpian_status ul_npz_open(ul_archive *self, ulpian_error *error);
ulpian_status ul_npz_read(const ul_archive *self, const char *name, ul_stored *stored, void **memory,
                          ulpian_error *error);

#endif
