/* Splits a case line into keys and values, and stores each. */
#include "cases/language.h"
#include "cases/text.h"
#include "cases/values.h"
#include "core/text.h"

#include <math.h>
#include <string.h>
#include <strings.h>

typedef enum { SHAPE, DTYPE, LAYOUT, PAD, STRIDES, OFFSET, DATA, FILE_PATH, NAME, FIELDS } field;

static const char *const field_names[FIELDS] = {
    [DTYPE] = "dtype",   [LAYOUT] = "layout", [PAD] = "pad",        [STRIDES] = "strides",
    [OFFSET] = "offset", [DATA] = "data",     [FILE_PATH] = "file", [NAME] = "name",
};

typedef struct {
    ulpian_case *c;
    uint32_t keys, fields[ULPIAN_ROLES]; /* seen so far */
    ulpian_error *error;
} parser;

void ulpian_case_init(ulpian_case *c, ulpian_op op) {
    ulpian_desc usual;
    ulpian_desc_init(&usual, op);
    memset(c, 0, sizeof *c);
    c->op = op;
    c->eps = usual.eps;
    c->momentum = usual.momentum;
    c->axis = usual.axis;
    c->alpha = usual.alpha;
    c->beta = usual.beta;
}

static ulpian_status see_once(parser *p, uint32_t *seen, int bit) {
    if (*seen >> bit & 1) return ulpian_fail(p->error, ULPIAN_INVALID, "this key is given twice");
    *seen |= UINT32_C(1) << bit;
    return ULPIAN_OK;
}

static ulpian_status store_name(parser *p, const char *text, uint16_t *place) {
    size_t used = 1; /* 0 means "not stated" */
    while (used < ULPIAN_CASE_NAMES && p->c->names[used])
        used += strlen(p->c->names + used) + 1;
    const size_t size = strlen(text) + 1;
    if (used + size > ULPIAN_CASE_NAMES)
        return ulpian_fail(p->error, ULPIAN_INVALID,
                           "the paths and names of a case have at most %d bytes in all", ULPIAN_CASE_NAMES);
    memcpy(p->c->names + used, text, size);
    *place = (uint16_t)used;
    return ULPIAN_OK;
}

static ulpian_status store_path(parser *p, const char *text, uint16_t *place) {
    char path[ULPIAN_CASE_NAMES + 1]; /* if it is cut short, store_name still refuses it */
    ul_writer writer = ul_writer_on(path, sizeof path);
    ul_put_path(&writer, text);
    return store_name(p, path, place);
}

static ulpian_status read_tensor(parser *p, ulpian_role role, const char *text) {
    ulpian_case_tensor *t = &p->c->t[role];
    /* The reader refuses the last with advice. */
    static const char *const formats[] = {".npy", ".safetensors", ".npz", ".pt"};
    const char *extension = strrchr(text, '.');
    t->presence = strcasecmp(text, "none") == 0 ? ULPIAN_ABSENT : ULPIAN_PRESENT;
    t->has_shape = false;
    if (t->presence == ULPIAN_ABSENT || strcasecmp(text, "auto") == 0) return ULPIAN_OK;
    if (extension && ul_find_word(extension, formats, UL_LENGTH(formats)) >= 0)
        return see_once(p, &p->fields[role], FILE_PATH) ? ULPIAN_INVALID : store_path(p, text, &t->file);

    t->has_shape = true;
    t->rank = 0;
    bool valid = strcasecmp(text, "scalar") == 0 || ul_parse_integers(text, t->dims, &t->rank);
    for (int i = 0; valid && i < t->rank; i++)
        valid = t->dims[i] >= 0;
    if (valid) return ul_refuse_grouped_digits(text, p->error);
    return ulpian_fail(
        p->error, ULPIAN_INVALID,
        "expected a shape like 4x768 (at most %d sizes), scalar, auto, none, or a .npy, .npz or "
        ".safetensors file; a raw dump is %s.file=PATH",
        ULPIAN_MAX_RANK, ulpian_role_name(role));
}

static ulpian_status read_field(parser *p, ulpian_role role, field which, char *text) {
    ulpian_case_tensor *t = &p->c->t[role];
    UL_TRY(see_once(p, &p->fields[role], which));
    const uint32_t seen = p->fields[role];
    if (seen >> STRIDES & 1 && seen & (1 << LAYOUT | 1 << PAD))
        return ulpian_fail(p->error, ULPIAN_INVALID, "give %s either strides, or a layout and padding",
                           ulpian_role_name(role));
    switch (which) {
    case SHAPE: return read_tensor(p, role, text);
    case DTYPE: return ul_parse_dtype(text, &t->dtype, p->error);
    case LAYOUT:
        t->has_layout = true;
        t->stride_count = 0;
        return ul_parse_layout(text, &t->layout, p->error);
    case PAD: t->stride_count = 0; return ul_parse_count(text, &t->pad, p->error);
    case STRIDES:
        if (ul_parse_integers(text, t->strides, &t->stride_count))
            return ul_refuse_grouped_digits(text, p->error);
        return ulpian_fail(p->error, ULPIAN_INVALID, "expected one integer for each axis, like 4160,1");
    case OFFSET: return ul_parse_count(text, &t->offset, p->error);
    case DATA: return ul_parse_data(text, &t->data, p->error);
    case FILE_PATH: return store_path(p, text, &t->file);
    default: return store_name(p, text, &t->name);
    }
}

