/* Long calls stop when the interrupt callback says so. With ULPIAN_TEST_GPU set, on the GPU. */
#include "tests/suite.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <ulpian/case.h>
#include <ulpian/diagnose.h>

/* Each would take many minutes on any machine. Strides of 0 keep them small in memory. */
static const char *const endless[] = {
    "contraction eq=ab,bc,cd->ad a=4096x4096 b=4096x4096 b2=4096x4096 a.strides=0,1 b.strides=0,1 "
    "b2.strides=0,1 c=none",
    "contraction eq=mk,kn->mn a=4x2^44 b=2^44x4 a.strides=1,0 b.strides=0,1",
    "contraction eq=a,b,c-> a=2^16 b=2^16 b2=2^16",
    "contraction eq=a,b,c->a a=2^16 b=2^16 b2=2^16",
    "contraction eq=a,b,c->b a=2^20 b=3 b2=2^20",
    "layernorm.fwd x=2x2^46 x.strides=1,0 scale=none bias=none y=none",
    "layernorm.bwd x=2^44x8 x.strides=0,1 dy.strides=0,1 mean.strides=0,0 rstd.strides=0,0 dx=none",
    "batchnorm.train x=2^22x8x2^22 x.strides=0,1,0 y=none",
};
/* Sums that are short enough for a launch, even in the emulation. */
static const char endless_on_gpu[] = "contraction eq=ab,bc,cd->ad a=2^24x512 b=512x512 b2=512x2 c=none "
                                     "a.strides=0,1";

static ulpian_device device;
static ulpian_error error;

typedef struct {
    ulpian_plan plan;
    ulpian_problem problem;
    void *memory[ULPIAN_ROLES];
} instance;

/* Every byte of every tensor is `byte`. */
static instance *open_case(const char *line, int byte) {
    instance *it = calloc(1, sizeof *it);
    ASSERT_OK(ulpian_plan_from_line(line, &it->plan, &error));
    it->problem = it->plan.problem;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        const ulpian_block *block = &it->plan.blocks[role];
        if (!block->bytes) continue;
        ASSERT_OK(ulpian_alloc(&device, block->bytes, &it->memory[role], &error));
        ASSERT_OK(ulpian_memset(&device, it->memory[role], byte, block->bytes, &error));
        it->problem.desc.t[role].data = (char *)it->memory[role] + block->origin;
    }
    return it;
}

static void close_case(instance *it) {
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        ulpian_free(&device, it->memory[role]);
    free(it);
}

typedef struct {
    pthread_t thread;
    int calls, stop_at;
    bool on_other_thread;
} counter;

static bool count_call(void *context) {
    counter *c = context;
    c->on_other_thread |= !pthread_equal(c->thread, pthread_self());
    return ++c->calls == c->stop_at;
}

static void stop_at_call(counter *c, int call) {
    *c = (counter){.thread = pthread_self(), .stop_at = call};
    ulpian_set_interrupt(count_call, c);
}

/* After this, the next poll calls the callback. */
static void wait_until_due(void) {
    nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);
}

START_TEST(an_endless_call_stops) {
    /* On zeros, the part of a check that did run finds nothing wrong. */
    instance *it = open_case(device.gpu ? endless_on_gpu : endless[_i], 0);
    const ulpian_options options = {.device = device};
    counter c;
    stop_at_call(&c, 2);
    ulpian_result result;
    ck_assert_int_eq(ulpian_check(&it->problem, &options, &result, &error), ULPIAN_INTERRUPTED);
    ck_assert_int_eq(result.verdict, ULPIAN_ERROR);
    ck_assert_str_eq(error.message, "interrupted by the caller");
    ck_assert(c.calls == 2 && !c.on_other_thread);

    stop_at_call(&c, 1);
    ck_assert_int_eq(ulpian_reference(&it->problem, &options, &error), ULPIAN_INTERRUPTED);

    stop_at_call(&c, 1);
    result = (ulpian_result){.verdict = ULPIAN_WRONG, .contract = ulpian_contract_default(&it->problem)};
    static ulpian_diagnosis diagnosis;
    ck_assert_int_eq(ulpian_diagnose(&it->problem, &options, &result, &diagnosis, &error),
                     ULPIAN_INTERRUPTED);
    ck_assert_int_eq(diagnosis.cause_count, 0);
    ulpian_set_interrupt(NULL, NULL);
    close_case(it);
}
END_TEST

