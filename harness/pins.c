#include "harness/pins.h"

#include "harness/util.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static_assert(UL_OTHER_OUTPUTS < 32, "ul_pins.sized has a bit for each role, and one more");

/* In the order of the UL_KIND bits. */
static const struct {
    const char *name, *description;
} KINDS[] = {{"nan", "has NaN or an infinity out of place"},
             {"all-nan", "is all NaN or infinite"},
             {"zero", "is all zeros"},
             {"inflated", "is over 1.5 times the size of the reference"}};

unsigned ul_error_kinds(ul_error_size size, double inflated_gain) {
    return (size.nan ? UL_KIND_NAN : 0) | (size.nan == UL_ALL_NAN ? UL_KIND_ALL_NAN : 0) |
           (size.gain == 0 ? UL_KIND_ZERO : 0) | (size.gain > inflated_gain ? UL_KIND_INFLATED : 0);
}

static ulpian_status read_size(const char *word, ul_allowance *allowed, ulpian_error *error) {
    for (size_t i = 0; i < UL_COUNT(KINDS); i++) {
        if (strcasecmp(word, KINDS[i].name) != 0) continue;
        allowed->kinds |= 1U << i;
        if (allowed->kinds & UL_KIND_ALL_NAN) allowed->kinds |= UL_KIND_NAN;
        return ULPIAN_OK;
    }
    char *end;
    allowed->limit = strtod(word, &end);
    if (strcasecmp(word, "any") == 0) {
        allowed->limit = INFINITY;
    } else if (end == word || *end || !(allowed->limit >= 0 && isfinite(allowed->limit))) {
        return ulpian_fail(error, ULPIAN_INVALID,
                           "'%.60s' is not the size of an error: a number such as 0.05, any, nan, all-nan, "
                           "zero or inflated",
                           word);
    }
    return ULPIAN_OK;
}

static ulpian_status read_symptom(const char *word, ul_pins *pins, ulpian_error *error) {
    for (ul_symptom symptom = UL_BAD_VALUES; symptom <= UL_BITS_DIFFER; symptom++) {
        if (strcasecmp(word, ul_symptom_name(symptom)) != 0) continue;
        pins->symptoms |= 1U << symptom;
        return ULPIAN_OK;
    }
    return ulpian_fail(error, ULPIAN_INVALID,
                       "'%.60s' is none of values, unwritten, input-changed, stray-write and bits-differ",
                       word);
}

static bool is_output(ulpian_role role) {
    for (ulpian_op op = 0; op < ULPIAN_OPS && role < ULPIAN_ROLES; op++)
        if (ulpian_op_get(op)->outputs & ULPIAN_BIT(role)) return true;
    return false;
}

static ulpian_status refuse_repeat(const char *key, bool repeated, ulpian_error *error) {
    return repeated ? ulpian_fail(error, ULPIAN_INVALID, "%s is pinned twice", key) : ULPIAN_OK;
}

static ulpian_status read_text(const char *key, const char *value, char **text, ulpian_error *error) {
    UL_TRY(refuse_repeat(key, *text != NULL, error));
    *text = ul_format("%s", value);
    return ULPIAN_OK;
}

static ulpian_status read_pin(char *word, ul_pins *pins, ulpian_error *error) {
    char *values = word;
    const char *key = strsep(&values, "=");
    if (!values || !*values)
        return ulpian_fail(error, ULPIAN_INVALID, "'%.60s' is not a pin, KEY=VALUE", key);
    if (strcasecmp(key, "device") == 0) return read_text(key, values, &pins->device, error);
    if (strcasecmp(key, "cause") == 0) return read_text(key, values, &pins->causes, error);
    if (strcasecmp(key, "symptom") == 0) {
        UL_TRY(refuse_repeat(key, pins->symptoms != 0, error));
        for (const char *value; (value = strsep(&values, ","));)
            UL_TRY(read_symptom(value, pins, error));
        return ULPIAN_OK;
    }
    const bool others = strcasecmp(key, "error") == 0;
    const ulpian_role role = others ? UL_OTHER_OUTPUTS : ulpian_role_from_name(key);
    if (!others && !is_output(role))
        return ulpian_fail(error, ULPIAN_INVALID, "'%.60s' is not device, cause, symptom, error or an output",
                           key);
    UL_TRY(refuse_repeat(key, pins->sized & ULPIAN_BIT(role), error));
    pins->sized |= ULPIAN_BIT(role);
    for (const char *value; (value = strsep(&values, ","));)
        UL_TRY(read_size(value, &pins->allowed[role], error));
    return ULPIAN_OK;
}

ulpian_status ul_pins_parse(char *text, ul_pins *pins, ulpian_error *error) {
    int count = 0;
    for (char *word; (word = strsep(&text, " \t"));) {
        if (*word) UL_TRY(read_pin(word, pins, error));
        count += *word != '\0';
    }
    return count ? ULPIAN_OK
                 : ulpian_fail(error, ULPIAN_INVALID, "a pin such as device=gpu must follow 'if'");
}

