#include "harness/case_words.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

void ul_words_split(ul_case_words *w, const char *line) {
    snprintf(w->text, sizeof w->text, "%s", line);
    w->count = 0;
    for (char *rest = w->text; rest; w->count++) {
        w->words[w->count] = strsep(&rest, w->count + 1 < UL_MOST_WORDS ? " " : "");
        w->kept[w->count] = UL_WHOLE_WORD;
    }
}

/* "x=4x8", or the equation that goes with a contraction's shapes. */
static bool is_shape(const char *word) {
    char key[16];
    const size_t length = strcspn(word, "=");
    snprintf(key, sizeof key, "%.*s", (int)length, word);
    if (strcmp(key, "eq") == 0) return true;
    return ulpian_role_from_name(key) < ULPIAN_ROLES && word[length] &&
           !isalpha((unsigned char)word[length + 1]);
}

void ul_words_intersect(ul_case_words *w, const char *line) {
    static ul_case_words other;
    ul_words_split(&other, line);
    for (int i = 1; i < w->count; i++) {
        ul_strictness shared = UL_LEFT_OUT;
        for (int j = 1; j < other.count && shared == UL_LEFT_OUT && !is_shape(w->words[i]); j++)
            if (strncmp(w->words[i], other.words[j], strcspn(w->words[i], "=") + 1) == 0)
                shared = strcmp(w->words[i], other.words[j]) == 0 ? UL_WHOLE_WORD : UL_KEY_ONLY;
        if (shared > w->kept[i]) w->kept[i] = shared;
    }
}

ul_pattern ul_words_spell(ul_case_words *w, bool open) {
    char *end = stpcpy(w->glob, w->words[0]);
    bool gap = open; /* before the next word that is kept */
    for (int i = 1; i < w->count; i++) {
        gap |= w->kept[i] == UL_LEFT_OUT;
        if (w->kept[i] == UL_LEFT_OUT) continue;
        const bool whole = w->kept[i] == UL_WHOLE_WORD;
        end = stpcpy(end, gap ? " *" : " ");
        end = mempcpy(end, w->words[i], whole ? strlen(w->words[i]) : strcspn(w->words[i], "=") + 1);
        end = stpcpy(end, whole ? "" : "*");
        gap = open;
    }
    /* Only where a word was left out is there sure to be a space. */
    if (gap && end[-1] != '*') stpcpy(end, open && strchr(w->glob, '=') ? "*" : " *");
    return (ul_pattern){w->glob, false};
}
