/* The values of a case line. Each reader takes the whole text after the equals sign. */
#ifndef ULPIAN_CASES_VALUES_H
#define ULPIAN_CASES_VALUES_H

#include <ulpian/case.h>

/* "4x8", "4,8" or "(4, 8)". `count` is 0 for "()". */
bool ul_parse_integers(const char *text, int64_t values[ULPIAN_MAX_RANK], int *count);
/* For text that ul_parse_integers took: refuses what may hold a thousands separator, as 4,096x768 does. */
ulpian_status ul_refuse_grouped_digits(const char *text, ulpian_error *error);

/* An error says what was expected; the caller adds the key and the value. */
ulpian_status ul_parse_count(const char *text, int64_t *value, ulpian_error *error);
ulpian_status ul_parse_number(const char *text, double *value, ulpian_error *error);
ulpian_status ul_parse_dtype(const char *text, ulpian_dtype *dtype, ulpian_error *error);
ulpian_status ul_parse_layout(const char *text, ulpian_layout *layout, ulpian_error *error);
ulpian_status ul_parse_data(char *text, ulpian_data *data, ulpian_error *error);
ulpian_status ul_parse_act(const char *text, ulpian_case *c, ulpian_error *error);
ulpian_status ul_parse_eq(const char *text, char eq[ULPIAN_MAX_EQ], ulpian_error *error);
ulpian_status ul_parse_inplace(char *text, ulpian_case *c, ulpian_error *error);

#endif
