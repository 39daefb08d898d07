/* ulpian merge: the shards of one run, as one report. */
#include "harness/util.h"
#include "tools/commands.h"
#include "tools/options.h"
#include "tools/outputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In a report's order. Shards may have run on different devices, and must agree on the rest. */
static const struct {
    const char *key;
    bool may_differ, optional;
} fields[] = {{.key = "ulpian"},
              {.key = "backend"},
              {.key = "library_version"},
              {"device", .may_differ = true},
              {"device_kind", .may_differ = true, .optional = true},
              {"reference", .may_differ = true},
              {.key = "contract"},
              {.key = "rule"},
              {.key = "seed"},
              {.key = "repeat"},
              {.key = "selection"}};

typedef struct {
    ul_report report;
    const char *first; /* the first file's path */
    json_int_t shard_count;
    bool unmeasured; /* some shard is */
    json_t *paths;   /* by shard number, as text */
} merger;

static ulpian_status disagree(const merger *m, const char *key, const json_t *own, ulpian_error *error) {
    if (strcmp(key, "selection") == 0)
        return ulpian_fail(error, ULPIAN_INVALID, "it is a shard of other cases than %s", m->first);
    char *here = json_dumps(own, JSON_ENCODE_ANY),
         *there = json_dumps(json_object_get(m->report.about, key), JSON_ENCODE_ANY);
    ulpian_fail(error, ULPIAN_INVALID, "its %s is %s, but that of %s is %s", key, here, m->first, there);
    free(here);
    free(there);
    return ULPIAN_INVALID;
}

static ulpian_status merge_fields(merger *m, const json_t *json, ulpian_error *error) {
    for (size_t i = 0; i < UL_COUNT(fields); i++) {
        const char *key = fields[i].key;
        json_t *own = json_object_get(json, key), *kept = json_object_get(m->report.about, key);
        if (!own && fields[i].optional) continue;
        if (!own) return ulpian_fail(error, ULPIAN_INVALID, "it lacks \"%s\"", key);
        char *text = ul_clean_copy(json_string_value(own));
        json_t *value = text ? json_string(text) : json_incref(own);
        const char *so_far = ul_report_field(&m->report, key);
        bool same = !kept || json_equal(value, kept);
        if (!kept) json_object_set(m->report.about, key, value);
        if (!same && fields[i].may_differ && text && !strstr(so_far, text))
            json_object_set_new(m->report.about, key, json_sprintf("%s; %s", so_far, text));
        json_decref(value);
        free(text);
        if (!same && !fields[i].may_differ) return disagree(m, key, own, error);
    }
    return ULPIAN_OK;
}

static ulpian_status merge_shard(merger *m, const char *path, json_t *json, ulpian_error *error) {
    UL_TRY(ul_report_from_json(&m->report, json, error));
    json_int_t index, count, unfinished;
    int complete;
    double seconds;
    const char *stopped = "it is incomplete";
    if (json_unpack(json, "{s:{s:I, s:I}, s:b, s:I, s:F, s?s}", "shard", "index", &index, "count", &count,
                    "complete", &complete, "unfinished", &unfinished, "seconds", &seconds, "stopped",
                    &stopped) != 0 ||
        index < 0 || index >= count || unfinished < 0)
        return ulpian_fail(error, ULPIAN_INVALID, "it is not a report of 'ulpian run'");
    if (!m->shard_count) m->shard_count = count;
    if (count != m->shard_count)
        return ulpian_fail(error, ULPIAN_INVALID, "it is one of %lld shards, but %s is one of %lld", count,
                           m->first, m->shard_count);
    char number[24];
    snprintf(number, sizeof number, "%lld", index);
    const char *twin = json_string_value(json_object_get(m->paths, number));
    if (twin)
        return ulpian_fail(error, ULPIAN_INVALID, "shard %lld/%lld is repeated: %s has it too", index, count,
                           twin);
    json_object_set_new(m->paths, number, json_string_nocheck(path));

    if (!complete) ul_report_stop(&m->report, true, "shard %lld/%lld: %s", index, count, stopped);
    m->unmeasured |= !json_is_true(json_object_get(json, "measured"));
    m->report.unfinished += unfinished;
    m->report.seconds = fmax(m->report.seconds, seconds);
    /* A shard that could not start knows neither its library's version nor its device. */
    if (!complete && json_array_size(json_object_get(json, "cases")) == 0)
        return ulpian_fail(error, ULPIAN_INVALID, "shard %lld/%lld did not run: %s", index, count, stopped);
    return merge_fields(m, json, error);
}

