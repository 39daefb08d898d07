/* Parsing, resolving and spelling a case line. */
#include "tests/suite.h"

#include <stdlib.h>
#include <ulpian/case.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static ulpian_plan plan, other;
static ulpian_error error;

/* Stored expectations and seeds depend on the right-hand sides: they never change. */
static const char *const spellings[][2] = {
    {"layernorm.fwd x=4096x768 dtype=bf16 axis=-1 eps=1e-5 data=offset seed=7",
     "layernorm.fwd x=4096x768 dtype=bf16 data=offset seed=7"},
    {"batchnorm.train x=32x64x56x56 dtype=f16 scale.dtype=f32 layout=nhwc momentum=0.1",
     "batchnorm.train x=32x64x56x56 dtype=f16 scale.dtype=f32 layout=nhwc"},
    {"rmsnorm.bwd x=8x4099 x.strides=4160,1 x.offset=1",
     "rmsnorm.bwd x=8x4099 dtype=f32 x.strides=4160,1 x.offset=1"},
    {"rmsnorm.bwd x=8x4099 x.offset=1 x.pad=61",
     "rmsnorm.bwd x=8x4099 dtype=f32 x.strides=4160,1 x.offset=1"},
    {"contraction eq=bmk,bkn->bmn a=8x128x4096 b=8x4096x96 dtype=bf16 alpha=1 beta=0",
     "contraction eq=bmk,bkn->bmn a=8x128x4096 b=8x4096x96 dtype=bf16"},
    {"contraction a=2x3 b=3x4 c=none", "contraction eq=...mk,...kn->...mn a=2x3 b=3x4 c=none dtype=f32"},
    {"Contraction EQ='aB, B -> a' A=2x3 B=3 Beta=.50 InPlace=D:C Layout=Column-Major",
     "contraction eq=aB,B->a a=2x3 b=3 dtype=f32 layout=column-major beta=0.5 inplace=d:c"},
    {"contraction eq=,i->i a=() b=(3,)", "contraction eq=,i->i a=scalar b=3 dtype=f32"},
    {"\tLayerNorm.FWD  X = (4, 8)\tDTYPE=Half EPS=0.000001 Data=UNIFORM:1\r\n",
     "layernorm.fwd x=4x8 dtype=f16 eps=1e-6"},
    {"layernorm.fwd x=4×8 x.dtype=float16 scale.dtype=fp16 y.dtype=f16", "layernorm.fwd x=4x8 dtype=f16"},
    {"layernorm.fwd x=4x8 x.dtype=f16", "layernorm.fwd x=4x8 dtype=f16 scale.dtype=f32 y.dtype=f32"},
    {"layernorm.fwd x=2x3x4 axis=1 y=2x3x4 x.strides=12,4,1", "layernorm.fwd x=2x3x4 dtype=f32 axis=-2"},
    {"layernorm.fwd x=2x3x4 scale=1x3x4", "layernorm.fwd x=2x3x4 dtype=f32 axis=-2"},
    {"layernorm.bwd x=2x3x4 scale=none dbias=3x4",
     "layernorm.bwd x=2x3x4 scale=none dbias=3x4 dtype=f32 axis=-2"},
    {"layernorm.fwd x=1x8 scale=8 bias=1x8", "layernorm.fwd x=1x8 scale=8 bias=1x8 dtype=f32 axis=-1"},
    {"layernorm.fwd x=4x8 var.dtype=f64", "layernorm.fwd x=4x8 var=auto dtype=f32 var.dtype=f64"},
    {"layernorm.fwd x=4x8 var=auto rstd=auto", "layernorm.fwd x=4x8 var=auto rstd=auto dtype=f32"},
    {"batchnorm.infer x=4x8 var=none", "batchnorm.infer x=4x8 rstd=auto dtype=f32"},
    {"batchnorm.train x=4x8 running_var=none running=ONNX act=clamp:0,inf",
     "batchnorm.train x=4x8 running_var=none dtype=f32 running=onnx act=relu"},
    {"batchnorm.bwd x=2x3x4 layout=channel-last act=clamp:-0,6.0 mode=per-activation",
     "batchnorm.bwd x=2x3x4 dtype=f32 layout=nlc mode=per-activation act=clamp:0,6"},
    {"batchnorm.bwd x=2x3x4x5 dy.strides=60,1,15,3", "batchnorm.bwd x=2x3x4x5 dtype=f32 dy.layout=nhwc"},
    {"rmsnorm.fwd x=1x2^32+1 data=offset:1e3 seed=18446744073709551615",
     "rmsnorm.fwd x=1x4294967297 dtype=f32 data=offset seed=18446744073709551615"},
    {"rmsnorm.fwd x=2x8 dtype=bf16 data=offset:1000 scale.data=constant:0.1",
     "rmsnorm.fwd x=2x8 dtype=bf16 data=offset:1000 scale.data=constant:0.1"},
    {"rmsnorm.fwd x=10,100,0 x.strides=100,1,0", "rmsnorm.fwd x=10x100x0 dtype=f32 x.strides=100,1,0"},
    {"\ufeffrmsnorm.fwd\u00a0x=(4,\u202f8)\u00a0\u2009dtype=f16\u200b\u00a0", "rmsnorm.fwd x=4x8 dtype=f16"},
    {"rmsnorm.fwd x=4x8 eps=None dtype=bf16", "rmsnorm.fwd x=4x8 dtype=bf16 eps=1.1920928955078125e-7"},
    {"rmsnorm.bwd x=4x8 eps=none dtype=f64", "rmsnorm.bwd x=4x8 dtype=f64 eps=2.220446049250313e-16"},
};

