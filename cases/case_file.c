/* Case files and tiers: comments, includes, definitions and tags around the case lines. */
#include "cases/lines.h"
#include "cases/list.h"
#include "cases/text.h"
#include "core/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_DEPTH = 8, MAX_INCLUDES = 1000 };

typedef struct {
    ulpian_case_list *list;
    const char *path;
    int depth;
    int *includes;    /* so far, below the outermost file */
    uint64_t section; /* the tags of the last line that held only tags */
    char text[UL_LINE_TEXT];
} case_file;

static ulpian_status read_file(ulpian_case_list *list, const char *path, int depth, int *includes,
                               ulpian_error *error);

static size_t name_length(const char *text) {
    size_t length = 0;
    while (ul_is_name(text[length]))
        length++;
    return length;
}

/* The index of a definition, or the count of them. */
static int find_definition(const ulpian_case_list *list, const char *name, size_t length) {
    int i = 0;
    while (i < list->definition_count &&
           (strncasecmp(list->definitions[i].name, name, length) != 0 || list->definitions[i].name[length]))
        i++;
    return i;
}

static ulpian_status substitute(case_file *file, const char *line, ulpian_error *error) {
    ul_writer writer = ul_writer_on(file->text, sizeof file->text);
    for (const char *dollar; (dollar = strchr(line, '$'));) {
        ul_put_bytes(&writer, line, (size_t)(dollar - line));
        const bool braced = dollar[1] == '{';
        const char *name = dollar + 1 + braced;
        const size_t length = name_length(name);
        const int found = find_definition(file->list, name, length);
        if (found == file->list->definition_count || (braced && name[length] != '}'))
            return ulpian_fail(error, ULPIAN_INVALID, "'$%.*s' is not defined",
                               length > 80 ? 80 : (int)length, name);
        ul_put(&writer, file->list->definitions[found].text);
        line = name + length + braced;
    }
    ul_put(&writer, line);
    if (!writer.overflow) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "with its definitions, a line has at most %d bytes",
                       UL_LINE_TEXT - 1);
}

static ulpian_status define(ulpian_case_list *list, const char *name, size_t length, const char *text,
                            ulpian_error *error) {
    const int i = find_definition(list, name, length);
    if (i == UL_MAX_DEFINITIONS)
        return ulpian_fail(error, ULPIAN_INVALID, "a list has at most %d definitions", UL_MAX_DEFINITIONS);
    if (i == list->definition_count) {
        list->definitions[i].name = strndup(name, length);
        list->definition_count++;
    }
    free(list->definitions[i].text);
    list->definitions[i].text = strdup(text);
    if (list->definitions[i].name && list->definitions[i].text) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory for a definition");
}

static bool tier_path(const char *name, char path[PATH_MAX]) {
    char lower[UL_TAG_TEXT];
    return ul_copy_lower(name, strlen(name), lower, sizeof lower) && !strchr(name, '/') &&
           snprintf(path, PATH_MAX, "%s/cases/%s.txt", ulpian_home(), lower) < PATH_MAX &&
           access(path, F_OK) == 0;
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static ulpian_status include(const case_file *file, const char *name, ulpian_error *error) {
    if (file->depth == MAX_DEPTH || ++*file->includes > MAX_INCLUDES)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "over %d includes, or over %d deep: does a file include itself?", MAX_INCLUDES,
                           MAX_DEPTH);
    char expanded[PATH_MAX], path[PATH_MAX];
    ul_writer writer = ul_writer_on(expanded, sizeof expanded);
    if (!ul_put_path(&writer, name))
        return ulpian_fail(error, ULPIAN_INVALID, "the included path is too long");
    name = expanded;
    const char *slash = name[0] == '/' ? NULL : strrchr(file->path, '/');
    const int folder = slash ? (int)(slash + 1 - file->path) : 0;
    const bool is_tier = !strchr(name, '.') && tier_path(name, path);
    if (!is_tier && snprintf(path, sizeof path, "%s%.*s%s", slash || name[0] != '-' ? "" : "./", folder,
                             file->path, name) >= PATH_MAX)
        return ulpian_fail(error, ULPIAN_INVALID, "the included path is too long");
    return read_file(file->list, path, file->depth + 1, file->includes, error);
}

static char *trim(char *line) {
    char *end = line;
    while (*end && (*end != '#' || (end > line && !ul_is_space(end[-1]))))
        end++;
    while (end > line && ul_is_space(end[-1]))
        end--;
    *end = '\0';
    return line + (ul_skip_spaces(line) - line);
}

static ulpian_status read_line(char *raw, bool cut, void *context, ulpian_error *error) {
    case_file *file = context;
    if (cut) return ulpian_fail(error, ULPIAN_INVALID, "a line has at most %d bytes", UL_LINE_TEXT - 1);
    ul_plain_spaces(raw);
    const char *line = trim(raw);
    if (!*line) return ULPIAN_OK;

    const size_t length = name_length(line);
    const char *after = ul_skip_spaces(line + length);
    if (*after != '=' && length == strlen("include") && strncasecmp(line, "include", length) == 0 && *after)
        return include(file, after, error);
    /* "x=4x8 dtype=f16" is a case that lacks its operation, and must not vanish as a definition. */
    if (length > 0 && *after == '=' && after > line + length) {
        UL_TRY(substitute(file, ul_skip_spaces(after + 1), error));
        return define(file->list, line, length, file->text, error);
    }

    UL_TRY(substitute(file, line, error));
    if (file->text[0] != '@') return ul_list_add_product(file->list, file->text, file->section, error);
    uint64_t tags = 0;
    UL_TRY(ul_list_take_tags(file->list, file->text, &tags, error));
    if (*ul_skip_spaces(file->text))
        return ul_list_add_product(file->list, file->text, file->section | tags, error);
    file->section = tags;
    return ULPIAN_OK;
}

static ulpian_status read_file(ulpian_case_list *list, const char *path, int depth, int *includes,
                               ulpian_error *error) {
    case_file *file = calloc(1, sizeof *file);
    if (!file) return ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory to read %s", path);
    file->list = list;
    file->path = path;
    file->depth = depth;
    file->includes = includes;
    const ulpian_status status = ul_read_lines(path, read_line, file, error);
    free(file);
    return status;
}

ulpian_status ulpian_list_add_file(ulpian_case_list *list, const char *path, ulpian_error *error) {
    int includes = 0;
    return read_file(list, path, 0, &includes, error);
}

ulpian_status ulpian_list_add_tier(ulpian_case_list *list, const char *name, ulpian_error *error) {
    char path[PATH_MAX];
    if (tier_path(name, path)) return ulpian_list_add_file(list, path, error);
    return ulpian_fail(error, ULPIAN_INVALID,
                       "there is no tier '%.80s' in %s/cases: the tiers are quick, standard and full", name,
                       ulpian_home());
}
