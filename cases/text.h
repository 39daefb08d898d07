/* Reading and writing the words and numbers of a case line, whatever the locale. */
#ifndef ULPIAN_CASES_TEXT_H
#define ULPIAN_CASES_TEXT_H

#include "core/plain_text.h"

#include <ulpian/base.h>

#define UL_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* Appends to a buffer, which stays terminated. What does not fit sets `overflow`. */
typedef struct {
    char *at, *end;
    bool overflow;
} ul_writer;

ul_writer ul_writer_on(char *buffer, size_t size);
void ul_put_bytes(ul_writer *writer, const char *bytes, size_t count);
void ul_put(ul_writer *writer, const char *text);
void ul_put_unsigned(ul_writer *writer, uint64_t value);
void ul_put_integer(ul_writer *writer, int64_t value);
void ul_put_integers(ul_writer *writer, int count, const int64_t *values, const char *separator);
/* The shortest decimal text that reads back as `value`. */
void ul_put_number(ul_writer *writer, double value);
/* With $HOME for a leading "~/", which a shell leaves alone within quotes. False if it does not fit. */
bool ul_put_path(ul_writer *writer, const char *path);

static inline bool ul_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool ul_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool ul_is_name(char c) {
    return ul_is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline char ul_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline const char *ul_skip_spaces(const char *text) {
    while (ul_is_space(*text))
        text++;
    return text;
}

/* Each reads one value and returns what follows it, or NULL. An integer may be written 2^32+1. */
const char *ul_scan_unsigned(const char *text, uint64_t *value);
const char *ul_scan_integer(const char *text, int64_t *value);

/* Copies `length` bytes in lower case, and a terminator; false if they do not fit `size`. */
bool ul_copy_lower(const char *text, size_t length, char *lower, size_t size);

/* Where `word` is in `words`, ignoring letter case, or -1. */
int ul_find_word(const char *word, const char *const *words, int count);

/* Both are part of the stored format, as seeds come from them. */
uint64_t ul_hash_text(const char *text);
uint64_t ul_hash_pair(uint64_t first, uint64_t second);

#endif
