/* The outcomes of a run, and their way to the console and to files. docs/ci.md describes the formats. */
#ifndef ULPIAN_HARNESS_REPORT_H
#define ULPIAN_HARNESS_REPORT_H

#include "harness/outcome.h"

#include <jansson.h>
#include <stdio.h>

enum { UL_EXIT_OK, UL_EXIT_FAILED, UL_EXIT_USAGE, UL_EXIT_NOTHING_RAN };

/* One case of a report. It owns its text, and NULL means none. */
typedef struct {
    ul_facts facts;
    char *line;
    char *message;
    char *causes[ULPIAN_MAX_CAUSES]; /* the ids of those that fit, the likeliest first */
    char *explanation;               /* the diagnosis as lines of text */
    char *diagnosis;                 /* as JSON text, a tenth the size of its tree */
    char *replay;                    /* a shell command */
    char *miopen;                    /* the MIOpenDriver command */
    char *expectation;               /* the reason on the line of the expectations file that covers it */
    bool fails;        /* the run: expectations can excuse a fault, and turn a pass into a failure */
    bool replay_tried; /* in a fresh worker */
    size_t history;    /* cases that its worker had run before it; not stored in a report */
} ul_entry;

/* Sets `diagnosis` and `causes`; NULL clears them. */
void ul_entry_set_diagnosis(ul_entry *entry, const json_t *diagnosis);
/* Puts first a cause that only running again has shown. */
void ul_entry_add_cause(ul_entry *entry, const char *id, const char *summary);
/* One line. */
void ul_entry_print(const ul_entry *entry, FILE *out);

typedef struct {
    json_t *about; /* the report's fields that describe the run */
    ul_entry *entries;
    size_t count, capacity;
    size_t unfinished; /* selected cases that got no verdict */
    char stopped[600]; /* why the run ended early, or "" */
    bool broken;       /* and whether that is a failure in itself */
    double seconds;
} ul_report;

/* What a command writes, beside the console. */
typedef struct {
    const char *json, *junit, *html;
    const char *expectations, *tensors; /* --write-expect and --output */
    bool verbose;
    bool keep_shards; /* no output may replace the report of a shard */
} ul_report_options;

void ul_report_init(ul_report *report, const ul_settings *settings, const ul_identity *identity);
void ul_report_free(ul_report *report);

/* Says why the run ended as it did. The first reason stands. */
void ul_report_stop(ul_report *report, bool broken, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Valid until the next is added. */
ul_entry *ul_report_add(ul_report *report, const char *line, const ul_outcome *outcome);

typedef struct {
    size_t verdicts[ULPIAN_VERDICTS];
    size_t ran;      /* neither declined nor skipped */
    size_t failures; /* entries that fail the run */
    size_t excused;  /* faults that the expectations list */
    size_t vacuous;
    int exit_status;
    char conclusion[700];
} ul_tally;

ul_tally ul_report_tally(const ul_report *report);

/* Writes the files, each atomically. It prints nothing unless one fails, and returns the exit status. */
int ul_report_write(const ul_report *report, const ul_report_options *options);

/* Where text for people goes: standard output, unless a report takes that as "-". */
FILE *ul_report_console(const ul_report_options *options);

/* The grouped failures, the support matrix and the totals. */
void ul_report_print(const ul_report *report, const ul_report_options *options, FILE *out);

/* Appends the cases of a JSON report. */
ulpian_status ul_report_from_json(ul_report *report, json_t *json, ulpian_error *error);

/* Each returns false if it could not write everything. */
bool ul_write_json(const ul_report *report, FILE *out);
bool ul_write_junit(const ul_report *report, FILE *out);

/* A field of `about` as text, or "". */
const char *ul_report_field(const ul_report *report, const char *key);

#endif