static ulpian_verdict verdict_of(const instance *it, const char *rule) {
    ulpian_options options = {.device = device};
    ASSERT_OK(ulpian_rule_parse(rule, &options.rule, &error));
    ulpian_result result;
    const ulpian_status status = ulpian_check(&it->problem, &options, &result, &error);
    ck_assert_int_eq(status, result.verdict == ULPIAN_ERROR ? ULPIAN_INTERRUPTED : ULPIAN_OK);
    return result.verdict;
}

static void *check_elsewhere(void *it) {
    ulpian_result result;
    ulpian_check(&((instance *)it)->problem, NULL, &result, NULL);
    return result.verdict == ULPIAN_PASS ? it : NULL;
}

START_TEST(an_interrupt_holds_for_its_own_thread_until_it_is_reset) {
    instance *it = open_case("contraction a=256x256 b=256x256", 0);
    counter c;
    stop_at_call(&c, 1);
    wait_until_due();
    ck_assert_int_eq(verdict_of(it, "bound"), ULPIAN_ERROR);
    ck_assert_int_eq(verdict_of(it, "assert-close"), ULPIAN_ERROR);
    const ulpian_tensor *t = it->problem.desc.t;
    ck_assert_int_eq(ulpian_convert(NULL, &t[ULPIAN_D], &t[ULPIAN_A], &error), ULPIAN_INTERRUPTED);
    ck_assert_int_eq(ulpian_memset(NULL, t[ULPIAN_D].data, 0, 4, &error), ULPIAN_INTERRUPTED);
    ck_assert_int_eq(c.calls, 1);

    pthread_t other;
    void *passed;
    ck_assert_int_eq(pthread_create(&other, NULL, check_elsewhere, it), 0);
    pthread_join(other, &passed);
    ck_assert_ptr_nonnull(passed);

    stop_at_call(&c, -1);
    wait_until_due();
    ck_assert_int_eq(verdict_of(it, "bound"), ULPIAN_PASS);
    ck_assert_int_ge(c.calls, 1);
    ulpian_set_interrupt(NULL, NULL);
    close_case(it);
}
END_TEST

/* With a callback, tasks are handed out in another way. */
START_TEST(a_callback_changes_no_result) {
    instance *it = open_case("layernorm.fwd x=1000x1001", ULPIAN_POISON);
    ASSERT_OK(ulpian_plan_fill(&it->plan, &it->problem, 1, NULL, &error));
    counter c;
    stop_at_call(&c, -1);
    ASSERT_OK(ulpian_reference(&it->problem, NULL, &error));
    ulpian_set_interrupt(NULL, NULL);
    ulpian_result result;
    ASSERT_OK(ulpian_check(&it->problem, NULL, &result, &error));
    ck_assert_int_eq(result.outputs[ULPIAN_Y].rounded, result.outputs[ULPIAN_Y].elements);
    close_case(it);
}
END_TEST

Suite *test_suite(void) {
    if (getenv("ULPIAN_TEST_GPU")) device = require_gpu();
    Suite *suite = suite_create("interrupt");
    TCase *tests = tcase_create("interrupt");
    tcase_add_loop_test(tests, an_endless_call_stops, 0, device.gpu ? 1 : sizeof endless / sizeof *endless);
    if (!device.gpu) {
        tcase_add_test(tests, an_interrupt_holds_for_its_own_thread_until_it_is_reset);
        tcase_add_test(tests, a_callback_changes_no_result);
    }
    suite_add_tcase(suite, tests);
    return suite;
}