static void print_allowance(const char *name, const ul_allowance *allowed, FILE *out) {
    const char *separator = "=";
    fprintf(out, " %s", name);
    if (allowed->limit > 0 || !allowed->kinds) {
        fprintf(out, isinf(allowed->limit) ? "=any" : "=%g", allowed->limit);
        separator = ",";
    }
    UL_EACH_BIT (kind, allowed->kinds & ~(allowed->kinds & UL_KIND_ALL_NAN ? UL_KIND_NAN : 0U)) {
        fprintf(out, "%s%s", separator, KINDS[kind].name);
        separator = ",";
    }
}

void ul_pins_print(const ul_pins *pins, FILE *out) {
    if (pins->device) fprintf(out, " device=%s", pins->device);
    if (pins->causes) fprintf(out, " cause=%s", pins->causes);
    UL_EACH_BIT (symptom, pins->symptoms)
        fprintf(out, "%s%s", pins->symptoms % (1U << symptom) ? "," : " symptom=", ul_symptom_name(symptom));
    UL_EACH_BIT (role, pins->sized)
        print_allowance(role == UL_OTHER_OUTPUTS ? "error" : ulpian_role_name(role), &pins->allowed[role],
                        out);
}

void ul_pins_free(ul_pins *pins) {
    free(pins->device);
    free(pins->causes);
}

bool ul_pins_fit_device(const ul_pins *pins, const ul_report *report) {
    if (!pins->device) return true;
    const bool is_kind = strcasecmp(pins->device, "cpu") == 0 || strcasecmp(pins->device, "gpu") == 0;
    return fnmatch(pins->device, ul_report_field(report, is_kind ? "device_kind" : "device"), FNM_CASEFOLD) ==
           0;
}

static bool has_cause(const char *ids, const ul_entry *entry) {
    for (size_t length; *ids; ids += length + (ids[length] == ',')) {
        length = strcspn(ids, ",");
        for (size_t i = 0; i < ULPIAN_MAX_CAUSES && entry->causes[i]; i++)
            if (strlen(entry->causes[i]) == length && strncasecmp(entry->causes[i], ids, length) == 0)
                return true;
    }
    return false;
}

static ulpian_status fit_output(const ul_pins *pins, const ul_output_facts *output, ulpian_error *why) {
    const char *name = ulpian_role_name(output->role);
    const ulpian_role pinned = pins->sized & ULPIAN_BIT(output->role) ? output->role : UL_OTHER_OUTPUTS;
    if (!(pins->sized & ULPIAN_BIT(pinned))) return ulpian_fail(why, ULPIAN_FAILED, "%s fails too", name);
    if (!output->measured)
        return ulpian_fail(why, ULPIAN_FAILED, "there was no memory to measure the error of %s", name);
    const ul_allowance *allowed = &pins->allowed[pinned];
    const unsigned kinds = ul_error_kinds(output->size, UL_INFLATED_GAIN),
                   new_kinds = kinds & ~allowed->kinds;
    if (new_kinds)
        return ulpian_fail(why, ULPIAN_FAILED, "%s %s", name,
                           KINDS[31 - __builtin_clz(new_kinds)].description);
    /* Zeros are off by the whole reference, so allowing them says all there is to say. */
    if (kinds & UL_KIND_ZERO || output->size.rms <= allowed->limit) return ULPIAN_OK;
    return ulpian_fail(why, ULPIAN_FAILED, "%s is off by more than %g of the reference", name,
                       allowed->limit);
}

static ulpian_status fit_failure(const ul_pins *pins, const ul_entry *entry, ulpian_error *why) {
    const ul_facts *f = &entry->facts;
    /* A size alone speaks of values, and must not excuse a stray write that comes with them. */
    const uint32_t symptoms = pins->symptoms ? pins->symptoms
                              : pins->sized  ? 1U << UL_BAD_VALUES
                                             : UINT32_MAX;
    if (!(symptoms & 1U << f->symptom))
        return ulpian_fail(why, ULPIAN_FAILED, "its symptom is %s",
                           f->symptom ? ul_symptom_name(f->symptom) : ulpian_verdict_name(f->verdict));
    for (int i = 0; i < f->output_count && pins->sized; i++)
        if (f->outputs[i].verdict != ULPIAN_PASS) UL_TRY(fit_output(pins, &f->outputs[i], why));
    if (pins->causes && !has_cause(pins->causes, entry))
        return ulpian_fail(why, ULPIAN_FAILED, "its cause is not %s", pins->causes);
    return ULPIAN_OK;
}

bool ul_pins_fit_failure(const ul_pins *pins, const ul_entry *entry, ulpian_error *why) {
    return fit_failure(pins, entry, why) == ULPIAN_OK;
}
