/* The JSON report, out and in. Later releases may add fields to format 1, but never change one. */
#include "harness/digest.h"
#include "harness/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT 1

/* Four digits say all there is to say of a ratio or a time, but must not round a failure down to 1. */
static json_t *short_number(double value) {
    if (!isfinite(value)) return json_null();
    char text[32];
    snprintf(text, sizeof text, "%.4g", value);
    double rounded = strtod(text, NULL);
    return json_real((rounded > 1) == (value > 1) && isfinite(rounded) ? rounded : value);
}

static const char *const NAN_SHARES[] = {[UL_NO_NAN] = "none", [UL_SOME_NAN] = "some", [UL_ALL_NAN] = "all"};

/* In full, so that a merge writes the expectations that the whole run would have. */
static json_t *size_to_json(const ul_output_facts *o) {
    return json_pack("{s:o, s:o, s:s, s:b}", "rms",
                     isfinite(o->size.rms) ? json_real(o->size.rms) : json_null(), "gain",
                     isfinite(o->size.gain) ? json_real(o->size.gain) : json_null(), "nan",
                     NAN_SHARES[o->size.nan], "failed", o->ever_failed);
}

static json_t *outputs_to_json(const ul_facts *f) {
    json_t *outputs = json_object();
    for (const ul_output_facts *o = f->outputs; o < f->outputs + f->output_count; o++) {
        json_t *json = json_pack("{s:s, s:s, s:I}", "verdict", ulpian_verdict_name(o->verdict), "dtype",
                                 ulpian_dtype_name(o->dtype), "unjudged", (json_int_t)o->unjudged);
        if (o->measured) json_object_set_new(json, "error", size_to_json(o));
        json_object_set_new(outputs, ulpian_role_name(o->role), json);
    }
    return outputs;
}

/* All but its diagnosis, which is text already. */
static json_t *case_to_json(const ul_entry *entry, size_t group) {
    const ul_facts *f = &entry->facts;
    char contract[ULPIAN_CONTRACT_TEXT];
    bool judged = f->contract.arithmetic != ULPIAN_NONE;
    if (judged) ulpian_contract_format(&f->contract, contract);
    json_t *json = ul_need(json_pack(
        "{s:s, s:s, s:b, s:s*, s:s*, s:s*, s:s*, s:s*, s:s*, s:s*, s:s*, s:s, s:s, s:s, s:I, s:s*, s:o*, "
        "s:b, s:o}",
        "case", entry->line, "verdict", ulpian_verdict_name(f->verdict), "fails", entry->fails, "cause",
        entry->causes[0], "symptom", ul_symptom_name(f->symptom), "tensor",
        f->role < ULPIAN_ROLES ? ulpian_role_name(f->role) : NULL, "message", entry->message, "explanation",
        entry->explanation, "expectation", entry->expectation, "replay", entry->replay, "miopen",
        entry->miopen, "op", ulpian_op_get(f->op)->name, "dtype", ulpian_dtype_name(f->dtype), "layout",
        ul_layout_name(f->layout), "elements", (json_int_t)f->elements, "contract", judged ? contract : NULL,
        "ratio", judged ? short_number(f->ratio) : NULL, "vacuous", f->vacuous, "seconds",
        short_number(f->seconds)));
    if (f->output_count) json_object_set_new(json, "outputs", outputs_to_json(f));
    if (f->intermittent) json_object_set_new(json, "intermittent", json_true());
    if (entry->replay_tried) json_object_set_new(json, "replay_tried", json_true());
    if (group != UL_NO_GROUP) json_object_set_new(json, "group", json_integer((json_int_t)group));
    return json;
}

static json_t *matrix_to_json(const ul_report *report) {
    ul_matrix matrix = ul_support_matrix(report);
    json_t *rows = json_array();
    for (ulpian_op op = 0; op < ULPIAN_OPS; op++)
        for (ulpian_dtype dtype = ULPIAN_F64; dtype <= ULPIAN_BF16; dtype++)
            for (ul_layout_class layout = 0; layout < UL_LAYOUTS; layout++) {
                const ul_cell *c = &matrix.cells[op][dtype][layout];
                if (!ul_cell_total(c)) continue;
                json_array_append_new(
                    rows, json_pack("{s:s, s:s, s:s, s:I, s:I, s:I, s:I, s:I}", "op", ulpian_op_get(op)->name,
                                    "dtype", ulpian_dtype_name(dtype), "layout", ul_layout_name(layout),
                                    "passed", (json_int_t)c->passed, "failed", (json_int_t)c->failed,
                                    "inconclusive", (json_int_t)c->inconclusive, "unsupported",
                                    (json_int_t)c->declined, "skipped", (json_int_t)c->skipped));
            }
    return rows;
}

