#include "tools/operands.h"

#include "harness/util.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_NAMES = 24 };

ul_operands ul_operands_sort(int count, char **words) {
    ul_operands operands = {.paths = words};
    for (int i = 0; i < count; i++) {
        const bool has_key = strchr(words[i], '=');
        const bool starts_case = i == 0 && (has_key || !strcasestr(words[i], ".safetensors"));
        if (access(words[i], F_OK) == 0 || !(starts_case || (has_key && operands.line))) {
            words[operands.path_count++] = words[i];
            continue;
        }
        char *longer = ul_format("%s%s%s", operands.line ? operands.line : "", i ? " " : "", words[i]);
        free(operands.line);
        operands.line = longer;
    }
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

static bool is_used(const ul_given *given, const ul_safetensors *file, const char *name) {
    for (const ul_source *source = given->sources; source < given->sources + ULPIAN_ROLES; source++) {
        if (source->path == file->file.path && strcmp(source->name, name) == 0) return true;
    }
    return false;
}

static void print_unused(const ul_given *given, const ul_safetensors *file, FILE *out) {
    size_t count = 0;
    for (void *at = json_object_iter(file->tensors); at; at = json_object_iter_next(file->tensors, at)) {
        const char *name = json_object_iter_key(at);
        if (is_used(given, file, name) || ++count > MOST_NAMES) continue;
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
