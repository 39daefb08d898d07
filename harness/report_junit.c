/* The JUnit XML report, as Jenkins, GitLab and GitHub's actions read it. */
#include "harness/digest.h"
#include "harness/util.h"

#include <libxml/xmlwriter.h>

#include <stdlib.h>

typedef enum { PASSED, FAILURE, ERROR, SKIPPED, KINDS } kind;

static const char *const element_names[KINDS] = {NULL, "failure", "error", "skipped"};

/* A failed write sticks to the writer's buffer, so only the last call's result is looked at. */
static void attribute(xmlTextWriter *xml, const char *name, const char *value) {
    xmlTextWriterWriteAttribute(xml, BAD_CAST name, BAD_CAST value);
}

static kind kind_of(const ul_entry *entry) {
    ulpian_verdict v = entry->facts.verdict;
    if (!entry->fails) return v == ULPIAN_PASS ? PASSED : SKIPPED;
    return v == ULPIAN_ERROR || v == ULPIAN_CRASH || v == ULPIAN_TIMEOUT || v == ULPIAN_SKIPPED ? ERROR
                                                                                                : FAILURE;
}

static void property(xmlTextWriter *xml, const char *name, const char *value) {
    xmlTextWriterStartElement(xml, BAD_CAST "property");
    attribute(xml, "name", name);
    attribute(xml, "value", value);
    xmlTextWriterEndElement(xml);
}

static void write_properties(xmlTextWriter *xml, const ul_report *report) {
    xmlTextWriterStartElement(xml, BAD_CAST "properties");
    const char *key;
    json_t *value, *contracts = ul_contracts_in_force(report);
    json_object_foreach (report->about, key, value) {
        char *text = json_is_string(value) ? ul_clean_copy(json_string_value(value))
                                           : json_dumps(value, JSON_ENCODE_ANY);
        property(xml, key, text ? text : "");
        free(text);
    }
    json_object_foreach (contracts, key, value)
        property(xml, "contract_in_force", key);
    json_decref(contracts);
    xmlTextWriterEndElement(xml);
}

static void start_case(xmlTextWriter *xml, const ul_report *report, const char *class, const char *name,
                       double seconds) {
    xmlTextWriterStartElement(xml, BAD_CAST "testcase");
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "classname", "%s.%s", ul_report_field(report, "backend"),
                                      class);
    attribute(xml, "name", name);
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "time", "%.6f", seconds);
}

static void write_case(xmlTextWriter *xml, const ul_report *report, const ul_entry *entry) {
    const char *verdict = ulpian_verdict_name(entry->facts.verdict);
    start_case(xml, report, ulpian_op_get(entry->facts.op)->name, entry->line, entry->facts.seconds);
    kind k = kind_of(entry);
    if (k == PASSED && entry->facts.vacuous)
        xmlTextWriterWriteElement(xml, BAD_CAST "system-out", BAD_CAST "vacuous: this pass proves nothing");
    if (k != PASSED) {
        xmlTextWriterStartElement(xml, BAD_CAST element_names[k]);
        if (k != SKIPPED) attribute(xml, "type", verdict);
        const char *surprise = !entry->expectation ? "" : entry->fails ? "unexpected " : "expected ";
        xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "message", "%s%s%s%s", surprise, verdict,
                                          entry->message ? ": " : "", entry->message ? entry->message : "");
        const char *const parts[][2] = {{"", entry->explanation},
                                        {"expectation: ", entry->expectation},
                                        {"replay: ", entry->replay},
                                        {"MIOpen: ", entry->miopen}};
        for (size_t i = 0; i < UL_COUNT(parts); i++)
            if (parts[i][1]) xmlTextWriterWriteFormatString(xml, "%s%s\n", parts[i][0], parts[i][1]);
        xmlTextWriterEndElement(xml);
    }
    xmlTextWriterEndElement(xml);
}

static void start_suite(xmlTextWriter *xml, const char *element, const ul_report *report,
                        const size_t counts[KINDS]) {
    xmlTextWriterStartElement(xml, BAD_CAST element);
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "name", "ulpian.%s", ul_report_field(report, "backend"));
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "tests", "%zu",
                                      counts[PASSED] + counts[FAILURE] + counts[ERROR] + counts[SKIPPED]);
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "failures", "%zu", counts[FAILURE]);
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "errors", "%zu", counts[ERROR]);
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "skipped", "%zu", counts[SKIPPED]);
    xmlTextWriterWriteFormatAttribute(xml, BAD_CAST "time", "%.3f", report->seconds);
}

bool ul_write_junit(const ul_report *report, FILE *out) {
    ul_tally tally = ul_report_tally(report);
    size_t counts[KINDS] = {0};
    for (size_t i = 0; i < report->count; i++)
        counts[kind_of(&report->entries[i])]++;
    /* A reader that counts only failed cases would take a run that was cut short, or passed nothing, as
     * green. */
    bool run_fails = report->broken || report->unfinished || tally.exit_status == UL_EXIT_NOTHING_RAN;
    counts[ERROR] += run_fails;

    xmlTextWriter *xml = ul_need(xmlNewTextWriter(xmlOutputBufferCreateFile(out, NULL)));
    xmlTextWriterSetIndent(xml, 1);
    xmlTextWriterStartDocument(xml, NULL, "UTF-8", NULL);
    start_suite(xml, "testsuites", report, counts);
    start_suite(xml, "testsuite", report, counts);
    write_properties(xml, report);
    for (size_t i = 0; i < report->count; i++)
        write_case(xml, report, &report->entries[i]);
    if (run_fails) {
        start_case(xml, report, "run", "the whole run", 0);
        xmlTextWriterStartElement(xml, BAD_CAST "error");
        attribute(xml, "message", tally.conclusion);
    }
    bool written = xmlTextWriterEndDocument(xml) >= 0;
    xmlFreeTextWriter(xml);
    return written && !ferror(out);
}
