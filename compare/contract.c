/* Contracts as text, and their default. */
#include "compare/contract.h"

#include "compare/list.h"
#include "core/scalar.h"
#include "core/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

typedef struct {
    const char *name;
    size_t offset;
    const char *values[5]; /* by the value of the field's enum; NULL where it has no such value */
} field;

#define FIELD(name, ...)                                                                                     \
    {                                                                                                        \
        #name, offsetof(ulpian_contract, name), {                                                            \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }
static const field FIELDS[] = {
    FIELD(arithmetic, NULL, "f64", "f32", "f16", "bf16"),
    FIELD(accumulation, "nearest", "matrix-unit"),
    FIELD(inputs, "exact", "tf32", "f16", "bf16"),
    FIELD(intermediate, "none", NULL, NULL, "f16", "bf16"),
    FIELD(rounding, "nearest", "truncate"),
    FIELD(flush, "none", "arithmetic", "all"),
    FIELD(variance, "stable", "shifted", "one-pass"),
};
enum { FIELD_COUNT = sizeof FIELDS / sizeof FIELDS[0], MAX_VALUES = 5 };

static const struct {
    const char *name, *meaning;
} PRESETS[] = {
    {"tf32", "inputs=tf32,accumulation=matrix-unit"},
    {"xf32", "inputs=tf32,accumulation=matrix-unit"},
    {"matrix-unit", "accumulation=matrix-unit"},
    {"llama-rmsnorm", "intermediate=data"},
    {"split-k-16", "intermediate=data"},
    {"serial", "chain=serial"},
    {"one-pass", "variance=one-pass"},
    {"shifted", "variance=shifted"},
    {"ftz", "flush=arithmetic"},
    {"deterministic", "deterministic=yes"},
};
enum { PRESET_COUNT = sizeof PRESETS / sizeof PRESETS[0] };

static unsigned read_field(const ulpian_contract *contract, const field *f) {
    unsigned value;
    memcpy(&value, (const char *)contract + f->offset, sizeof value);
    return value;
}

static const char *value_name(const ulpian_contract *contract, const field *f) {
    return read_field(contract, f) < MAX_VALUES ? f->values[read_field(contract, f)] : NULL;
}

static ulpian_dtype data_type(const ulpian_problem *problem) {
    if (!problem || !problem->info) return ULPIAN_F32;
    return problem->desc.t[problem->info->family == ULPIAN_EINSUM ? ULPIAN_A : ULPIAN_X].dtype;
}

ulpian_contract ulpian_contract_default(const ulpian_problem *problem) {
    const ulpian_dtype data = data_type(problem);
    ulpian_contract contract = {.arithmetic = data == ULPIAN_F64 ? ULPIAN_F64 : ULPIAN_F32};
    if (ul_size(data) == 2 && problem->factors > 1 && ul_size(problem->desc.t[ULPIAN_B].dtype) == 2)
        contract.accumulation = ULPIAN_ACCUMULATE_MATRIX_UNIT;
    return contract;
}

ulpian_status ul_validate_contract(const ulpian_contract *contract, ulpian_error *error) {
    for (const field *f = FIELDS; f < FIELDS + FIELD_COUNT; f++)
        if (!value_name(contract, f))
            return ulpian_fail(
                error, ULPIAN_INVALID,
                "the contract's %s is %u: it has no such value; start from ulpian_contract_default", f->name,
                read_field(contract, f));
    if (contract->chain < 0)
        return ulpian_fail(error, ULPIAN_INVALID,
                           "the contract's chain is %" PRId64 ": it must not be negative", contract->chain);
    return ULPIAN_OK;
}

typedef struct {
    ulpian_contract contract;
    const ulpian_problem *problem;
} draft;

static void append(char *list, size_t size, const char *word) {
    if (word) snprintf(list + strlen(list), size - strlen(list), "%s%s", *list ? ", " : "", word);
}

static ulpian_status set_field(draft *d, const field *f, const char *value, ulpian_error *error) {
    const bool is_intermediate = f->offset == offsetof(ulpian_contract, intermediate);
    const ulpian_dtype data = data_type(d->problem);
    if (is_intermediate && strcasecmp(value, "data") == 0)
        value = ul_size(data) == 2 ? ulpian_dtype_name(data) : "none";
    const char *spelled =
        ulpian_dtype_from_name(value) ? ulpian_dtype_name(ulpian_dtype_from_name(value)) : value;
    char choices[128] = "";
    for (unsigned i = 0; i < MAX_VALUES; i++) {
        append(choices, sizeof choices, f->values[i]);
        if (!f->values[i] || strcasecmp(spelled, f->values[i]) != 0) continue;
        memcpy((char *)&d->contract + f->offset, &i, sizeof i);
        return ULPIAN_OK;
    }
    return ulpian_fail(error, ULPIAN_INVALID, "the contract's %s is '%s': it must be one of %s%s", f->name,
                       value, choices, is_intermediate ? ", data" : "");
}

static ulpian_status set_chain(ulpian_contract *contract, const char *value, ulpian_error *error) {
    if (strcasecmp(value, "default") == 0 || strcasecmp(value, "serial") == 0) {
        contract->chain = strcasecmp(value, "serial") == 0 ? ULPIAN_CHAIN_SERIAL : 0;
        return ULPIAN_OK;
    }
    char *end;
    errno = 0;
    contract->chain = strtoll(value, &end, 10);
    if (!errno && !*end && contract->chain > 0) return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID,
                       "the contract's chain is '%s': it must be a positive whole number, serial or default",
                       value);
}

