#include "harness/pattern.h"

#include "cases/text.h"
#include "harness/util.h"

#include <ulpian/case.h>

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Canonical lines have one space between words, and none at the ends. */
static char *with_single_spaces(const char *text) {
    char *copy = ul_need(strdup(text)), *to = copy;
    for (text = ul_skip_spaces(text); *text;) {
        const char *next = ul_skip_spaces(text);
        if (next > text && *next) *to++ = ' ';
        if (next == text) *to++ = *next++;
        text = next;
    }
    *to = '\0';
    return copy;
}

static ulpian_status spell_cases(const char *given, char **text, ulpian_error *error) {
    ulpian_case_list *list = ul_need(ulpian_list_new());
    const ulpian_status status =
        *given ? ulpian_list_add_line(list, given, error) : ulpian_fail(error, ULPIAN_INVALID, "it is empty");
    if (status == ULPIAN_OK) {
        size_t size;
        FILE *out = ul_need(open_memstream(text, &size));
        for (size_t i = 0; i < ulpian_list_count(list); i++)
            fprintf(out, "%s%s", i ? "\n" : "", ulpian_list_line(list, i));
        fclose(out);
    }
    ulpian_list_free(list);
    return status;
}

ulpian_status ul_pattern_parse(const char *text, ul_pattern *pattern, ulpian_error *error) {
    *pattern = (ul_pattern){with_single_spaces(text), false};
    if (strpbrk(text, "*?[")) return ULPIAN_OK;
    char *given = pattern->text;
    pattern->exact = ulpian_op_from_name(given) == ULPIAN_OPS;
    ulpian_error why;
    pattern->text = pattern->exact ? NULL : ul_format("%s *", given);
    ulpian_status status = pattern->exact ? spell_cases(given, &pattern->text, &why) : ULPIAN_OK;
    if (status != ULPIAN_OK)
        ulpian_fail(error, status, "'%.100s' is neither a glob, such as '*%.100s*', nor a case (%s)", given,
                    given, why.message);
    free(given);
    return status;
}

bool ul_pattern_matches(const ul_pattern *pattern, const char *line) {
    if (!pattern->exact) return fnmatch(pattern->text, line, FNM_CASEFOLD) == 0;
    /* An operation's name stands nowhere but at the start of a line. */
    const size_t length = strlen(line);
    for (const char *at = pattern->text; (at = strstr(at, line)); at += length)
        if (at[length] == '\n' || at[length] == '\0') return true;
    return false;
}
