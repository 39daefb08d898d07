#include "tools/outputs.h"

#include "cases/lines.h"
#include "cases/text.h"
#include "harness/launch.h"
#include "harness/output_file.h"
#include "harness/util.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { REPORTS = 3, OUTPUTS = 5, MOST_NESTED = 8 };

typedef struct {
    const char *option, *path;
} output;

/* The reports come first. */
static output output_at(const ul_report_options *o, int i) {
    return (output[OUTPUTS]){{"--json", o->json},
                             {"--junit", o->junit},
                             {"--html", o->html},
                             {"--write-expect", o->expectations},
                             {"--output", o->tensors}}[i];
}

static bool is_regular(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool would_replace(output o, const char *path) {
    return o.path && !ul_is_standard_output(o.path) && ul_is_same_file(o.path, path);
}

static bool holds_report(const char *path) {
    char head[1024] = "";
    FILE *file = is_regular(path) ? fopen(path, "re") : NULL;
    if (!file) return false;
    head[fread(head, 1, sizeof head - 1, file)] = '\0';
    fclose(file);
    if (head[0] == '{') return strstr(head, "\"format\":") && strstr(head, "\"ulpian\":");
    return head[0] == '<' &&
           (strstr(head, "<testsuites name=\"ulpian.") || strstr(head, "<title>Ulpian report"));
}

/* In `ulpian merge --json shard-*.json`, the first shard is taken for the output. */
static bool is_shard_to_keep(const ul_report_options *outputs, const char *path) {
    json_t *json = outputs->keep_shards && holds_report(path) ? json_load_file(path, 0, NULL) : NULL;
    const json_int_t count = json_integer_value(json_object_get(json_object_get(json, "shard"), "count"));
    json_decref(json);
    return count > 1;
}

static bool is_named_again(const ul_report_options *outputs, output o, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *equals = argv[i][0] == '-' ? strchr(argv[i], '=') : NULL;
        const char *value = equals ? equals + 1 : argv[i];
        const bool is_report = value == outputs->json || value == outputs->junit || value == outputs->html;
        if (!is_report && would_replace(o, value)) return true;
    }
    return false;
}

void ul_discard_old_reports(const ul_report_options *outputs, int argc, char **argv) {
    for (int i = 0; i < REPORTS; i++) {
        const output o = output_at(outputs, i);
        if (o.path && holds_report(o.path) && !is_named_again(outputs, o, argc, argv) &&
            !is_shard_to_keep(outputs, o.path))
            ul_remove_file(o.path);
    }
}

ulpian_status ul_protect_input(const ul_report_options *outputs, const char *path, ulpian_error *error) {
    const bool standard_input = strcmp(path, "-") == 0;
    for (int i = 0; i < OUTPUTS; i++) {
        const output o = output_at(outputs, i);
        if (would_replace(o, standard_input ? "/dev/stdin" : path))
            return ulpian_fail(error, ULPIAN_INVALID, "%s %s would replace an input, %s", o.option, o.path,
                               standard_input ? "standard input" : path);
    }
    return ULPIAN_OK;
}

typedef struct {
    const ul_report_options *outputs;
    const char *path;
    int depth;
} case_file;

static ulpian_status protect_nested(case_file file, ulpian_error *error);