static ulpian_status set_deterministic(ulpian_contract *contract, const char *value, ulpian_error *error) {
    contract->deterministic = strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
    if (contract->deterministic || strcasecmp(value, "no") == 0 || strcasecmp(value, "false") == 0)
        return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "the contract's deterministic is '%s': it must be yes or no",
                       value);
}

static ulpian_status apply_item(void *context, const char *key, const char *value, ulpian_error *error) {
    draft *d = context;
    char known[320] = "";
    if (!value) {
        if (strcasecmp(key, "strict") == 0 || strcasecmp(key, "default") == 0) {
            d->contract = ulpian_contract_default(d->problem);
            return ULPIAN_OK;
        }
        for (int i = 0; i < PRESET_COUNT; i++) {
            if (strcasecmp(key, PRESETS[i].name) == 0)
                return ul_each_item(PRESETS[i].meaning, apply_item, d, error);
            append(known, sizeof known, PRESETS[i].name);
        }
        return ulpian_fail(error, ULPIAN_INVALID, "'%s' is not a contract preset: they are strict, %s", key,
                           known);
    }
    if (strcasecmp(key, "chain") == 0) return set_chain(&d->contract, value, error);
    if (strcasecmp(key, "deterministic") == 0) return set_deterministic(&d->contract, value, error);
    for (const field *f = FIELDS; f < FIELDS + FIELD_COUNT; f++) {
        if (strcasecmp(key, f->name) == 0) return set_field(d, f, value, error);
        append(known, sizeof known, f->name);
    }
    return ulpian_fail(error, ULPIAN_INVALID,
                       "'%s' is not a contract field: they are %s, chain, deterministic", key, known);
}

ulpian_status ulpian_contract_apply(ulpian_contract *contract, const ulpian_problem *problem,
                                    const char *text, ulpian_error *error) {
    if (!contract || !text) return ulpian_fail(error, ULPIAN_INVALID, "the contract or its text is NULL");
    draft d = {*contract, problem};
    UL_TRY(ul_each_item(text, apply_item, &d, error));
    *contract = d.contract;
    return ULPIAN_OK;
}

void ulpian_contract_format(const ulpian_contract *contract, char text[ULPIAN_CONTRACT_TEXT]) {
    /* Arithmetic and accumulation are the only fields whose default depends on the problem. */
    char *end = stpcpy(text, "strict");
    for (int i = 0; i < FIELD_COUNT; i++) {
        const char *name = value_name(contract, &FIELDS[i]);
        if (i < 2 || read_field(contract, &FIELDS[i]) != 0)
            end = stpcpy(stpcpy(stpcpy(stpcpy(end, ","), FIELDS[i].name), "="), name ? name : "invalid");
    }
    if (contract->deterministic) end = stpcpy(end, ",deterministic");
    if (contract->chain == ULPIAN_CHAIN_SERIAL)
        stpcpy(end, ",chain=serial");
    else if (contract->chain)
        snprintf(end, (size_t)(text + ULPIAN_CONTRACT_TEXT - end), ",chain=%" PRId64, contract->chain);
}
