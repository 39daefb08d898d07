#include "cases/values.h"

#include "cases/language.h"
#include "cases/text.h"
#include "core/geometry.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static ulpian_status expected(ulpian_error *error, const char *what) {
    return ulpian_fail(error, ULPIAN_INVALID, "expected %s", what);
}

bool ul_parse_integers(const char *text, int64_t values[ULPIAN_MAX_RANK], int *count) {
    const char *closer = *text == '(' ? ")" : *text == '[' ? "]" : "";
    text = ul_skip_spaces(text + strlen(closer));
    for (*count = 0; strcmp(text, closer) != 0; ++*count) {
        if (*count == ULPIAN_MAX_RANK || !(text = ul_scan_integer(text, &values[*count]))) return false;
        text = ul_skip_spaces(text);
        if (strcmp(text, closer) == 0) continue;
        const size_t separator = strncmp(text, "×", strlen("×")) == 0 ? strlen("×") : strspn(text, "xX,") > 0;
        text = ul_skip_spaces(text + separator);
        /* Only a tuple, as Python prints it, may end in a separator. */
        if (separator == 0 || *text == '\0') return false;
    }
    return true;
}

ulpian_status ul_refuse_grouped_digits(const char *text, ulpian_error *error) {
    if (strchr(text, ',') && (strpbrk(text, "xX") || strstr(text, "×")))
        return ulpian_fail(error, ULPIAN_INVALID,
                           "a comma beside an x is ambiguous, as it may group digits or part two axes: write "
                           "4096x768, or 4x96x768");
    for (const char *at = text; *at; at++)
        if (*at == '0' && ul_is_digit(at[1]) && (at == text || !ul_is_digit(at[-1])))
            return ulpian_fail(
                error, ULPIAN_INVALID,
                "a number with a leading 0 is ambiguous, as it may be the end of one like 4,096: "
                "write 4096, or leave out the 0");
    return ULPIAN_OK;
}

ulpian_status ul_parse_count(const char *text, int64_t *value, ulpian_error *error) {
    text = ul_scan_integer(text, value);
    return text && !*text && *value >= 0 ? ULPIAN_OK : expected(error, "a whole number, 0 or more");
}

ulpian_status ul_parse_number(const char *text, double *value, ulpian_error *error) {
    text = ul_scan_number(text, value);
    return text && !*text && isfinite(*value) ? ULPIAN_OK
                                              : expected(error, "a finite number, like 0.5 or 1e-6");
}

ulpian_status ul_parse_dtype(const char *text, ulpian_dtype *dtype, ulpian_error *error) {
    *dtype = ulpian_dtype_from_name(text);
    return *dtype != ULPIAN_NONE ? ULPIAN_OK : expected(error, "f64, f32, f16 or bf16");
}

ulpian_status ul_parse_layout(const char *text, ulpian_layout *layout, ulpian_error *error) {
    const int found = ul_layout_from_word(text);
    if (found < 0)
        return expected(error,
                        "row-major (ncl, nchw, ncdhw), channel-last (nlc, nhwc, ndhwc) or column-major");
    *layout = (ulpian_layout)found;
    return ULPIAN_OK;
}

ulpian_status ul_parse_data(char *text, ulpian_data *data, ulpian_error *error) {
    char *parameter = strchr(text, ':');
    if (parameter) *parameter++ = '\0';
    *data = (ulpian_data){.kind = ULPIAN_DATA_UNIFORM, .has_parameter = parameter};
    while (data->kind < ULPIAN_DATA_KINDS && strcasecmp(text, ulpian_data_name(data->kind)) != 0)
        data->kind++;

    if (data->kind == ULPIAN_DATA_KINDS) {
        char names[256];
        ul_writer writer = ul_writer_on(names, sizeof names);
        ul_put(&writer, "one of");
        for (ulpian_data_kind kind = ULPIAN_DATA_UNIFORM; kind < ULPIAN_DATA_KINDS; kind++) {
            ul_put(&writer, " ");
            ul_put(&writer, ulpian_data_name(kind));
        }
        return expected(error, names);
    }
    if (parameter && ul_parse_number(parameter, &data->parameter, error) != ULPIAN_OK) return ULPIAN_INVALID;
    return ul_data_validate(data, error);
}

ulpian_status ul_parse_act(const char *text, ulpian_case *c, ulpian_error *error) {
    static const char *const plain[] = {[ULPIAN_ACT_NONE] = "none", [ULPIAN_ACT_RELU] = "relu"};
    static const char clamp[] = "clamp:";
    const int found = ul_find_word(text, plain, UL_LENGTH(plain));
    c->act = found < 0 ? ULPIAN_ACT_CLAMP : (ulpian_act)found;
    if (found >= 0) return ULPIAN_OK;

    text =
        strncasecmp(text, clamp, strlen(clamp)) == 0 ? ul_scan_number(text + strlen(clamp), &c->low) : NULL;
    text = text && *text == ',' ? ul_scan_number(text + 1, &c->high) : NULL;
    return text && !*text ? ULPIAN_OK : expected(error, "none, relu or clamp:LOW,HIGH");
}

ulpian_status ul_parse_eq(const char *text, char eq[ULPIAN_MAX_EQ], ulpian_error *error) {
    ul_writer writer = ul_writer_on(eq, ULPIAN_MAX_EQ);
    for (; *text; text++) {
        if (!ul_is_space(*text)) ul_put_bytes(&writer, text, 1);
    }
    if (writer.overflow)
        return ulpian_fail(error, ULPIAN_INVALID, "an equation has at most %d characters", ULPIAN_MAX_EQ - 1);
    return eq[0] ? ULPIAN_OK : expected(error, "an equation, like bmk,bkn->bmn");
}

ulpian_status ul_parse_inplace(char *text, ulpian_case *c, ulpian_error *error) {
    for (int role = 0; role < ULPIAN_ROLES; role++)
        c->t[role].in_place = false;
    if (strcasecmp(text, "none") == 0) return ULPIAN_OK;

    while (text) {
        char *input = strsep(&text, ",");
        const ulpian_role output = ulpian_role_from_name(strsep(&input, ":"));
        const ulpian_role over = input ? ulpian_role_from_name(input) : ULPIAN_ROLES;
        if (!ul_may_replace(output, over) || c->t[output].in_place)
            return expected(error, "y:x, dx:dy, dx:x, d:c, next_running_mean:running_mean or "
                                   "next_running_var:running_var, with commas between and each output once");
        c->t[output].in_place = true;
        c->t[output].over = over;
    }
    return ULPIAN_OK;
}
