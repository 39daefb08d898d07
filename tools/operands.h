/* What `check` and `ref` share: the operands CASE and FILE..., and the account of what they gave. */
#ifndef ULPIAN_TOOLS_OPERANDS_H
#define ULPIAN_TOOLS_OPERANDS_H

#include "cases/files/given.h"
#include "harness/settings.h"

typedef struct {
    char *line; /* or NULL; the caller frees it */
    int path_count;
    char **paths;
} ul_operands;

/*
 * Joins the words of a case, which may be typed without quotes and before or after the files. If they name no
 * operation, it is a golden file's. It reorders `words`.
 */
ul_operands ul_operands_sort(int count, char **words);

/* The device that the settings name, if it is there. */
ulpian_status ul_open_device(const ul_settings *settings, ulpian_device *device, ulpian_device_info *info,
                             ulpian_error *error);

/* Prints "  TITLE: " and the roles' names, unless there are none. */
void ul_print_roles(const char *title, uint32_t roles, FILE *out);
/* Prints the inputs that are absent, and the tensors in the files that were not used. */
void ul_print_leftovers(const ul_given *given, FILE *out);
/* Text that may come from a file, made safe for a terminal. */
void ul_print_clean(const char *text, FILE *out);

#endif
