#include "compare/diagnosis/prose.h"

#include "core/plain_text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

ul_prose ul_prose_in(char *text, size_t size) {
    if (size) *text = '\0';
    return (ul_prose){.text = text, .size = size};
}

void ul_say(ul_prose *words, const char *format, ...) {
    const bool room = words->length < words->size;
    va_list arguments;
    va_start(arguments, format);
    const int length = ul_print_list(room ? words->text + words->length : NULL,
                                     room ? words->size - words->length : 0, format, arguments);
    va_end(arguments);
    if (length > 0) words->length += (size_t)length;
}

void ul_say_list(ul_prose *words, const int64_t *values, int count, const char *separator) {
    for (int i = 0; i < count; i++)
        ul_say(words, "%s%" PRId64, i ? separator : "", values[i]);
}
