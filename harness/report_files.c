/* Puts reports on disk, so that a reader sees the old file or the whole new one. */
#include "harness/html.h"
#include "harness/report.h"
#include "harness/util.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef bool writer(const ul_report *report, FILE *out);

typedef struct {
    const char *path;
    writer *write;
} destination;

enum { DESTINATIONS = 3 };

static destination destination_of(const ul_report_options *options, int i) {
    return (destination[DESTINATIONS]){
        {options->json, ul_write_json}, {options->junit, ul_write_junit}, {options->html, ul_write_html}}[i];
}

static bool is_standard_output(const char *path) {
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

FILE *ul_report_console(const ul_report_options *options) {
    for (int i = 0; i < DESTINATIONS; i++)
        if (is_standard_output(destination_of(options, i).path)) return stderr;
    return stdout;
}

/* Without a report it only finds out whether that would work. These return false with errno set. */
static bool replace_file(destination d, const ul_report *report) {
    char *target = realpath(d.path, NULL); /* so that a symbolic link stays one */
    const char *path = target ? target : d.path;
    char *draft = ul_format("%s.%d.part", path, (int)getpid());
    FILE *out = fopen(draft, "we");
    bool good = out && (!report || (d.write(report, out) && fflush(out) == 0 && fsync(fileno(out)) == 0));
    if (out) good = fclose(out) == 0 && good;
    good = good && (!report || rename(draft, path) == 0);
    int code = errno;
    unlink(draft);
    free(draft);
    free(target);
    errno = code;
    return good;
}

static bool deliver(destination d, const ul_report *report) {
    if (is_standard_output(d.path)) return !report || (d.write(report, stdout) && fflush(stdout) == 0);
    struct stat status;
    if (stat(d.path, &status) != 0 || S_ISREG(status.st_mode)) return replace_file(d, report);
    errno = EISDIR;
    if (!report) return !S_ISDIR(status.st_mode);
    FILE *out = fopen(d.path, "we"); /* a pipe or a device */
    if (!out) return false;
    bool good = d.write(report, out);
    return fclose(out) == 0 && good;
}

ulpian_status ul_report_check_paths(const ul_report_options *options, ulpian_error *error) {
    for (int i = 0; i < DESTINATIONS; i++) {
        destination d = destination_of(options, i);
        if (!d.path) continue;
        if (!deliver(d, NULL))
            return ulpian_fail(error, ULPIAN_INVALID, "cannot write %s: %s", d.path, strerror(errno));
        for (int j = 0; j < i; j++) {
            const char *other = destination_of(options, j).path;
            if (other && strcmp(other, d.path) == 0)
                return ulpian_fail(error, ULPIAN_INVALID, "two reports cannot both go to %s", d.path);
        }
    }
    return ULPIAN_OK;
}

int ul_report_write(const ul_report *report, const ul_report_options *options) {
    int status = ul_report_tally(report).exit_status;
    for (int i = 0; i < DESTINATIONS; i++) {
        destination d = destination_of(options, i);
        if (d.path && !deliver(d, report))
            status =
                ul_complain(status ? status : UL_EXIT_USAGE, "cannot write %s: %s", d.path, strerror(errno));
    }
    return status;
}
