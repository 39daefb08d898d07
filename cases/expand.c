#include "cases/expand.h"

#include "cases/text.h"
#include "core/text.h"

#include <stdckdint.h>
#include <string.h>

/* Both passes recurse once for each group. */
enum { MAX_GROUPS = 256 };

typedef struct {
    const char *first, *close; /* the text between the braces */
    char separator;
    int64_t from, step, steps; /* of a range; `steps` is 0 in any other group */
} group;

/* What is left to expand once the current piece of text ends. */
typedef struct rest {
    const char *from, *to;
    const struct rest *next;
} rest;

typedef struct {
    ul_line_sink *sink;
    void *context;
    ulpian_error *error;
    char line[ULPIAN_CASE_TEXT];
} expander;

/* The first `wanted` outside nested braces, or the brace that closes this group, or the terminator. */
static const char *find_outside(const char *text, char wanted) {
    for (int depth = 0; *text && (depth > 0 || (*text != wanted && *text != '}')); text++)
        depth += (*text == '{') - (*text == '}');
    return text;
}

static const char *scan_after_dots(const char *text, int64_t *value) {
    return text && strncmp(text, "..", 2) == 0 ? ul_scan_integer(text + 2, value) : NULL;
}

static group read_group(const char *open) {
    group g = {.first = open + 1, .close = find_outside(open + 1, '}'), .step = 1};
    g.separator = find_outside(g.first, '|') < g.close ? '|' : ',';
    int64_t last = 0, length;
    const char *end = scan_after_dots(ul_scan_integer(g.first, &g.from), &last);
    if (end && end != g.close) end = scan_after_dots(end, &g.step);
    if (!end || end != g.close || g.step <= 0 || ckd_sub(&length, last, g.from)) return g;
    if (length < 0) g.step = -g.step;
    g.steps = length == INT64_MIN || length / g.step >= UL_MAX_LINES ? UL_MAX_LINES + 1 : length / g.step + 1;
    return g;
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_GROUPS deep
static double count_lines(const char *from, const char *to) {
    double product = 1;
    while ((from = memchr(from, '{', (size_t)(to - from)))) {
        const group g = read_group(from);
        double sum = (double)g.steps;
        for (from = g.first; !g.steps && from <= g.close;) {
            const char *end = find_outside(from, g.separator);
            sum += count_lines(from, end);
            from = end + 1;
        }
        product *= sum;
        from = g.close + 1;
    }
    return product;
}

static ulpian_status too_long(const expander *e) {
    return ulpian_fail(e->error, ULPIAN_INVALID, "a case line has at most %d bytes", ULPIAN_CASE_TEXT - 1);
}

/* Hands on the finished line, in which "<k:TEXT>" stands for TEXT, and so does each "<k>" after it. */
static ulpian_status emit(const expander *e) {
    char line[ULPIAN_CASE_TEXT];
    ul_writer writer = ul_writer_on(line, sizeof line);
    const char *named['z' - 'a' + 1] = {0}, *text = e->line;
    for (const char *open; (open = strchr(text, '<'));) {
        const char name = ul_lower(open[1]), *close = strchr(open, '>');
        const bool is_choice = name >= 'a' && name <= 'z' && close && (open[2] == ':' || open[2] == '>');
        ul_put_bytes(&writer, text, (size_t)(open - text) + !is_choice);
        text = is_choice ? close + 1 : open + 1;
        if (!is_choice) continue;
        if (open[2] == ':') named[name - 'a'] = open + 3;
        const char *choice = named[name - 'a'];
        if (!choice)
            return ulpian_fail(e->error, ULPIAN_INVALID, "<%c> needs a <%c:...> before it", name, name);
        ul_put_bytes(&writer, choice, strcspn(choice, ">"));
    }
    ul_put(&writer, text);
    return writer.overflow ? too_long(e) : e->sink(line, e->context, e->error);
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_GROUPS deep
static ulpian_status expand(expander *e, ul_writer writer, const rest *left) {
    const char *open = NULL;
    for (; left && !open; left = open ? left : left->next) {
        open = memchr(left->from, '{', (size_t)(left->to - left->from));
        ul_put_bytes(&writer, left->from, (size_t)((open ? open : left->to) - left->from));
    }
    if (writer.overflow) return too_long(e);
    if (!open) return emit(e);

    const group g = read_group(open);
    const rest after = {g.close + 1, left->to, left->next};
    for (int64_t i = 0; i < g.steps; i++) {
        ul_writer numbered = writer;
        ul_put_integer(&numbered, g.from + i * g.step);
        UL_TRY(expand(e, numbered, &after));
    }
    for (const char *from = g.first; !g.steps && from <= g.close;) {
        const char *end = find_outside(from, g.separator);
        /* "{f16, bf16}" is typed for "{f16,bf16}", but a space between keys must stay. */
        rest choice = {from, end, &after};
        if (!memchr(from, '=', (size_t)(end - from)) && !memchr(from, '@', (size_t)(end - from))) {
            choice.from = ul_skip_spaces(from);
            while (choice.to > choice.from && ul_is_space(choice.to[-1]))
                choice.to--;
        }
        UL_TRY(expand(e, writer, &choice));
        from = end + 1;
    }
    return ULPIAN_OK;
}

ulpian_status ul_expand(const char *text, int64_t *budget, ul_line_sink *sink, void *context,
                        ulpian_error *error) {
    int depth = 0, groups = 0;
    const char *end = text;
    for (; *end && depth >= 0; end++) {
        groups += *end == '{';
        depth += (*end == '{') - (*end == '}');
    }
    if (depth != 0)
        return ulpian_fail(error, ULPIAN_INVALID, depth > 0 ? "a '{' is not closed" : "a '}' closes nothing");
    if (groups > MAX_GROUPS)
        return ulpian_fail(error, ULPIAN_INVALID, "a line has at most %d {} groups", MAX_GROUPS);
    const double lines = count_lines(text, end);
    if (lines > (double)*budget)
        return ulpian_fail(error, ULPIAN_INVALID, "this makes more than %d cases in all, which is the limit",
                           UL_MAX_LINES);
    *budget -= (int64_t)lines;

    expander e;
    e.sink = sink;
    e.context = context;
    e.error = error;
    return expand(&e, ul_writer_on(e.line, sizeof e.line), &(rest){text, end, NULL});
}