static json_t *groups_to_json(const ul_groups *groups) {
    json_t *list = json_array();
    for (size_t i = 0; i < groups->count; i++) {
        const ul_group *group = &groups->groups[i];
        char *title = ul_group_title(group);
        json_array_append_new(list, json_pack("{s:s, s:s*, s:I, s:I}", "title", title, "cause", group->cause,
                                              "count", (json_int_t)group->count, "example",
                                              (json_int_t)group->example));
        free(title);
    }
    return list;
}

/* All but the cases. */
static json_t *head_to_json(const ul_report *report, const ul_groups *groups) {
    ul_tally tally = ul_report_tally(report);
    json_t *head = json_pack("{s:i}", "format", FORMAT), *summary = json_object();
    json_object_update(head, report->about);
    for (ulpian_verdict verdict = 0; verdict < ULPIAN_VERDICTS; verdict++)
        json_object_set_new(summary, ulpian_verdict_name(verdict),
                            json_integer((json_int_t)tally.verdicts[verdict]));
    json_object_update_new(
        head, json_pack("{s:i, s:s, s:b, s:s*, s:o, s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "exit_status",
                        tally.exit_status, "conclusion", tally.conclusion, "complete",
                        !report->broken && !report->unfinished, "stopped",
                        report->stopped[0] ? report->stopped : NULL, "summary", summary, "failures",
                        (json_int_t)tally.failures, "expected_failures", (json_int_t)tally.excused, "vacuous",
                        (json_int_t)tally.vacuous, "unfinished", (json_int_t)report->unfinished, "seconds",
                        short_number(report->seconds), "contracts", ul_contracts_in_force(report), "support",
                        matrix_to_json(report), "groups", groups_to_json(groups)));
    return ul_need(head);
}

/* Writes an object's members, and frees it. */
static bool put_members(json_t *object, size_t flags, FILE *out) {
    char *text = json_dumps(object, flags | JSON_EMBED | JSON_REAL_PRECISION(15));
    json_decref(object);
    for (size_t end = text ? strlen(text) : 0; end && text[end - 1] == '\n'; end--)
        text[end - 1] = '\0';
    bool written = text && fputs(text, out) >= 0;
    free(text);
    return written;
}

/* One case at a time and to a line, as the tree of a million would take gigabytes. */
bool ul_write_json(const ul_report *report, FILE *out) {
    ul_groups groups = ul_group_failures(report);
    fputc('{', out);
    bool written = put_members(head_to_json(report, &groups), JSON_INDENT(1), out);
    fputs(",\n \"cases\": [", out);
    for (size_t i = 0; i < report->count && written; i++) {
        const ul_entry *entry = &report->entries[i];
        fputs(i ? ",\n  {" : "\n  {", out);
        written = put_members(case_to_json(entry, groups.group_of[i]), 0, out);
        if (entry->diagnosis) fprintf(out, ", \"diagnosis\": %s", entry->diagnosis);
        fputc('}', out);
    }
    fputs("\n ]\n}\n", out);
    ul_groups_free(&groups);
    return written && !ferror(out);
}

static char *text_in(const json_t *object, const char *key) {
    return ul_clean_copy(json_string_value(json_object_get(object, key)));
}

static bool is(const char *name, const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return name && text && strcmp(name, text) == 0;
}

/* ULPIAN_VERDICTS if it has none. */
static ulpian_verdict verdict_in(const json_t *object) {
    ulpian_verdict verdict = 0;
    while (verdict < ULPIAN_VERDICTS && !is(ulpian_verdict_name(verdict), object, "verdict"))
        verdict++;
    return verdict;
}

static float number_or_infinity(const json_t *json) {
    return json_is_number(json) ? (float)json_number_value(json) : INFINITY;
}

static void size_from_json(const json_t *json, ul_output_facts *o) {
    o->measured = json_is_object(json);
    o->ever_failed = json_is_true(json_object_get(json, "failed"));
    o->size.rms = number_or_infinity(json_object_get(json, "rms"));
    o->size.gain = number_or_infinity(json_object_get(json, "gain"));
    for (ul_nan_share share = UL_NO_NAN; share <= UL_ALL_NAN; share++)
        if (is(NAN_SHARES[share], json, "nan")) o->size.nan = share;
}

static ulpian_status outputs_from_json(json_t *outputs, ul_facts *f, ulpian_error *error) {
    const char *name;
    json_t *json;
    json_object_foreach (outputs, name, json) {
        const char *dtype = json_string_value(json_object_get(json, "dtype"));
        ul_output_facts o = {.unjudged = json_integer_value(json_object_get(json, "unjudged")),
                             .role = ulpian_role_from_name(name),
                             .dtype = ulpian_dtype_from_name(dtype ? dtype : ""),
                             .verdict = verdict_in(json)};
        if (o.role == ULPIAN_ROLES || !o.dtype || o.verdict == ULPIAN_VERDICTS ||
            f->output_count == ULPIAN_MAX_OUTPUTS)
            return ulpian_fail(error, ULPIAN_INVALID, "its output %.60s has an unknown name, type or verdict",
                               name);
        size_from_json(json_object_get(json, "error"), &o);
        f->outputs[f->output_count++] = o;
    }
    return ULPIAN_OK;
}