static char *tier_path(const char *name) {
    char *path = ul_format("%s/cases/%s.txt", ulpian_home(), name);
    for (char *c = strrchr(path, '/'); *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return path;
}

/* The library does not say which files a list came from, so its `include` lines are followed again here. */
static ulpian_status protect_included(char *line, bool cut, void *context, ulpian_error *error) {
    (void)cut;
    const case_file *file = context;
    const char *word = ul_skip_spaces(line), *name = word + strcspn(word, " \t");
    if (name - word != (ptrdiff_t)strlen("include") ||
        strncasecmp(word, "include", (size_t)(name - word)) != 0)
        return ULPIAN_OK;
    char *end = line + (name - line);
    while (*end && !(*end == '#' && ul_is_space(end[-1])))
        end++;
    while (ul_is_space(end[-1]))
        end--;
    *end = '\0';
    name = ul_skip_spaces(name);

    const char *home = strncmp(name, "~/", 2) == 0 ? getenv("HOME") : NULL;
    const char *slash = name[0] == '/' ? NULL : strrchr(file->path, '/');
    char *tier = tier_path(name);
    char *path = home ? ul_format("%s%s", home, name + 1)
                      : ul_format("%.*s%s", slash ? (int)(slash + 1 - file->path) : 0, file->path, name);
    const bool is_tier = !strpbrk(name, "./") && is_regular(tier);
    const ulpian_status status =
        protect_nested((case_file){file->outputs, is_tier ? tier : path, file->depth + 1}, error);
    free(tier);
    free(path);
    return status;
}

static ulpian_status protect_nested(case_file file, ulpian_error *error) {
    UL_TRY(ul_protect_input(file.outputs, file.path, error));
    const char *path = strcmp(file.path, "-") == 0 ? "/dev/stdin" : file.path;
    /* A pipe cannot be read twice. */
    if (file.depth == MOST_NESTED || !is_regular(path)) return ULPIAN_OK;
    return ul_read_lines(path, protect_included, &file, error);
}

ulpian_status ul_protect_case_file(const ul_report_options *outputs, const char *path, ulpian_error *error) {
    return protect_nested((case_file){outputs, path, 0}, error);
}

ulpian_status ul_protect_tier(const ul_report_options *outputs, const char *name, ulpian_error *error) {
    char *path = tier_path(name);
    const ulpian_status status = ul_protect_case_file(outputs, path, error);
    free(path);
    return status;
}

ulpian_status ul_protect_backend(const ul_report_options *outputs, const char *spec, ulpian_error *error) {
    char *path = ul_backend_file(spec);
    const ulpian_status status = path ? ul_protect_input(outputs, path, error) : ULPIAN_OK;
    free(path);
    return status;
}

ulpian_status ul_protect_tensors(const ul_report_options *outputs, const ul_given *given,
                                 ulpian_error *error) {
    for (int i = 0; i < given->file_count; i++)
        UL_TRY(ul_protect_input(outputs, given->files[i].file.path, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (given->sources[role].path) UL_TRY(ul_protect_input(outputs, given->sources[role].path, error));
    return ULPIAN_OK;
}

static ulpian_status check_output(const ul_report_options *outputs, int index, ulpian_error *error) {
    const output o = output_at(outputs, index);
    if (!ul_write_file(o.path, NULL, NULL))
        return ulpian_fail(error, ULPIAN_INVALID, "cannot write %s: %s", o.path, strerror(errno));
    if (would_replace(o, "/dev/stdout") || would_replace(o, "/dev/stderr"))
        return ulpian_fail(error, ULPIAN_INVALID, "%s and the console's text cannot both go to %s", o.option,
                           o.path);
    if (is_shard_to_keep(outputs, o.path))
        return ulpian_fail(error, ULPIAN_INVALID, "%s %s would replace the report of a shard", o.option,
                           o.path);
    for (int i = 0; i < index; i++) {
        const output other = output_at(outputs, i);
        if (other.path && (strcmp(other.path, o.path) == 0 || would_replace(o, other.path) ||
                           (ul_is_standard_output(o.path) && ul_is_standard_output(other.path))))
            return ulpian_fail(error, ULPIAN_INVALID, "%s and %s cannot both go to %s", other.option,
                               o.option, o.path);
    }
    return ULPIAN_OK;
}

ulpian_status ul_claim_outputs(const ul_report_options *outputs, ulpian_error *error) {
    for (int i = 0; i < OUTPUTS; i++)
        if (output_at(outputs, i).path) UL_TRY(check_output(outputs, i, error));
    for (int i = 0; i < REPORTS; i++) {
        const char *path = output_at(outputs, i).path;
        if (path && !ul_remove_file(path))
            return ulpian_fail(error, ULPIAN_INVALID, "cannot replace %s: %s", path, strerror(errno));
    }
    return ULPIAN_OK;
}

ulpian_status ul_read_old_expectations(const ul_report_options *outputs, ul_expectations *old,
                                       ulpian_error *error) {
    const char *path = outputs->expectations;
    if (!path || ul_is_standard_output(path) || !is_regular(path)) return ULPIAN_OK;
    return ul_expectations_read(old, path, error);
}

typedef struct {
    const ul_expectations *old;
    const ul_report *report;
} rewrite;

static bool write_expectations(const void *context, FILE *out) {
    const rewrite *r = context;
    return ul_write_expectations(r->old, r->report, out);
}

int ul_rewrite_expectations(const ul_report_options *outputs, const ul_expectations *old,
                            const ul_report *report, int exit_status) {
    const char *path = outputs->expectations;
    if (!path) return exit_status;
    ulpian_error why;
    if (ul_require_expectable(report, &why) != ULPIAN_OK)
        return ul_complain(UL_EXIT_USAGE, "did not write %s: %s", path, why.message);
    if (!ul_write_file(path, write_expectations, &(rewrite){old, report}))
        return ul_complain(UL_EXIT_USAGE, "cannot write %s: %s", path, strerror(errno));
    return ul_complain(exit_status, "wrote this run's failures to %s", path);
}