START_TEST(each_case_has_one_spelling) {
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(ulpian_plan_from_line(spellings[_i][i], &plan, &error));
        ck_assert_str_eq(plan.line, spellings[_i][1]);
    }
}

static const char *const refusals[][2] = {
    {"", "is no operation"},
    {"layernorm x=4x8", "layernorm.fwd layernorm.bwd"},
    {"layernorm.fwd", "needs the shape of x"},
    {"layernorm.fwd x=none", "x is absent"},
    {"layernorm.fwd 4x8", "expected KEY=VALUE"},
    {"layernorm.fwd x=", "value is missing"},
    {"layernorm.fwd x='4x8", "not closed"},
    {"layernorm.fwd x=4x", "expected a shape"},
    {"layernorm.fwd x=4x-8", "expected a shape"},
    {"layernorm.fwd x=4.5x8", "expected a shape"},
    {"layernorm.fwd x=99999999999999999999", "expected a shape"},
    {"layernorm.fwd x=2^40x2^40", "x"},
    {"layernorm.fwd x=4,096x768", "'x=4,096x768': a comma beside an x is ambiguous"},
    {"layernorm.fwd x=8×16,384", "'x=8×16,384': a comma beside an x is ambiguous"},
    {"layernorm.fwd x=4,096", "leading 0"},
    {"layernorm.fwd x=(8, 1,024)", "leading 0"},
    {"layernorm.fwd x=8x024", "leading 0"}, /* from x=8x{1,024} */
    {"layernorm.fwd x=2x2x8 x.strides=4,096,1", "leading 0"},
    {"layernorm.fwd x=4\u00a0096x768", "expected KEY=VALUE"},
    {"layernorm.fwd x=4x8 eps=1e\u22126", "U+2212"},
    {"layernorm.fwd x=4x8 dtype=\u201cf16\u201d", "U+201C"},
    {"layernorm.fwd x=4x8 eps=none", "finite number"},
    {"layernorm.fwd x=4x8 X=4x8", "given twice"},
    {"layernorm.fwd x=4x8 eps=1 EPS=1", "given twice"},
    {"layernorm.fwd x=4x8 weight=8", "the tensors of layernorm.fwd are x scale bias"},
    {"layernorm.fwd x=4x8 momentum=0.1", "unknown key"},
    {"rmsnorm.fwd x=4x8 mean=auto", "unknown key"},
    {"layernorm.fwd x=4x8 x.stride=8,1", ".strides"},
    {"layernorm.fwd x=4x8 eps=1,5", "finite number"},
    {"layernorm.fwd x=4x8 eps=nan", "finite number"},
    {"layernorm.fwd x=4x8 eps=-1", "eps is -1"},
    {"layernorm.fwd x=4x8 axis=2", "axis is 2"},
    {"layernorm.fwd x=4x8 seed=-1", "'seed=-1'"},
    {"layernorm.fwd x=4x8 seed=18446744073709551616", "2^64-1"},
    {"layernorm.fwd x=4x8 dtype=int8", "f64, f32, f16 or bf16"},
    {"layernorm.fwd x=4x8 data=gauss", "uniform normal"},
    {"layernorm.fwd x=4x8 data=sorted:2", "takes no number"},
    {"layernorm.fwd x=4x8 data=special:2", "at most 1"},
    {"layernorm.fwd x=4x8 y.data=normal", "y is an output"},
    {"layernorm.fwd x=4x8 x.strides=1", "x has 2 axes"},
    {"layernorm.fwd x=4x8 x.strides=8,1 x.pad=1", "either strides"},
    {"layernorm.fwd x=4x8 y.strides=1,1", "overlap"},
    {"layernorm.fwd x=4x8 x.offset=2^62", "overflows"},
    {"layernorm.fwd x=4x8 inplace=y:scale", "y:x"},
    {"layernorm.fwd x=4x8 inplace=dx:dy", "has no tensor dx"},
    {"layernorm.fwd x=4x8 inplace=y:x y.dtype=f16", "the same type"},
    {"layernorm.fwd x=4x8 inplace=y:x y.pad=1", "the same strides"},
    {"layernorm.fwd x=x.npy", "ulpian check"},
    {"batchnorm.train x=4x8 act=clamp:1", "clamp:LOW,HIGH"},
    {"contraction eq=ab,bc->ac a=2x3", "needs the shape of b"},
    {"contraction a=2x3 b=3x4 c=none inplace=d:c", "which is absent"},
};

