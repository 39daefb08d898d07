/* What follows `if` on an expectation's line: the device, and the marks of the one failure that it excuses.
 */
#ifndef ULPIAN_HARNESS_PINS_H
#define ULPIAN_HARNESS_PINS_H

#include "harness/report.h"

/* Errors that a limit on the rms does not cover. */
enum { UL_KIND_NAN = 1, UL_KIND_ALL_NAN = 2, UL_KIND_ZERO = 4, UL_KIND_INFLATED = 8 };

/* An output whose rms is over this many times the reference's is inflated. */
#define UL_INFLATED_GAIN 1.5

/* The UL_KIND bits of an error. */
unsigned ul_error_kinds(ul_error_size size, double inflated_gain);

typedef struct {
    double limit; /* on the rms */
    unsigned kinds;
} ul_allowance;

/* In place of a role: every output that has no allowance of its own. */
#define UL_OTHER_OUTPUTS ULPIAN_ROLES

/* Zeroed, it pins nothing. */
typedef struct {
    char *device;      /* "cpu", "gpu" or a glob over the device's name */
    char *causes;      /* ids, with commas */
    uint32_t symptoms; /* a bit for each */
    uint32_t sized;    /* a bit for each allowance that is given */
    ul_allowance allowed[ULPIAN_ROLES + 1];
} ul_pins;

/* Reads words such as "device=gpu dx=0.05,nan", and changes `text`. Free the pins even after a failure. */
ulpian_status ul_pins_parse(char *text, ul_pins *pins, ulpian_error *error);
/* Writes what ul_pins_parse reads, with a space before each word. */
void ul_pins_print(const ul_pins *pins, FILE *out);
void ul_pins_free(ul_pins *pins);

bool ul_pins_fit_device(const ul_pins *pins, const ul_report *report);
/* If the entry's failure is not the pinned one, `why` says how it differs. */
bool ul_pins_fit_failure(const ul_pins *pins, const ul_entry *entry, ulpian_error *why);

#endif
