/* Small tools of the command and the worker. Where memory runs out, they end the process. */
#ifndef ULPIAN_HARNESS_UTIL_H
#define ULPIAN_HARNESS_UTIL_H

#include "core/text.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define UL_COUNT(array) (sizeof(array) / sizeof *(array))

/* Loops over the positions of the bits in a set, such as a set of roles. */
#define UL_EACH_BIT(bit, set)                                                                                \
    for (uint32_t left = (set), bit; left && ((bit) = __builtin_ctz(left), true); left &= left - 1)

/* Returns `memory`, unless it is NULL. */
void *ul_need(void *memory) __attribute__((returns_nonnull));
/* `array`, with room for at least `count` items. */
void *ul_reserve(void *array, size_t *capacity, size_t count, size_t item_bytes)
    __attribute__((returns_nonnull));
char *ul_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* A copy that is safe on a terminal and in XML or JSON: valid UTF-8, with no control but newline. NULL or ""
 * gives NULL. */
char *ul_clean_copy(const char *text);

/* Writes a space and `word`, quoted if a POSIX shell needs that. */
void ul_put_shell_word(const char *word, FILE *out);

static inline const char *ul_plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* "512 bytes", "1.5 GiB". */
typedef struct {
    char text[32];
} ul_size_text;
ul_size_text ul_size(double bytes);

/* Whether `out` is a terminal that takes ANSI escapes, and whether colour is wanted there too. */
bool ul_is_terminal(FILE *out);
bool ul_wants_colour(FILE *out);

/* Seconds on a monotonic clock. */
double ul_now(void);

/* Prints "ulpian: " and the message, cleaned, to stderr, and returns `exit_status`. */
int ul_complain(int exit_status, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