static ulpian_status read_choice(parser *p, const char *text, const char *const names[2], int *choice) {
    *choice = ul_find_word(text, names, 2);
    if (*choice >= 0) return ULPIAN_OK;
    return ulpian_fail(p->error, ULPIAN_INVALID, "expected %s or %s", names[0], names[1]);
}

static ulpian_status read_option(parser *p, ul_key key, char *text) {
    ulpian_case *c = p->c;
    UL_TRY(see_once(p, &p->keys, key));
    const char *rest;
    int64_t axis;
    int choice;
    switch (key) {
    case UL_KEY_DTYPE: return ul_parse_dtype(text, &c->dtype, p->error);
    case UL_KEY_LAYOUT: return ul_parse_layout(text, &c->layout, p->error);
    case UL_KEY_PAD: return ul_parse_count(text, &c->pad, p->error);
    case UL_KEY_DATA: return ul_parse_data(text, &c->data, p->error);
    case UL_KEY_INPLACE: return ul_parse_inplace(text, c, p->error);
    case UL_KEY_ACT: return ul_parse_act(text, c, p->error);
    case UL_KEY_EQ: return ul_parse_eq(text, c->eq, p->error);
    case UL_KEY_EPS:
        c->eps = NAN; /* until the type of x is known */
        if (ulpian_op_get(c->op)->family == ULPIAN_RMSNORM && strcasecmp(text, "none") == 0) return ULPIAN_OK;
        return ul_parse_number(text, &c->eps, p->error);
    case UL_KEY_MOMENTUM: return ul_parse_number(text, &c->momentum, p->error);
    case UL_KEY_ALPHA: return ul_parse_number(text, &c->alpha, p->error);
    case UL_KEY_BETA: return ul_parse_number(text, &c->beta, p->error);
    case UL_KEY_MODE:
        UL_TRY(read_choice(p, text, ul_mode_names, &choice));
        c->mode = (ulpian_mode)choice;
        return ULPIAN_OK;
    case UL_KEY_RUNNING:
        UL_TRY(read_choice(p, text, ul_running_names, &choice));
        c->running = (ulpian_running)choice;
        return ULPIAN_OK;
    case UL_KEY_AXIS:
        rest = ul_scan_integer(text, &axis);
        if (!rest || *rest || axis < -ULPIAN_MAX_RANK || axis >= ULPIAN_MAX_RANK)
            return ulpian_fail(p->error, ULPIAN_INVALID, "expected an axis of x, like 1 or -1");
        c->axis = (int)axis;
        return ULPIAN_OK;
    default:
        rest = ul_scan_unsigned(text, &c->seed);
        c->has_seed = true;
        if (rest && !*rest) return ULPIAN_OK;
        return ulpian_fail(p->error, ULPIAN_INVALID, "expected an integer from 0 to 2^64-1, in digits");
    }
}

static ulpian_status unknown_key(const parser *p) {
    const ulpian_op_info *info = ulpian_op_get(p->c->op);
    char known[sizeof p->error->message];
    ul_writer writer = ul_writer_on(known, sizeof known);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!((info->inputs | info->outputs) & ULPIAN_BIT(role))) continue;
        ul_put(&writer, " ");
        ul_put(&writer, ulpian_role_name(role));
    }
    ul_put(&writer, ", and its options are");
    for (ul_key key = 0; key < UL_KEYS; key++) {
        if (!ul_key_applies(p->c->op, key)) continue;
        ul_put(&writer, " ");
        ul_put(&writer, ul_key_names[key]);
    }
    return ulpian_fail(p->error, ULPIAN_INVALID, "unknown key: the tensors of %s are%s", info->name, known);
}

static ulpian_status read_pair(parser *p, char *key, char *value) {
    const ulpian_op_info *info = ulpian_op_get(p->c->op);
    const int option = ul_find_word(key, ul_key_names, UL_KEYS);
    if (option >= 0)
        return ul_key_applies(p->c->op, (ul_key)option) ? read_option(p, (ul_key)option, value)
                                                        : unknown_key(p);

    const ulpian_role role = ulpian_role_from_name(strsep(&key, "."));
    if (!((info->inputs | info->outputs) & ULPIAN_BIT(role))) return unknown_key(p);
    const int which = key ? ul_find_word(key, field_names, FIELDS) : SHAPE;
    if (which >= 0) return read_field(p, role, (field)which, value);
    return ulpian_fail(
        p->error, ULPIAN_INVALID,
        "unknown key: a tensor has .dtype .layout .pad .strides .offset .data .file and .name");
}

