#include "harness/output_file.h"

#include "harness/util.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* as the kernel follows */

static char draft[PATH_MAX + 32];
static atomic_bool drafting;

/* With the last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

char *ul_follow_links(const char *path) {
    char *place = ul_format("%s", path), target[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MOST_LINKS && (length = readlink(place, target, sizeof target)) > 0; i++) {
        char *next =
            ul_format("%.*s%.*s", *target == '/' ? 0 : folder_length(place), place, (int)length, target);
        free(place);
        place = next;
    }
    return place;
}

static bool is_same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool stat_folder(const char *path, struct stat *status) {
    char *folder = ul_format("%.*s.", folder_length(path), path);
    const bool found = stat(folder, status) == 0;
    free(folder);
    return found;
}

bool ul_is_same_file(const char *a, const char *b) {
    struct stat x, y;
    if (stat(a, &x) == 0) return S_ISREG(x.st_mode) && stat(b, &y) == 0 && is_same_inode(&x, &y);
    char *one = ul_follow_links(a), *other = ul_follow_links(b);
    const bool same = strcmp(one + folder_length(one), other + folder_length(other)) == 0 &&
                      stat_folder(one, &x) && stat_folder(other, &y) && is_same_inode(&x, &y);
    free(one);
    free(other);
    return same;
}

bool ul_is_standard_output(const char *path) {
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

void ul_set_draft_of(const char *path) {
    drafting = false;
    if (path) snprintf(draft, sizeof draft, "%s.%d.part", path, (int)getpid());
    drafting = path != NULL;
}

void ul_remove_draft(void) {
    if (drafting) unlink(draft);
}

static bool replace_file(const char *path, ul_file_writer *write, const void *context) {
    char *target = ul_follow_links(path);
    ul_set_draft_of(target);
    FILE *out = fopen(draft, "we");
    bool good = out && (!write || (write(context, out) && fflush(out) == 0 && fsync(fileno(out)) == 0));
    if (out) good = fclose(out) == 0 && good;
    good = good && (!write || rename(draft, target) == 0);
    const int code = errno;
    ul_remove_draft();
    ul_set_draft_of(NULL);
    free(target);
    errno = code;
    return good;
}

bool ul_write_file(const char *path, ul_file_writer *write, const void *context) {
    if (ul_is_standard_output(path)) return !write || (write(context, stdout) && fflush(stdout) == 0);
    struct stat status;
    if (stat(path, &status) != 0) return errno == ENOENT && replace_file(path, write, context);
    if (S_ISREG(status.st_mode)) return replace_file(path, write, context);
    errno = EISDIR;
    if (!write) return !S_ISDIR(status.st_mode);
    FILE *out = fopen(path, "we"); /* a pipe or a device */
    if (!out) return false;
    const bool good = write(context, out);
    return fclose(out) == 0 && good;
}

bool ul_remove_file(const char *path) {
    struct stat status;
    if (ul_is_standard_output(path) || stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return true;
    char *target = ul_follow_links(path);
    /* In a folder that cannot be changed, emptying it is the next best. */
    const bool removed = unlink(target) == 0 || truncate(target, 0) == 0;
    const int code = errno;
    free(target);
    errno = code;
    return removed;
}
