/* A problem whose tensors come from the user's files. */
#ifndef ULPIAN_CASES_FILES_GIVEN_H
#define ULPIAN_CASES_FILES_GIVEN_H

#include "cases/files/stored.h"

#include <ulpian/case.h>

enum { UL_MAX_FILES = 32 };

/* Where one tensor came from. */
typedef struct {
    const char *path; /* NULL if it was not given */
    const char *name; /* in a safetensors or .npz file */
    ul_mapping own;   /* a .npy file or a raw dump */
    bool raw;
    bool flat; /* a statistic that takes the derived shape */
    ul_stored stored;
    void *copy; /* where the bytes could not be used as they lie */
} ul_source;

typedef struct {
    ulpian_case stated; /* holds the paths and names */
    ulpian_plan plan;   /* the same case, with shapes and types in place of files */
    ulpian_problem problem;
    ul_source sources[ULPIAN_ROLES];
    int file_count;
    ul_archive files[UL_MAX_FILES + ULPIAN_ROLES];
    const ul_archive *golden; /* whose case gave the keys that the line leaves out */
    bool recorded_seed;
    bool integer_data, random_data; /* as in ulpian_options, where the files bear them out */
    ulpian_device device;
    void *on_device[ULPIAN_ROLES];
} ul_given;

/*
 * Takes each tensor from the file that `line` names for it, or else from the archives in `paths`.
 * Without `line`, a golden file must give the case. An input that is not given is absent; so is an output if
 * `with_outputs`, and otherwise the outputs are the case's and have no addresses.
 * `given` starts zeroed. Close it even after a failure.
 */
ulpian_status ul_given_open(ul_given *given, const char *line, int path_count, char *const *paths,
                            bool with_outputs, ulpian_error *error);
void ul_given_close(ul_given *given);

/* Copies the tensors to a GPU, where the problem then lies. */
ulpian_status ul_given_upload(ul_given *given, const ulpian_device *device, ulpian_error *error);

/* Finding the sources. */

ulpian_status ul_given_add_file(ul_given *given, const char *path, const ul_archive **file,
                                ulpian_error *error);
ulpian_status ul_given_find(ul_given *given, ulpian_role role, int shared_files, ulpian_error *error);
bool ul_given_uses(const ul_given *given, const ul_archive *file, const char *name);
/* Refuses a tensor that is not used, but looks like one that the problem lacks. */
ulpian_status ul_given_refuse_misnamed(const ul_given *given, int shared_files, ulpian_error *error);

/* Making their bytes usable. */

/*
 * Settles the type, alignment and byte order. `wanted` may be ULPIAN_NONE. Unless it is `required`, the
 * file's type stays where `wanted` cannot hold the values.
 */
ulpian_status ul_source_settle(ul_source *source, ulpian_role role, ulpian_dtype wanted, bool required,
                               ulpian_error *error);
/* Sets the address of `tensor`, which has the case's strides, and its strides if those cannot be used. */
ulpian_status ul_source_place(ul_source *source, ulpian_role role, const ulpian_block *block,
                              ulpian_tensor *tensor, ulpian_error *error);
bool ul_holds_integers(const ulpian_tensor *tensor);
/* Whether every value of a host tensor is one that `dtype` has. */
bool ul_fits_type(const ulpian_tensor *tensor, ulpian_dtype dtype);

#endif
