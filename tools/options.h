/* A command declares its options once, and gets its parsing and its --help from them. */
#ifndef ULPIAN_TOOLS_OPTIONS_H
#define ULPIAN_TOOLS_OPTIONS_H

#include "harness/report.h"

/* Stores `text` in `target`, or says what is wrong with it. The parser adds the option's name. */
typedef ulpian_status ul_reader(const char *text, void *target, ulpian_error *error);

typedef struct {
    const char *name;
    const char *value; /* its name in the help; NULL for a flag */
    ul_reader *read;
    void *target;
    const char *help;
    char letter; /* of the short form, or 0 */
} ul_option;

#define UL_MAX_OPTIONS 40

typedef struct {
    const char *usage; /* what follows "ulpian COMMAND" */
    const char *about;
    int min_operands, max_operands;
    const ul_report_options *reports; /* if the command writes any */
    int count;
    ul_option options[UL_MAX_OPTIONS];
} ul_parser;

/* Returns the option, on which a letter can be set. */
ul_option *ul_option_add(ul_parser *parser, const char *name, const char *value, ul_reader *read,
                         void *target, const char *help);

/* Returns the index in argv of the first operand. It exits after --help, and on bad usage. Even then
 * it removes the old reports that the command was to replace. */
int ul_parse(const ul_parser *parser, int argc, char **argv);

/* The values of an option that may be given several times. Any other option is refused the second time. */
typedef struct {
    const char **items; /* the caller frees it */
    size_t count, capacity;
} ul_texts;

ul_reader ul_read_flag;    /* bool */
ul_reader ul_read_text;    /* const char *, not empty */
ul_reader ul_read_texts;   /* ul_texts */
ul_reader ul_read_seed;    /* uint64_t */
ul_reader ul_read_index;   /* int64_t, from 0 */
ul_reader ul_read_count;   /* int64_t, from 1 */
ul_reader ul_read_seconds; /* double, above 0 */
ul_reader ul_read_bytes;   /* uint64_t: 512M, 1.5G */

/* --device and --gpu. */
void ul_add_device_options(ul_parser *parser, ul_settings *settings);
/* Those, --contract and --rule. */
void ul_add_judge_options(ul_parser *parser, ul_settings *settings);
/* Those, --backend, --seed, --repeat, --timeout and --max-memory. */
void ul_add_backend_options(ul_parser *parser, ul_settings *settings);
/* --json, --junit, --html and --verbose. */
void ul_add_report_options(ul_parser *parser, ul_report_options *options);
/* --write-expect. */
void ul_add_write_expect_option(ul_parser *parser, ul_report_options *options);

/* Prints the error, and returns the exit status: 2 for ULPIAN_INVALID, else 3. */
int ul_refuse(ulpian_status status, const ulpian_error *error);

#endif
