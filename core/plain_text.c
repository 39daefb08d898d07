#include "core/plain_text.h"

#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* The host program may have chosen a decimal comma. Returns the locale to go back to. */
static locale_t use_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

int ul_print_list(char *text, size_t size, const char *format, va_list arguments) {
    const locale_t previous = use_c_locale();
    const int length = vsnprintf(text, size, format, arguments);
    uselocale(previous);
    return length;
}

int ul_print(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = ul_print_list(text, size, format, arguments);
    va_end(arguments);
    return length;
}

const char *ul_scan_number(const char *text, double *value) {
    char *end;
    const locale_t previous = use_c_locale();
    *value = strtod(text, &end);
    uselocale(previous);
    return end == text ? NULL : end;
}

/* The character of two or three bytes of UTF-8 at `text`, and its `length`; or 0 and 1 for any other byte. */
static unsigned decode(const char *text, int *length) {
    const unsigned char *bytes = (const unsigned char *)text;
    const int count = bytes[0] >> 5 == 6 ? 2 : bytes[0] >> 4 == 14 ? 3 : 1;
    unsigned code = bytes[0] & 0x7FU >> count;
    *length = 1;
    for (int i = 1; i < count; i++) {
        if (bytes[i] >> 6 != 2) return 0;
        code = code << 6 | (bytes[i] & 0x3F);
    }
    *length = count;
    return count > 1 ? code : 0;
}

void ul_plain_spaces(char *text) {
    char *to = text;
    char quote = 0, last = 0; /* the last character that is not a space */
    for (int length; *text; text += length) {
        const unsigned code = decode(text, &length);
        const bool space =
            code == 0xA0 || (code >= 0x2000 && code <= 0x200A) || code == 0x202F || code == 0x3000;
        const bool invisible = code == 0x200B || code == 0x2060 || code == 0xFEFF;
        if (!quote && (space || invisible)) {
            if (space) *to++ = ' ';
            continue;
        }
        if (quote == *text)
            quote = 0;
        else if (!quote && last == '=' && (*text == '"' || *text == '\''))
            quote = *text;
        if (*text != ' ' && *text != '\t') last = *text;
        for (int i = 0; i < length; i++)
            *to++ = text[i];
    }
    *to = '\0';
}

unsigned ul_first_non_ascii(const char *text, size_t length) {
    int bytes;
    for (size_t i = 0; i < length; i++)
        if (decode(text + i, &bytes)) return decode(text + i, &bytes);
    return 0;
}