static ulpian_status merge_file(merger *m, const char *path, ulpian_error *error) {
    json_error_t problem;
    json_t *json = json_load_file(path, JSON_REJECT_DUPLICATES, &problem);
    if (!json && problem.line < 0) return ulpian_fail(error, ULPIAN_INVALID, "%s", problem.text);
    if (!json)
        return ulpian_fail(error, ULPIAN_INVALID, "%s:%d: not JSON: %s", path, problem.line, problem.text);
    ulpian_status status = merge_shard(m, path, json, error);
    json_decref(json);
    return status == ULPIAN_OK ? status : ulpian_fail(error, status, "%s: %s", path, error->message);
}

static ulpian_status check_complete(const merger *m, ulpian_error *error) {
    json_int_t missing = m->shard_count - (json_int_t)json_object_size(m->paths);
    if (missing == 0) return ULPIAN_OK;
    ulpian_fail(error, ULPIAN_INVALID, "%lld of the %lld shards %s missing:", missing, m->shard_count,
                missing == 1 ? "is" : "are");
    for (json_int_t index = 0, named = 0; named < missing && named < 20; index++) {
        char number[24];
        snprintf(number, sizeof number, "%lld", index);
        if (json_object_get(m->paths, number)) continue;
        ulpian_fail(error, ULPIAN_INVALID, "%s %s/%lld", error->message, number, m->shard_count);
        named++;
    }
    return ULPIAN_INVALID;
}

static ulpian_status merge_files(merger *m, char **paths, int count, ulpian_error *error) {
    for (int i = 0; i < count; i++)
        UL_TRY(merge_file(m, paths[i], error));
    UL_TRY(check_complete(m, error));
    json_object_set_new(m->report.about, "shard", json_pack("{s:i, s:i}", "index", 0, "count", 1));
    if (!m->unmeasured) json_object_set_new(m->report.about, "measured", json_true());
    if (m->report.count == 0) ul_report_stop(&m->report, false, "no shard has a case");
    return ULPIAN_OK;
}

static ulpian_status prepare_outputs(const ul_report_options *output, char **paths, int count,
                                     ul_expectations *rewritten, ulpian_error *error) {
    for (int i = 0; i < count; i++)
        UL_TRY(ul_protect_input(output, paths[i], error));
    UL_TRY(ul_read_old_expectations(output, rewritten, error));
    return ul_claim_outputs(output, error);
}

int ul_command_merge(int argc, char **argv) {
    ul_report_options output = {.keep_shards = true};
    ul_parser parser = {
        .usage = "REPORT.json... [OPTION]...",
        .about = "Joins the JSON reports of all shards of a run, and exits as the whole run would have.",
        .min_operands = 1,
        .max_operands = INT_MAX};
    ul_add_write_expect_option(&parser, &output);
    ul_add_report_options(&parser, &output);
    int first = ul_parse(&parser, argc, argv);

    merger m = {.report.about = json_object(), .first = argv[first], .paths = json_object()};
    ulpian_error error;
    ul_expectations rewritten = {0};
    int status;
    if (prepare_outputs(&output, argv + first, argc - first, &rewritten, &error) != ULPIAN_OK ||
        merge_files(&m, argv + first, argc - first, &error) != ULPIAN_OK) {
        status = ul_refuse(ULPIAN_INVALID, &error);
    } else {
        for (size_t i = 0; i < m.report.count && output.verbose; i++)
            ul_entry_print(&m.report.entries[i], ul_report_console(&output));
        status = ul_report_write(&m.report, &output);
        ul_report_print(&m.report, &output, ul_report_console(&output));
        status = ul_rewrite_expectations(&output, &rewritten, &m.report, status);
    }
    ul_expectations_free(&rewritten);
    json_decref(m.paths);
    ul_report_free(&m.report);
    return status;
}
