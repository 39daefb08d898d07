/*
 * Keeps a command's outputs off its inputs and off each other, and old reports out of the way: whatever ends
 * a command early, the report of an earlier one must not be taken for its own.
 */
#ifndef ULPIAN_TOOLS_OUTPUTS_H
#define ULPIAN_TOOLS_OUTPUTS_H

#include "cases/files/given.h"
#include "harness/expect.h"

/*
 * Removes the reports that Ulpian left at the report paths, before anything can fail. The inputs are not
 * known yet, so it leaves any other kind of file, and one that another word of the command names.
 */
void ul_discard_old_reports(const ul_report_options *outputs, int argc, char **argv);

/* Each refuses outputs that would replace its input. The path "-" is standard input. */
ulpian_status ul_protect_input(const ul_report_options *outputs, const char *path, ulpian_error *error);
ulpian_status ul_protect_case_file(const ul_report_options *outputs, const char *path, ulpian_error *error);
ulpian_status ul_protect_tier(const ul_report_options *outputs, const char *name, ulpian_error *error);
ulpian_status ul_protect_backend(const ul_report_options *outputs, const char *spec, ulpian_error *error);
ulpian_status ul_protect_tensors(const ul_report_options *outputs, const ul_given *given,
                                 ulpian_error *error);

/* After those: refuses outputs that collide or cannot be written, and else clears the report paths. */
ulpian_status ul_claim_outputs(const ul_report_options *outputs, ulpian_error *error);

/* --write-expect: reads the file as it is, if it is there. */
ulpian_status ul_read_old_expectations(const ul_report_options *outputs, ul_expectations *old,
                                       ulpian_error *error);
/* Writes it anew. Returns `exit_status`, or UL_EXIT_USAGE after saying why it did not. */
int ul_rewrite_expectations(const ul_report_options *outputs, const ul_expectations *old,
                            const ul_report *report, int exit_status);

#endif
