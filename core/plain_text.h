/* Text that reads and prints the same whatever the host program's locale, and wherever it was copied from. */
#ifndef ULPIAN_CORE_PLAIN_TEXT_H
#define ULPIAN_CORE_PLAIN_TEXT_H

#include <stdarg.h>
#include <stddef.h>

/* As vsnprintf and snprintf, but always with a decimal point. */
int ul_print_list(char *text, size_t size, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
int ul_print(char *text, size_t size, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Reads a number that has a decimal point, if any. Returns what follows it, or NULL. */
const char *ul_scan_number(const char *text, double *value);

/* Turns Unicode's other spaces, such as the no-break one, into ' ', and drops those of zero width. A quoted
 * value stays as it is. */
void ul_plain_spaces(char *text);

/* The first character of `length` bytes of UTF-8 that is not ASCII, or 0. */
unsigned ul_first_non_ascii(const char *text, size_t length);

#endif