START_TEST(bad_lines_are_refused_with_the_cause) {
    ASSERT_REFUSED(ulpian_plan_from_line(refusals[_i][0], &plan, &error), refusals[_i][1]);
    ck_assert_int_eq(ulpian_plan_from_line(refusals[_i][0], &plan, NULL), ULPIAN_INVALID);
}

START_TEST(a_line_past_the_limit_is_refused) {
    static char line[ULPIAN_CASE_TEXT + 1] = "layernorm.fwd x=4x8";
    memset(line + strlen(line), ' ', ULPIAN_CASE_TEXT - strlen(line));
    ASSERT_REFUSED(ulpian_plan_from_line(line, &plan, &error), "at most 8191 bytes");
    line[ULPIAN_CASE_TEXT - 1] = '\0';
    ASSERT_OK(ulpian_plan_from_line(line, &plan, &error));
}

START_TEST(blocks_hold_every_element) {
    ASSERT_OK(ulpian_plan_from_line(
        "rmsnorm.fwd x=3x4 dtype=f16 x.strides=-10,1 x.offset=3 bias=none inplace=y:x", &plan, &error));
    ck_assert_uint_eq(plan.blocks[ULPIAN_X].bytes, 54); /* 3 + 20 + 4 elements */
    ck_assert_uint_eq(plan.blocks[ULPIAN_X].origin, 46);
    ck_assert_int_eq(plan.blocks[ULPIAN_Y].owner, ULPIAN_X);
    ck_assert_uint_eq(plan.blocks[ULPIAN_Y].origin, 46);
    ck_assert_int_eq(plan.problem.desc.t[ULPIAN_Y].strides[0], -10);
    ck_assert_uint_eq(plan.bytes, 54 + 8 + 12); /* x, scale and rstd */
}

START_TEST(the_seed_follows_the_spelling) {
    ASSERT_OK(ulpian_plan_from_line("layernorm.fwd x=4x8", &plan, &error));
    ck_assert_uint_eq(ulpian_plan_seed(&plan, 0), 2192353384);
    ck_assert_uint_eq(ulpian_plan_seed(&plan, 1), 4031522464);
    ASSERT_OK(ulpian_plan_from_line("LAYERNORM.FWD axis=1 x=4,8", &plan, &error));
    ck_assert_uint_eq(ulpian_plan_seed(&plan, 0), 2192353384);
    ASSERT_OK(ulpian_plan_from_line("layernorm.fwd x=4x8 seed=0", &plan, &error));
    ck_assert_uint_eq(ulpian_plan_seed(&plan, 1), 0);
}

START_TEST(amending_keeps_the_other_keys) {
    ulpian_case c;
    ASSERT_OK(ulpian_case_parse("layernorm.fwd x=4x8 eps=0.5 dtype=f16 bias=none", &c, &error));
    ASSERT_OK(ulpian_case_amend("layernorm.fwd dtype=bf16", &c, &error));
    ASSERT_OK(ulpian_case_resolve(&c, &plan, &error));
    ck_assert_str_eq(plan.line, "layernorm.fwd x=4x8 bias=none dtype=bf16 eps=0.5");
    ASSERT_REFUSED(ulpian_case_amend("rmsnorm.fwd", &c, &error), "another operation");
}

