/* The options that several commands have in common. */
#include "tools/options.h"

#include <string.h>
#include <strings.h>

static ulpian_status copy_text(const char *text, char *to, size_t size, ulpian_error *error) {
    if (strlen(text) >= size)
        return ulpian_fail(error, ULPIAN_INVALID, "the value is longer than %zu characters", size - 1);
    snprintf(to, size, "%s", text);
    return ul_read_text(text, &text, error);
}

static ulpian_status read_backend(const char *text, void *target, ulpian_error *error) {
    return copy_text(text, target, PATH_MAX, error);
}

static ulpian_status read_contract(const char *text, void *target, ulpian_error *error) {
    ulpian_contract contract = {.arithmetic = ULPIAN_F32};
    ulpian_status status = ulpian_contract_apply(&contract, NULL, text, error);
    return status == ULPIAN_OK ? copy_text(text, target, ULPIAN_CONTRACT_TEXT, error) : status;
}

static ulpian_status read_rule(const char *text, void *target, ulpian_error *error) {
    ulpian_rule rule;
    ulpian_status status = ulpian_rule_parse(text, &rule, error);
    return status == ULPIAN_OK ? copy_text(text, target, ULPIAN_CONTRACT_TEXT, error) : status;
}

static ulpian_status read_judge(const char *text, void *target, ulpian_error *error) {
    bool gpu = strcasecmp(text, "gpu") == 0;
    if (!gpu && strcasecmp(text, "cpu") != 0)
        return ulpian_fail(error, ULPIAN_INVALID, "'%s' is neither cpu nor gpu", text);
    *(ul_judge *)target = gpu ? UL_JUDGE_ON_GPU : UL_JUDGE_ON_CPU;
    return ULPIAN_OK;
}

void ul_add_device_options(ul_parser *parser, ul_settings *settings) {
    ul_option_add(parser, "device", "cpu|gpu", read_judge, &settings->judge,
                  "where the reference runs (default: where the tensors are)");
    ul_option_add(parser, "gpu", "N", ul_read_index, &settings->gpu, "which GPU, from 0");
}

void ul_add_judge_options(ul_parser *parser, ul_settings *settings) {
    ul_option_add(parser, "contract", "TEXT", read_contract, settings->contract,
                  "the kernel's arithmetic, such as tf32 or chain=4096");
    ul_option_add(parser, "rule", "TEXT", read_rule, settings->rule,
                  "a classic rule instead of the bound, such as atol=1e-5,rtol=1e-3");
    ul_add_device_options(parser, settings);
}

void ul_add_backend_options(ul_parser *parser, ul_settings *settings) {
    ul_option_add(parser, "backend", "NAME|PATH", read_backend, settings->backend,
                  "a name from 'ulpian backends', a plug-in, or FILE.py:FUNCTION")
        ->letter = 'b';
    ul_add_judge_options(parser, settings);
    ul_option_add(parser, "seed", "N", ul_read_seed, &settings->seed,
                  "of the data of cases that state none (default 0)");
    ul_option_add(parser, "repeat", "N", ul_read_count, &settings->repeat, "run and check each case N times");
    ul_option_add(parser, "timeout", "S", ul_read_seconds, &settings->timeout,
                  "seconds for one call into the backend (default 60, more for large cases)");
    ul_option_add(parser, "max-memory", "SIZE", ul_read_bytes, &settings->max_memory,
                  "skip cases that need more, such as 8G, without failing");
}

void ul_add_write_expect_option(ul_parser *parser, ul_report_options *options) {
    ul_option_add(parser, "write-expect", "FILE", ul_read_text, &options->expectations,
                  "record this run's failures in an expectations file, keeping its comments");
}

void ul_add_report_options(ul_parser *parser, ul_report_options *options) {
    parser->reports = options;
    ul_option_add(parser, "json", "FILE", ul_read_text, &options->json, "write a JSON report");
    ul_option_add(parser, "junit", "FILE", ul_read_text, &options->junit, "write a JUnit XML report");
    ul_option_add(parser, "html", "FILE", ul_read_text, &options->html, "write a self-contained web page");
    ul_option_add(parser, "verbose", NULL, ul_read_flag, &options->verbose, "print every case")->letter = 'v';
}
