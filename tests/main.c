#include "tests/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { EXIT_SKIPPED = 77 };

ulpian_device require_gpu(void) {
    const ulpian_device gpu = {.gpu = true};
    ulpian_device_info info;
    ulpian_error error;
    if (ulpian_device_query(&gpu, &info, &error) == ULPIAN_OK) return gpu;
    printf("skipped: %s\n", error.message);
    exit(EXIT_SKIPPED);
}

/* ULPIAN_ISA is only a cap. On a CPU without that path, its tests would pass by running another. */
static void require_isa(void) {
    const char *wanted = getenv("ULPIAN_ISA");
    ulpian_device_info info;
    if (!wanted || !*wanted || ulpian_device_query(NULL, &info, NULL) != ULPIAN_OK) return;
    if (strcasecmp(info.runtime, wanted) == 0) return;
    printf("skipped: this CPU has no %s\n", wanted);
    exit(EXIT_SKIPPED);
}

int main(void) {
    require_isa();
    SRunner *runner = srunner_create(test_suite());
    /* Neither OpenMP nor a GPU context survives a fork. */
    srunner_set_fork_status(runner, CK_NOFORK);
    srunner_run_all(runner, CK_ENV);
    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
