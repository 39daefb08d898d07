/* libFuzzer targets for the readers of users' text and files. $ULPIAN_FUZZ names one; run.sh runs them all.
 */
#include "cases/files/given.h"
#include "cases/list.h"

#include <ulpian/check.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : abort())
#define SCRATCH "input.scratch"

static ulpian_plan plan, again;
static ulpian_error error;
static volatile unsigned char sink;

static void require_stable_spelling(void) {
    char command[ULPIAN_MIOPEN_TEXT];
    REQUIRE(ulpian_plan_from_line(plan.line, &again, &error) == ULPIAN_OK);
    REQUIRE(strcmp(plan.line, again.line) == 0 && plan.bytes == again.bytes);
    REQUIRE(plan.problem.inputs == again.problem.inputs && plan.problem.outputs == again.problem.outputs);
    ulpian_plan_to_miopen(&plan, command, &error);
}

static void fuzz_line(const ul_mapping *input, const char *text) {
    (void)input;
    if (ulpian_plan_from_line(text, &plan, &error) == ULPIAN_OK) require_stable_spelling();
}

static void fuzz_miopen(const ul_mapping *input, const char *text) {
    (void)input;
    ulpian_case cases[2];
    int count;
    ulpian_case_from_miopen(text, cases, &count, &error);
    for (int i = 0; i < count; i++) {
        if (ulpian_case_resolve(&cases[i], &plan, &error) == ULPIAN_OK) require_stable_spelling();
    }
}

static void save(const ul_mapping *input) {
    /* Some file systems flush a file that is truncated and written again. */
    remove(SCRATCH);
    FILE *file = fopen(SCRATCH, "wb");
    REQUIRE(file && fwrite(input->data, 1, input->size, file) == input->size && fclose(file) == 0);
}

static void fuzz_list(const ul_mapping *input, const char *text) {
    (void)text;
    /* An include must stay in the working folder. */
    if (memchr(input->data, '/', input->size)) return;
    save(input);
    ulpian_case_list *list = ulpian_list_new();
    REQUIRE(list);
    list->budget = 100;
    ulpian_list_add_file(list, SCRATCH, &error);
    ulpian_list_free(list);
}

/* The input is on the heap, where the sanitizer sees a read past its end. */
static void touch(const ul_stored *stored) {
    if (stored->bytes > 0) sink = ((const unsigned char *)stored->tensor.data)[stored->bytes - 1];
}

static void fuzz_npy(const ul_mapping *input, const char *text) {
    (void)text;
    ul_stored stored;
    if (ul_npy_read(input, &stored, &error) == ULPIAN_OK) touch(&stored);
}

static void fuzz_safetensors(const ul_mapping *input, const char *text) {
    (void)text;
    ul_archive file = {.file = *input};
    const bool valid = ul_safetensors_open(&file, &error) == ULPIAN_OK;
    for (void *at = valid ? json_object_iter(file.tensors) : NULL; at;
         at = json_object_iter_next(file.tensors, at)) {
        ul_stored stored;
        if (ul_safetensors_read(&file, json_object_iter_key(at), &stored, &error) == ULPIAN_OK)
            touch(&stored);
    }
    file.file.size = 0; /* the fuzzer's memory is not to be unmapped */
    ul_archive_close(&file);
}

/* All of `ulpian check`, on a golden file or a .npy file. */
static void fuzz_check(const ul_mapping *input, const char *text) {
    (void)text;
    save(input);
    static ul_given given;
    memset(&given, 0, sizeof given);
    const bool npy = ul_is_npy(input);
    const char *line = npy ? "rmsnorm.fwd dtype=bf16 x.file=" SCRATCH " y.file=" SCRATCH : NULL;
    ulpian_result result;
    if (ul_given_open(&given, line, !npy, (char *[]){SCRATCH}, true, &error) == ULPIAN_OK)
        ulpian_check(&given.problem, NULL, &result, &error);
    ul_given_close(&given);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        void (*run)(const ul_mapping *input, const char *text);
    } targets[] = {{"line", fuzz_line},
                   {"list", fuzz_list},
                   {"miopen", fuzz_miopen},
                   {"npy", fuzz_npy},
                   {"safetensors", fuzz_safetensors},
                   {"check", fuzz_check}};
    const char *name = getenv("ULPIAN_FUZZ");
    size_t i = 0;
    for (; strcmp(name ? name : "line", targets[i].name) != 0; i++)
        REQUIRE(i + 1 < sizeof targets / sizeof *targets);
    char *text = strndup((const char *)data, size);
    REQUIRE(text);
    targets[i].run(&(ul_mapping){"input", data, size}, text);
    free(text);
    return 0;
}
