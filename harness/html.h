/* A diagnosis as JSON, and the JSON report as a page. */
#ifndef ULPIAN_HARNESS_HTML_H
#define ULPIAN_HARNESS_HTML_H

#include "harness/report.h"

#include <ulpian/diagnose.h>

/* docs/debugging.md describes the fields. */
json_t *ul_diagnosis_to_json(const ulpian_diagnosis *diagnosis);

/* One self-contained page. Returns false if `out` failed. */
bool ul_write_html(const ul_report *report, FILE *out);

#endif
