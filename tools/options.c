#include "tools/options.h"

#include "harness/util.h"
#include "tools/outputs.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

ul_option *ul_option_add(ul_parser *parser, const char *name, const char *value, ul_reader *read,
                         void *target, const char *help) {
    assert(parser->count < UL_MAX_OPTIONS);
    parser->options[parser->count] = (ul_option){name, value, read, target, help, 0};
    return &parser->options[parser->count++];
}

static void print_help(const ul_parser *parser, const char *command) {
    printf("Usage: ulpian %s %s\n%s\n\nOptions:\n", command, parser->usage, parser->about);
    for (const ul_option *o = parser->options; o < parser->options + parser->count; o++) {
        int width = o->letter ? printf("  -%c, ", o->letter) : printf("      ");
        width += printf("--%s %s", o->name, o->value ? o->value : "");
        printf("%*s %s\n", width < 27 ? 27 - width : 0, "", o->help);
    }
    printf("  -h, %-21s show this help\n", "--help");
}

[[noreturn]] static void refuse_usage(const ul_parser *parser, const char *command) {
    fprintf(stderr, "Usage: ulpian %s %s\n'ulpian %s --help' lists the options.\n", command, parser->usage,
            command);
    exit(UL_EXIT_USAGE);
}

static bool read_option(const ul_option *option, bool repeated) {
    ulpian_error error;
    if (repeated && option->value && option->read != ul_read_texts)
        ul_complain(0, "--%s is given twice", option->name);
    else if (option->read(optarg, option->target, &error) != ULPIAN_OK)
        ul_complain(0, "--%s: %s", option->name, error.message);
    else
        return true;
    return false;
}

int ul_parse(const ul_parser *parser, int argc, char **argv) {
    struct option table[UL_MAX_OPTIONS + 2] = {0};
    char letters[2 * UL_MAX_OPTIONS + 2] = "h", *letter = letters + 1;
    for (int i = 0; i < parser->count; i++) {
        const ul_option *o = &parser->options[i];
        table[i] = (struct option){o->name, o->value != NULL, NULL, o->letter ? o->letter : 256 + i};
        if (o->letter) *letter++ = o->letter;
        if (o->letter && o->value) *letter++ = ':';
    }
    table[parser->count] = (struct option){"help", no_argument, NULL, 'h'};

    char *command = argv[0];
    argv[0] = "ulpian"; /* getopt_long starts its messages with it */
    /* A bad option does not end the loop, as a report's path may come after it. */
    bool seen[UL_MAX_OPTIONS] = {0}, unknown = false, invalid = false;
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        unknown |= code == '?';
        if (code == 'h' && !unknown && !invalid) {
            print_help(parser, command);
            exit(UL_EXIT_OK);
        }
        for (int i = 0; i < parser->count; i++) {
            if (table[i].val != code) continue;
            invalid |= !read_option(&parser->options[i], seen[i]);
            seen[i] = true;
        }
    }
    argv[0] = command;
    if (parser->reports) ul_discard_old_reports(parser->reports, argc, argv);
    if (unknown) refuse_usage(parser, command);
    if (invalid) exit(UL_EXIT_USAGE);

    int operands = argc - optind;
    if (operands >= parser->min_operands && operands <= parser->max_operands) return optind;
    if (operands < parser->min_operands)
        ul_complain(0, "%s needs an argument", command);
    else
        ul_complain(0, "unexpected argument '%s' (a case or a pattern must be in quotes)",
                    argv[optind + parser->max_operands]);
    refuse_usage(parser, command);
}

int ul_refuse(ulpian_status status, const ulpian_error *error) {
    return ul_complain(status == ULPIAN_INVALID ? UL_EXIT_USAGE : UL_EXIT_NOTHING_RAN, "%s", error->message);
}

ulpian_status ul_read_flag(const char *text, void *target, ulpian_error *error) {
    (void)text, (void)error;
    *(bool *)target = true;
    return ULPIAN_OK;
}

ulpian_status ul_read_text(const char *text, void *target, ulpian_error *error) {
    if (!*text) return ulpian_fail(error, ULPIAN_INVALID, "the value is empty");
    *(const char **)target = text;
    return ULPIAN_OK;
}

ulpian_status ul_read_texts(const char *text, void *target, ulpian_error *error) {
    ul_texts *texts = target;
    texts->items = ul_reserve(texts->items, &texts->capacity, texts->count + 1, sizeof *texts->items);
    return ul_read_text(text, &texts->items[texts->count++], error);
}

static ulpian_status read_integer(const char *text, uint64_t low, uint64_t high, void *target,
                                  ulpian_error *error) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < low || value > high)
        return ulpian_fail(error, ULPIAN_INVALID, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64,
                           text, low, high);
    *(uint64_t *)target = value;
    return ULPIAN_OK;
}

ulpian_status ul_read_seed(const char *text, void *target, ulpian_error *error) {
    return read_integer(text, 0, UINT64_MAX, target, error);
}

ulpian_status ul_read_index(const char *text, void *target, ulpian_error *error) {
    return read_integer(text, 0, INT32_MAX, target, error);
}

ulpian_status ul_read_count(const char *text, void *target, ulpian_error *error) {
    return read_integer(text, 1, INT32_MAX, target, error);
}

ulpian_status ul_read_seconds(const char *text, void *target, ulpian_error *error) {
    char *end;
    double seconds = strtod(text, &end);
    if (!(seconds > 0 && isfinite(seconds)) || (*end && strcmp(end, "s") != 0))
        return ulpian_fail(error, ULPIAN_INVALID, "'%s' is not a number of seconds above 0", text);
    *(double *)target = seconds;
    return ULPIAN_OK;
}

ulpian_status ul_read_bytes(const char *text, void *target, ulpian_error *error) {
    static const char prefixes[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    end += *end == ' ';
    const char *prefix = *end ? strchr(prefixes, toupper((unsigned char)*end)) : NULL;
    if (prefix) {
        bytes = ldexp(bytes, 10 * (int)(prefix - prefixes + 1));
        end += 1 + (tolower((unsigned char)end[1]) == 'i');
    }
    if (!(bytes >= 1 && bytes < 0x1p63) || (*end && strcasecmp(end, "b") != 0))
        return ulpian_fail(error, ULPIAN_INVALID, "'%s' is not a size such as 512M or 1.5G", text);
    *(uint64_t *)target = (uint64_t)bytes;
    return ULPIAN_OK;
}