START_TEST(a_path_may_start_at_home_and_keeps_its_quoted_spaces) {
    ulpian_case c;
    setenv("HOME", "/home/me", 1);
    ASSERT_OK(ulpian_case_parse("rmsnorm.fwd x=~/x.npy y.file='~/a\u00a0b' scale=~w.npy bias.name=~/b", &c,
                                &error));
    ck_assert_str_eq(c.names + c.t[ULPIAN_X].file, "/home/me/x.npy");
    ck_assert_str_eq(c.names + c.t[ULPIAN_Y].file, "/home/me/a\u00a0b");
    ck_assert_str_eq(c.names + c.t[ULPIAN_SCALE].file, "~w.npy");
    ck_assert_str_eq(c.names + c.t[ULPIAN_BIAS].name, "~/b");
}

static bool same_tensor(const ulpian_tensor *a, const ulpian_tensor *b) {
    const size_t size = (size_t)a->rank * sizeof *a->dims;
    return a->dtype == b->dtype && a->rank == b->rank && memcmp(a->dims, b->dims, size) == 0 &&
           memcmp(a->strides, b->strides, size) == 0;
}

START_TEST(random_cases_are_valid_varied_and_replayable) {
    static const char *const features[] = {"batchnorm.infer",
                                           "batchnorm.train",
                                           "batchnorm.bwd",
                                           "layernorm.fwd",
                                           "layernorm.bwd",
                                           "rmsnorm.fwd",
                                           "rmsnorm.bwd",
                                           "b2=",
                                           "eq=...",
                                           "=scalar",
                                           "x0",
                                           "strides=-",
                                           "strides=0",
                                           ".offset=",
                                           "layout=nhwc",
                                           "=column-major",
                                           "y.dtype=",
                                           " dtype=f64",
                                           "var=auto",
                                           "scale=none",
                                           "act=clamp",
                                           "=per-activation",
                                           "=onnx",
                                           "inplace=d:c",
                                           "dx:dy",
                                           "=subnormal",
                                           "beta="};
    int seen[COUNT(features)] = {0};
    double bytes = 0;
    const int count = 4000;
    for (int i = 0; i < count; i++) {
        ulpian_case c;
        ulpian_case_random(1, (uint64_t)i, &c);
        ASSERT_OK(ulpian_case_resolve(&c, &plan, &error));
        bytes += (double)plan.bytes;
        for (int f = 0; f < COUNT(features); f++)
            seen[f] += strstr(plan.line, features[f]) != NULL;

        /* An edit, as the shrinker makes them, must survive being spelled and read again. */
        c.layout = (ulpian_layout)(i % 3);
        c.pad = i % 2;
        ASSERT_OK(ulpian_case_resolve(&c, &plan, &error));
        ASSERT_OK(ulpian_plan_from_line(plan.line, &other, &error));
        bool same = strcmp(plan.line, other.line) == 0 && plan.bytes == other.bytes &&
                    plan.problem.reduced == other.problem.reduced;
        for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
            same &= same_tensor(&plan.problem.desc.t[role], &other.problem.desc.t[role]);
        ck_assert_msg(same, "%s became %s", plan.line, other.line);
    }
    for (int f = 0; f < COUNT(features); f++)
        ck_assert_msg(seen[f] > 0, "no case has %s", features[f]);
    ck_assert_double_lt(bytes / count, 32768);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("case line");
    TCase *tests = tcase_create("all");
    tcase_add_loop_test(tests, each_case_has_one_spelling, 0, COUNT(spellings));
    tcase_add_loop_test(tests, bad_lines_are_refused_with_the_cause, 0, COUNT(refusals));
    tcase_add_test(tests, a_line_past_the_limit_is_refused);
    tcase_add_test(tests, blocks_hold_every_element);
    tcase_add_test(tests, the_seed_follows_the_spelling);
    tcase_add_test(tests, amending_keeps_the_other_keys);
    tcase_add_test(tests, a_path_may_start_at_home_and_keeps_its_quoted_spaces);
    tcase_add_test(tests, random_cases_are_valid_varied_and_replayable);
    suite_add_tcase(suite, tests);
    return suite;
}
