#include "tools/operands.h"

#include "cases/files/golden.h"
#include "core/plain_text.h"
#include "harness/util.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPACES " \t\r\n"

enum { MOST_NAMES = 24 };

/* Whether the text starts with KEY=, and so not with an operation. */
static bool starts_with_key(const char *text) {
    char *plain = ul_format("%s", text);
    ul_plain_spaces(plain);
    const char *at = plain + strspn(plain, SPACES);
    at += strcspn(at, "=" SPACES);
    const bool key = at[strspn(at, SPACES)] == '=';
    free(plain);
    return key;
}

/* Puts `text` before the line or after it. */
static void join(ul_operands *operands, const char *text, bool before) {
    char *old = operands->line;
    operands->line =
        old ? ul_format("%s %s", before ? text : old, before ? old : text) : ul_format("%s", text);
    free(old);
}

/* Keys alone amend the case of a golden file. Whatever is wrong with a file is reported when it is used. */
static void add_recorded_op(ul_operands *operands) {
    for (int i = 0; i < operands->path_count && starts_with_key(operands->line); i++) {
        ul_archive file;
        ulpian_case recorded;
        const bool opened = ul_archive_open(&file, operands->paths[i], NULL) == ULPIAN_OK;
        const char *line = opened ? ul_archive_metadata(&file, UL_GOLDEN_CASE) : NULL;
        if (line && ulpian_case_parse(line, &recorded, NULL) == ULPIAN_OK)
            join(operands, ulpian_op_get(recorded.op)->name, true);
        ul_archive_close(&file);
    }
}

ul_operands ul_operands_sort(int count, char **words) {
    ul_operands operands = {.paths = words};
    for (int i = 0; i < count; i++) {
        const char *word = words[i];
        const bool of_case = strchr(word, '=') || ulpian_op_from_name(word) != ULPIAN_OPS ||
                             (i == 0 && !ul_names_archive(word));
        if (of_case && access(word, F_OK) != 0)
            join(&operands, word, operands.line && starts_with_key(operands.line) && !starts_with_key(word));
        else
            words[operands.path_count++] = words[i];
    }
    if (operands.line) add_recorded_op(&operands);
    return operands;
}

ulpian_status ul_open_device(const ul_settings *settings, ulpian_device *device, ulpian_device_info *info,
                             ulpian_error *error) {
    *device = (ulpian_device){.gpu = settings->judge == UL_JUDGE_ON_GPU, .index = (int)settings->gpu};
    return ulpian_device_query(device, info, error);
}

void ul_print_roles(const char *title, uint32_t roles, FILE *out) {
    if (!roles) return;
    fprintf(out, "  %s:", title);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (roles & ULPIAN_BIT(role)) fprintf(out, " %s", ulpian_role_name(role));
    }
    putc('\n', out);
}

void ul_print_clean(const char *text, FILE *out) {
    char *clean = ul_clean_copy(text);
    for (const char *at = clean; at && *at; at++)
        putc(*at == '\n' ? ' ' : *at, out);
    free(clean);
}

static void print_unused(const ul_given *given, const ul_archive *file, FILE *out) {
    size_t count = 0;
    for (void *at = json_object_iter(file->tensors); at; at = json_object_iter_next(file->tensors, at)) {
        const char *name = json_object_iter_key(at);
        if (ul_given_uses(given, file, name) || ++count > MOST_NAMES) continue;
        if (count == 1) {
            fputs("  not used from ", out);
            ul_print_clean(file->file.path, out);
            putc(':', out);
        }
        putc(' ', out);
        ul_print_clean(name, out);
    }
    if (count > MOST_NAMES) fprintf(out, " and %zu more", count - MOST_NAMES);
    if (count > 0) putc('\n', out);
}

void ul_print_leftovers(const ul_given *given, FILE *out) {
    const ulpian_problem *problem = &given->problem;
    const uint32_t parameters =
        ULPIAN_BIT(ULPIAN_SCALE) | (problem->info->backward ? 0 : ULPIAN_BIT(ULPIAN_BIAS));
    ul_print_roles("not given, so left out of the formula",
                   problem->info->inputs & ~problem->inputs & parameters, out);
    for (int i = 0; i < given->file_count; i++)
        print_unused(given, &given->files[i], out);
}
