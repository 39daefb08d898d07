/* A list of canonical lines without duplicates. */
#include "cases/list.h"

#include "cases/expand.h"
#include "cases/text.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    ulpian_case_list *list;
    uint64_t tags;
    bool is_product;
} destination;

ulpian_case_list *ulpian_list_new(void) {
    ulpian_case_list *list = calloc(1, sizeof *list);
    if (list) list->budget = UL_MAX_LINES;
    return list;
}

void ulpian_list_free(ulpian_case_list *list) {
    if (!list) return;
    for (size_t i = 0; i < list->count; i++)
        free(list->entries[i].line);
    for (int i = 0; i < list->definition_count; i++) {
        free(list->definitions[i].name);
        free(list->definitions[i].text);
    }
    free(list->entries);
    free(list->slots);
    free(list);
}

size_t ulpian_list_count(const ulpian_case_list *list) {
    return list->count;
}

const char *ulpian_list_line(const ulpian_case_list *list, size_t index) {
    return index < list->count ? list->entries[index].line : NULL;
}

uint64_t ulpian_list_tags(const ulpian_case_list *list, size_t index) {
    return index < list->count ? list->entries[index].tags : 0;
}

const char *ulpian_list_tag_name(const ulpian_case_list *list, int tag) {
    return tag >= 0 && tag < list->tag_count ? list->tags[tag] : NULL;
}

/* The slot that holds `line`, or the empty one where it belongs. */
static uint32_t *find_slot(const ulpian_case_list *list, const char *line, uint64_t hash) {
    for (size_t i = hash >> 20;; i++) {
        uint32_t *slot = &list->slots[i & (list->slot_count - 1)];
        if (!*slot) return slot;
        const ul_list_entry *entry = &list->entries[*slot - 1];
        if (entry->hash == hash && strcmp(entry->line, line) == 0) return slot;
    }
}

/* There are two slots for each entry that has room. */
static bool make_room(ulpian_case_list *list) {
    if (2 * list->count < list->slot_count) return true;
    const size_t slot_count = list->slot_count ? 2 * list->slot_count : 256;
    ul_list_entry *entries = realloc(list->entries, slot_count / 2 * sizeof *entries);
    if (!entries) return false;
    list->entries = entries;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots) return false;
    free(list->slots);
    list->slots = slots;
    list->slot_count = slot_count;
    for (size_t i = 0; i < list->count; i++)
        *find_slot(list, entries[i].line, entries[i].hash) = (uint32_t)i + 1;
    return true;
}

static ulpian_status insert(ulpian_case_list *list, const char *line, uint64_t tags, ulpian_error *error) {
    const uint64_t hash = ul_hash_text(line);
    uint32_t *slot = make_room(list) ? find_slot(list, line, hash) : NULL;
    if (slot && *slot) {
        list->entries[*slot - 1].tags |= tags;
        return ULPIAN_OK;
    }
    char *copy = slot ? strdup(line) : NULL;
    if (!copy) return ulpian_fail(error, ULPIAN_NO_MEMORY, "no memory for more than %zu cases", list->count);
    list->entries[list->count++] = (ul_list_entry){copy, hash, tags};
    *slot = (uint32_t)list->count;
    return ULPIAN_OK;
}

ulpian_status ul_list_take_tags(ulpian_case_list *list, char *line, uint64_t *tags, ulpian_error *error) {
    for (char *at = strchr(line, '@'); at; at = strchr(at + 1, '@')) {
        if (at > line && !ul_is_space(at[-1])) continue;
        char name[UL_TAG_TEXT] = "";
        size_t length = 0;
        while (ul_is_name(at[length + 1]) || at[length + 1] == '-')
            length++;
        const char after = at[length + 1];
        if (length == 0 || (after && !ul_is_space(after)) ||
            !ul_copy_lower(at + 1, length, name, sizeof name))
            return ulpian_fail(error, ULPIAN_INVALID,
                               "'%.40s': a tag is '@' and 1 to %d letters, digits, '-' or '_'", at,
                               UL_TAG_TEXT - 1);
        int tag = 0;
        while (tag < list->tag_count && strcmp(list->tags[tag], name) != 0)
            tag++;
        if (tag == ULPIAN_MAX_TAGS)
            return ulpian_fail(error, ULPIAN_INVALID, "'@%s': a list has at most %d tags", name,
                               ULPIAN_MAX_TAGS);
        if (tag == list->tag_count) memcpy(list->tags[list->tag_count++], name, sizeof name);
        *tags |= UINT64_C(1) << tag;
        memset(at, ' ', length + 1);
    }
    return ULPIAN_OK;
}

static ulpian_status add_case(const char *text, void *context, ulpian_error *error) {
    const destination *to = context;
    char line[ULPIAN_CASE_TEXT];
    uint64_t tags = to->tags;
    memcpy(line, text, strlen(text) + 1);
    ul_plain_spaces(line);
    UL_TRY(ul_list_take_tags(to->list, line, &tags, error));
    const ulpian_status status = ulpian_plan_from_line(line, &to->list->plan, error);
    if (status == ULPIAN_OK) return insert(to->list, to->list->plan.line, tags, error);
    return to->is_product && error ? ulpian_fail(error, status, "%s (in '%s')", error->message, text)
                                   : status;
}

ulpian_status ul_list_add_product(ulpian_case_list *list, const char *text, uint64_t tags,
                                  ulpian_error *error) {
    destination to = {list, tags, strchr(text, '{')};
    return ul_expand(text, &list->budget, add_case, &to, error);
}

ulpian_status ulpian_list_add_line(ulpian_case_list *list, const char *line, ulpian_error *error) {
    return ul_list_add_product(list, line, 0, error);
}
