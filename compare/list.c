#include "compare/list.h"

#include "core/plain_text.h"
#include "core/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORD = 64 };

static const char SPACES[] = " \t\r\n";

static ulpian_status read_word(const char **cursor, char *word, ulpian_error *error) {
    const size_t length = strcspn(*cursor, ",= \t\r\n");
    if (length >= MAX_WORD)
        return ulpian_fail(error, ULPIAN_INVALID, "'%.20s...' is too long: a word has at most %d characters",
                           *cursor, MAX_WORD - 1);
    snprintf(word, MAX_WORD, "%.*s", (int)length, *cursor);
    *cursor += length;
    *cursor += strspn(*cursor, SPACES);
    return ULPIAN_OK;
}

static ulpian_status read_items(const char *text, ul_item_reader *read, void *context, ulpian_error *error) {
    while (*(text += strspn(text, ", \t\r\n"))) {
        char key[MAX_WORD];
        char value[MAX_WORD];
        UL_TRY(read_word(&text, key, error));
        const bool has_value = *text == '=';
        if (has_value) {
            text += 1 + strspn(text + 1, SPACES);
            UL_TRY(read_word(&text, value, error));
        }
        UL_TRY(read(context, key, has_value ? value : NULL, error));
    }
    return ULPIAN_OK;
}

ulpian_status ul_each_item(const char *text, ul_item_reader *read, void *context, ulpian_error *error) {
    char *plain = strdup(text);
    if (!plain) return ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory to read '%.20s'", text);
    ul_plain_spaces(plain);
    const ulpian_status status = read_items(plain, read, context, error);
    free(plain);
    return status;
}
