#include "cases/text.h"

#include "core/draw.h"

#include <float.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

ul_writer ul_writer_on(char *buffer, size_t size) {
    buffer[0] = '\0';
    return (ul_writer){buffer, buffer + size - 1, false};
}

void ul_put_bytes(ul_writer *writer, const char *bytes, size_t count) {
    if (count > (size_t)(writer->end - writer->at)) {
        count = (size_t)(writer->end - writer->at);
        writer->overflow = true;
    }
    memcpy(writer->at, bytes, count);
    writer->at += count;
    *writer->at = '\0';
}

void ul_put(ul_writer *writer, const char *text) {
    ul_put_bytes(writer, text, strlen(text));
}

void ul_put_unsigned(ul_writer *writer, uint64_t value) {
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + value % 10);
        value /= 10;
    } while (value > 0);
    ul_put_bytes(writer, digits + first, sizeof digits - first);
}

void ul_put_integer(ul_writer *writer, int64_t value) {
    if (value < 0) ul_put(writer, "-");
    ul_put_unsigned(writer, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void ul_put_integers(ul_writer *writer, int count, const int64_t *values, const char *separator) {
    for (int i = 0; i < count; i++) {
        if (i > 0) ul_put(writer, separator);
        ul_put_integer(writer, values[i]);
    }
}

void ul_put_number(ul_writer *writer, double value) {
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        ul_print(text, sizeof text, "%.*g", digits, value);
        double again;
        if (ul_scan_number(text, &again) && again == value) break;
    }

    const char *exponent = strchr(text, 'e');
    ul_put_bytes(writer, text, exponent ? (size_t)(exponent + 1 - text) : strlen(text));
    if (exponent) ul_put_integer(writer, strtol(exponent + 1, NULL, 10));
}

const char *ul_scan_unsigned(const char *text, uint64_t *value) {
    if (!ul_is_digit(*text)) return NULL;
    for (*value = 0; ul_is_digit(*text); text++) {
        if (ckd_mul(value, *value, 10) || ckd_add(value, *value, *text - '0')) return NULL;
    }
    return text;
}

const char *ul_scan_integer(const char *text, int64_t *value) {
    const bool negative = *text == '-';
    uint64_t size;
    text = ul_scan_unsigned(text + (negative || *text == '+'), &size);
    if (!text || size > INT64_MAX) return NULL;
    if (size != 2 || *text != '^') {
        *value = negative ? -(int64_t)size : (int64_t)size;
        return text;
    }

    text = ul_scan_unsigned(text + 1, &size);
    if (!text || size > 62) return NULL;
    *value = (negative ? -1 : 1) * (INT64_C(1) << size);
    if (*text != '+' && *text != '-') return text;
    const bool less = *text == '-';
    text = ul_scan_unsigned(text + 1, &size);
    if (!text || size >> 62) return NULL;
    *value += less ? -(int64_t)size : (int64_t)size;
    return text;
}

bool ul_put_path(ul_writer *writer, const char *path) {
    const char *home = strncmp(path, "~/", 2) == 0 ? getenv("HOME") : NULL;
    if (home) ul_put(writer, home);
    ul_put(writer, path + (home != NULL));
    return !writer->overflow;
}

bool ul_copy_lower(const char *text, size_t length, char *lower, size_t size) {
    if (length >= size) return false;
    for (size_t i = 0; i < length; i++)
        lower[i] = ul_lower(text[i]);
    lower[length] = '\0';
    return true;
}

int ul_find_word(const char *word, const char *const *words, int count) {
    for (int i = 0; i < count; i++) {
        if (words[i] && strcasecmp(word, words[i]) == 0) return i;
    }
    return -1;
}

/* FNV-1a. */
uint64_t ul_hash_text(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

uint64_t ul_hash_pair(uint64_t first, uint64_t second) {
    return ul_mix((ul_mix(first + UL_GOLDEN) ^ second) + UL_GOLDEN);
}