/* Copies a value, in which quotes and a shape's brackets may hold spaces. NULL if they are not closed. */
static const char *take_value(const char *text, char *value) {
    const bool quoted = *text == '"' || *text == '\'';
    const char *closer = quoted ? text : *text == '(' ? ")" : *text == '[' ? "]" : NULL;
    const char *end = closer ? strchr(text + 1, *closer) : text;
    if (!end) return NULL;
    while (!quoted && *end && !ul_is_space(*end))
        end++;
    *(char *)mempcpy(value, text + quoted, (size_t)(end - text) - quoted) = '\0';
    return end + quoted;
}

static const char *take_word(const char *text, char *word) {
    while (*text && *text != '=' && !ul_is_space(*text))
        *word++ = *text++;
    *word = '\0';
    return ul_skip_spaces(text);
}

/* Puts the text at fault before the message, and names a character that only looks like the right one. */
static ulpian_status blame(const char *start, size_t length, ulpian_error *error) {
    if (!error) return ULPIAN_INVALID;
    const unsigned code = ul_first_non_ascii(start, length);
    char note[48] = "";
    if (code && code != U'×') ul_print(note, sizeof note, " (which has U+%04X, not ASCII)", code);
    return ulpian_fail(error, ULPIAN_INVALID, "'%.*s'%s: %s", length > 80 ? 80 : (int)length, start, note,
                       error->message);
}

static ulpian_status read_pairs(const char *text, ulpian_case *c, ulpian_error *error) {
    parser p = {.c = c, .error = error};
    char key[ULPIAN_CASE_TEXT], value[ULPIAN_CASE_TEXT];
    while (*text) {
        const char *start = text;
        text = take_word(text, key);
        if (*text != '=') {
            ulpian_fail(error, ULPIAN_INVALID, "expected KEY=VALUE");
            return blame(key, strlen(key), error);
        }
        text = take_value(ul_skip_spaces(text + 1), value);
        if (!text)
            return ulpian_fail(error, ULPIAN_INVALID, "'%.80s': a quote or a bracket is not closed", start);
        if (!value[0]) return ulpian_fail(error, ULPIAN_INVALID, "'%.80s=': the value is missing", key);
        if (read_pair(&p, key, value) != ULPIAN_OK) return blame(start, (size_t)(text - start), error);
        text = ul_skip_spaces(text);
    }
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (c->t[role].presence == ULPIAN_ABSENT && p.fields[role] >> FILE_PATH)
            return ulpian_fail(error, ULPIAN_INVALID, "%s is none, but is given a file or a name",
                               ulpian_role_name(role));
    }
    return ULPIAN_OK;
}

/* Copies the line to `plain`, and leaves `*line` at the first key there. */
static ulpian_status read_op(const char **line, char plain[ULPIAN_CASE_TEXT], ulpian_op *op,
                             ulpian_error *error) {
    if (strnlen(*line, ULPIAN_CASE_TEXT) == ULPIAN_CASE_TEXT)
        return ulpian_fail(error, ULPIAN_INVALID, "a case line has at most %d bytes", ULPIAN_CASE_TEXT - 1);
    char name[ULPIAN_CASE_TEXT], known[256];
    memcpy(plain, *line, strlen(*line) + 1);
    ul_plain_spaces(plain);
    *line = take_word(ul_skip_spaces(plain), name);
    *op = ulpian_op_from_name(name);
    if (*op != ULPIAN_OPS) return ULPIAN_OK;

    ul_writer writer = ul_writer_on(known, sizeof known);
    for (ulpian_op other = 0; other < ULPIAN_OPS; other++) {
        ul_put(&writer, " ");
        ul_put(&writer, ulpian_op_get(other)->name);
    }
    return ulpian_fail(error, ULPIAN_INVALID, "'%.80s' is no operation: a case starts with one of%s", name,
                       known);
}

ulpian_status ulpian_case_parse(const char *line, ulpian_case *c, ulpian_error *error) {
    ulpian_op op = ULPIAN_OPS;
    char plain[ULPIAN_CASE_TEXT];
    UL_TRY(read_op(&line, plain, &op, error));
    ulpian_case_init(c, op);
    return read_pairs(line, c, error);
}

ulpian_status ulpian_case_amend(const char *line, ulpian_case *c, ulpian_error *error) {
    ulpian_op op = ULPIAN_OPS;
    char plain[ULPIAN_CASE_TEXT];
    UL_TRY(read_op(&line, plain, &op, error));
    if (op != c->op)
        return ulpian_fail(error, ULPIAN_INVALID, "%s is another operation", ulpian_op_get(op)->name);
    return read_pairs(line, c, error);
}
