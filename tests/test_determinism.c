/* The same bits for any thread count, and on the vector path that ULPIAN_ISA names as on the portable one. */
#include "tests/suite.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* The output of the digests program. Lines that start with T must agree across threads, with A across all. */
static FILE *digests(const char *isa, const char *threads) {
    char *arguments[] = {getenv("ULPIAN_TEST_DIGESTS"), NULL};
    ck_assert_msg(arguments[0], "ULPIAN_TEST_DIGESTS must name the digests program");
    setenv("ULPIAN_ISA", isa, 1);
    setenv("OMP_NUM_THREADS", threads, 1);
    setenv("OMP_WAIT_POLICY", "passive", 1);
    FILE *out = tmpfile();
    ck_assert_ptr_nonnull(out);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
    pid_t child;
    int status;
    ck_assert_int_eq(posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(status == 0, "the digests program failed with %s and %s threads", isa, threads);
    return out;
}

static void assert_same_as(FILE *first, const char *isa, const char *threads, const char *kinds) {
    FILE *second = digests(isa, threads);
    char a[1024], b[1024];
    int compared = 0;
    ck_assert(fseek(first, 0, SEEK_SET) == 0 && fseek(second, 0, SEEK_SET) == 0);
    while (fgets(a, sizeof a, first)) {
        ck_assert_ptr_nonnull(fgets(b, sizeof b, second));
        if (!strchr(kinds, a[0])) continue;
        ck_assert_msg(strcmp(a, b) == 0, "with %s and %s threads:\n%sbecame\n%s", isa, threads, a, b);
        compared++;
    }
    ck_assert_int_gt(compared, 50);
    fclose(second);
}

START_TEST(threads_and_paths_give_the_same_bits) {
    ulpian_device_info info;
    ulpian_error error;
    ASSERT_OK(ulpian_device_query(NULL, &info, &error));
    const char *isa = info.runtime;
    FILE *first = digests(isa, "1");
    assert_same_as(first, isa, "7", "AT");
    if (strcmp(isa, "portable") != 0) {
        assert_same_as(first, isa, "2", "AT");
        assert_same_as(first, "portable", "3", "A");
    }
    fclose(first);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("determinism");
    TCase *tests = tcase_create("cpu");
    tcase_add_test(tests, threads_and_paths_give_the_same_bits);
    suite_add_tcase(suite, tests);
    return suite;
}