static ulpian_status facts_from_json(json_t *json, ul_facts *f, ulpian_error *error) {
    const char *op, *dtype, *tensor = "", *contract = NULL;
    json_int_t elements;
    json_t *ratio = NULL;
    int vacuous;
    json_error_t problem;
    if (json_unpack_ex(json, &problem, 0, "{s:s, s:s, s?s, s?s, s:I, s?o, s:b, s:F}", "op", &op, "dtype",
                       &dtype, "tensor", &tensor, "contract", &contract, "elements", &elements, "ratio",
                       &ratio, "vacuous", &vacuous, "seconds", &f->seconds) != 0)
        return ulpian_fail(error, ULPIAN_INVALID, "%s", problem.text);
    f->op = ulpian_op_from_name(op);
    f->dtype = ulpian_dtype_from_name(dtype);
    f->role = ulpian_role_from_name(tensor);
    f->elements = elements;
    f->ratio = json_is_null(ratio) ? INFINITY : json_number_value(ratio);
    f->vacuous = vacuous;
    f->intermittent = json_is_true(json_object_get(json, "intermittent"));
    f->verdict = verdict_in(json);
    UL_TRY(outputs_from_json(json_object_get(json, "outputs"), f, error));
    while (f->layout < UL_LAYOUTS && !is(ul_layout_name(f->layout), json, "layout"))
        f->layout++;
    for (ul_symptom symptom = 0; symptom < UL_SYMPTOMS; symptom++)
        if (is(ul_symptom_name(symptom), json, "symptom")) f->symptom = symptom;
    if (f->op == ULPIAN_OPS || !f->dtype || f->verdict == ULPIAN_VERDICTS || f->layout == UL_LAYOUTS)
        return ulpian_fail(error, ULPIAN_INVALID, "its verdict, op, dtype or layout is unknown");
    return contract ? ulpian_contract_apply(&f->contract, NULL, contract, error) : ULPIAN_OK;
}

static ulpian_status case_from_json(ul_report *report, json_t *json, ulpian_error *error) {
    static ul_outcome outcome;
    const char *line;
    int fails;
    if (json_unpack(json, "{s:s, s:b}", "case", &line, "fails", &fails) != 0 || !*line)
        return ulpian_fail(error, ULPIAN_INVALID, "it lacks \"case\" or \"fails\"");
    outcome.facts = (ul_facts){0};
    UL_TRY(facts_from_json(json, &outcome.facts, error));
    ul_entry *entry = ul_report_add(report, line, &outcome);
    entry->message = text_in(json, "message");
    entry->explanation = text_in(json, "explanation");
    ul_entry_set_diagnosis(entry, json_object_get(json, "diagnosis"));
    entry->replay = text_in(json, "replay");
    entry->miopen = text_in(json, "miopen");
    entry->expectation = text_in(json, "expectation");
    entry->fails = entry->expectation ? fails : entry->fails || fails;
    entry->replay_tried = json_is_true(json_object_get(json, "replay_tried"));
    return ULPIAN_OK;
}

ulpian_status ul_report_from_json(ul_report *report, json_t *json, ulpian_error *error) {
    json_int_t format;
    json_t *cases, *summary;
    if (json_unpack(json, "{s:I}", "format", &format) == 0 && format != FORMAT)
        return ulpian_fail(error, ULPIAN_INVALID, "it has format %lld, and this Ulpian reads format %d",
                           format, FORMAT);
    if (json_unpack(json, "{s:I, s:o, s:o}", "format", &format, "cases", &cases, "summary", &summary) != 0 ||
        !json_is_array(cases))
        return ulpian_fail(error, ULPIAN_INVALID, "it is not a JSON report of Ulpian's");

    json_int_t counts[ULPIAN_VERDICTS] = {0};
    for (size_t i = 0; i < json_array_size(cases); i++) {
        ulpian_error why;
        if (case_from_json(report, json_array_get(cases, i), &why) != ULPIAN_OK)
            return ulpian_fail(error, ULPIAN_INVALID, "cases[%zu]: %s", i, why.message);
        counts[report->entries[report->count - 1].facts.verdict]++;
    }
    for (ulpian_verdict verdict = 0; verdict < ULPIAN_VERDICTS; verdict++)
        if (counts[verdict] != json_integer_value(json_object_get(summary, ulpian_verdict_name(verdict))))
            return ulpian_fail(error, ULPIAN_INVALID, "its summary and its cases disagree on how many are %s",
                               ulpian_verdict_name(verdict));
    return ULPIAN_OK;
}
