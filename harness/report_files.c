/* Puts reports where the options say. */
#include "harness/html.h"
#include "harness/output_file.h"
#include "harness/report.h"
#include "harness/util.h"

#include <errno.h>
#include <string.h>

typedef struct {
    const char *path;
    bool (*write)(const ul_report *report, FILE *out);
    const ul_report *report;
} destination;

static bool write_report(const void *context, FILE *out) {
    const destination *d = context;
    return d->write(d->report, out);
}

FILE *ul_report_console(const ul_report_options *options) {
    const bool taken = ul_is_standard_output(options->json) || ul_is_standard_output(options->junit) ||
                       ul_is_standard_output(options->html) || ul_is_standard_output(options->expectations);
    return taken ? stderr : stdout;
}

int ul_report_write(const ul_report *report, const ul_report_options *options) {
    const destination all[] = {{options->json, ul_write_json, report},
                               {options->junit, ul_write_junit, report},
                               {options->html, ul_write_html, report}};
    int status = ul_report_tally(report).exit_status;
    for (const destination *d = all; d < all + UL_COUNT(all); d++)
        if (d->path && !ul_write_file(d->path, write_report, d))
            status =
                ul_complain(status ? status : UL_EXIT_USAGE, "cannot write %s: %s", d->path, strerror(errno));
    return status;
}
