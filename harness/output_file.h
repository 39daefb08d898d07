/* Files that the command writes. A reader sees all of one or none, and a symbolic link to it stays a link. */
#ifndef ULPIAN_HARNESS_OUTPUT_FILE_H
#define ULPIAN_HARNESS_OUTPUT_FILE_H

#include <stdio.h>

/* Where the symbolic links at `path` lead, though nothing need be there yet. The caller frees it. */
char *ul_follow_links(const char *path);

/* Whether two paths name one regular file, or would once it is made. */
bool ul_is_same_file(const char *a, const char *b);

/* Whether the path is "-" or /dev/stdout. */
bool ul_is_standard_output(const char *path);

typedef bool ul_file_writer(const void *context, FILE *out);

/* These return false with errno set. Without `write`, the first only finds out whether it would work. */
bool ul_write_file(const char *path, ul_file_writer *write, const void *context);
bool ul_remove_file(const char *path); /* if it is a regular one */

/* Names the file that this process is writing as PATH.PID.part, or NULL for none. */
void ul_set_draft_of(const char *path);
/* Removes that draft. A signal handler may call it. */
void ul_remove_draft(void);

#endif
