/* A canonical line in words, from which globs are made by loosening any word after the operation. */
#ifndef ULPIAN_HARNESS_CASE_WORDS_H
#define ULPIAN_HARNESS_CASE_WORDS_H

#include "harness/pattern.h"

#include <ulpian/case.h>

enum { UL_MOST_WORDS = 128 };

typedef enum { UL_WHOLE_WORD, UL_KEY_ONLY, UL_LEFT_OUT } ul_strictness;

typedef struct {
    char text[ULPIAN_CASE_TEXT];
    int count;
    const char *words[UL_MOST_WORDS]; /* in `text`, each where it stood in the line */
    ul_strictness kept[UL_MOST_WORDS];
    char glob[ULPIAN_CASE_TEXT + 2 * UL_MOST_WORDS];
} ul_case_words;

/* Every word starts whole. */
void ul_words_split(ul_case_words *w, const char *line);

/* Loosens the words to what they have in common with `line`, and leaves out the shapes. */
void ul_words_intersect(ul_case_words *w, const char *line);

/* The glob, in `w->glob`. With `open`, other words may stand between those that are kept, and after them. */
ul_pattern ul_words_spell(ul_case_words *w, bool open);

#endif
