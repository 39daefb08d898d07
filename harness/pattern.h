/* What --filter and an expectation match cases with. */
#ifndef ULPIAN_HARNESS_PATTERN_H
#define ULPIAN_HARNESS_PATTERN_H

#include <ulpian/base.h>

typedef struct {
    char *text;
    bool exact; /* canonical lines with newlines between them, not a glob */
} ul_pattern;

/* `text` is a glob over canonical lines, an operation's name, or a case in any spelling, which may have
 * {a,b} products. Free `pattern->text`. */
ulpian_status ul_pattern_parse(const char *text, ul_pattern *pattern, ulpian_error *error);
bool ul_pattern_matches(const ul_pattern *pattern, const char *line);

#endif
