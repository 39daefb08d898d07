#include "harness/digest.h"

void ul_count_under(json_t *object, const char *key) {
    json_t *count = json_object_get(object, key);
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_set_new_nocheck(object, key, json_integer(1));
}

const char *ul_commonest(json_t *object) {
    const char *best = NULL, *key;
    json_int_t most = 0;
    json_t *count;
    json_object_foreach (object, key, count) {
        if (json_integer_value(count) <= most) continue;
        most = json_integer_value(count);
        best = key;
    }
    return best;
}

ul_matrix ul_support_matrix(const ul_report *report) {
    ul_matrix matrix = {0};
    for (size_t i = 0; i < report->count; i++) {
        const ul_facts *f = &report->entries[i].facts;
        ul_cell *cell = &matrix.cells[f->op][f->dtype][f->layout];
        cell->passed += f->verdict == ULPIAN_PASS;
        cell->failed += ul_is_fault(f->verdict);
        cell->inconclusive += f->verdict == ULPIAN_INCONCLUSIVE;
        cell->declined += f->verdict == ULPIAN_DECLINED;
        cell->skipped += f->verdict == ULPIAN_SKIPPED;
    }
    return matrix;
}

json_t *ul_contracts_in_force(const ul_report *report) {
    json_t *counts = json_object();
    for (size_t i = 0; i < report->count; i++) {
        const ulpian_contract *contract = &report->entries[i].facts.contract;
        if (!contract->arithmetic) continue;
        char text[ULPIAN_CONTRACT_TEXT];
        ulpian_contract_format(contract, text);
        ul_count_under(counts, text);
    }
    return counts;
}
