/* Norms in random layouts, large enough for the CPU to take them by bricks, against the same in row-major
 * order. */
#include "harness/blocks.h"
#include "harness/util.h"
#include "tests/oracle/layouts.h"

#include <math.h>
#include <stdlib.h>

static const char *const FORMS[][2] = {
    {"layernorm.fwd", ""},
    {"layernorm.fwd", "y.dtype=f64"},
    {"layernorm.bwd", ""},
    {"layernorm.bwd", "mean=none rstd=none"},
    {"rmsnorm.fwd", ""},
    {"rmsnorm.bwd", "rstd=none"},
    {"batchnorm.infer", "act=relu"},
    {"batchnorm.train", ""},
    {"batchnorm.train", "mode=per-activation"},
    {"batchnorm.bwd", "act=relu"},
    {"batchnorm.bwd", "mean=none rstd=none"},
};

static const ulpian_device cpu = {0};
static ulpian_error error;

static char *random_line(rng *r, const char *const form[2]) {
    static const int EXTENTS[] = {2, 3, 5, 8, 17, 40, 130};
    const int rank = (int)rng_range(r, 3, 5), longest = (int)rng_range(r, 0, rank - 1);
    int64_t dims[5], rest;
    do {
        rest = rng_range(r, 40000, 160000);
        for (int i = 0; i < rank; i++)
            rest /= dims[i] = i == longest ? 1 : EXTENTS[rng_range(r, 0, UL_COUNT(EXTENTS) - 1)];
    } while (rest < 4);
    dims[longest] = rest;
    char text[96];
    int length = 0;
    for (int i = 0; i < rank; i++)
        length += snprintf(text + length, sizeof text - length, "%s%d", i ? "x" : "", (int)dims[i]);
    if (form[0][0] != 'b')
        snprintf(text + length, sizeof text - length, " axis=%d", (int)rng_range(r, 1, rank - 1));
    return ul_format("%s x=%s dtype=%s %s", form[0], text, ulpian_dtype_name(random_dtype(r)), form[1]);
}

/* Zeroed memory that is addressed with a tensor's offsets. Returns the place of offset 0. */
static void *beside(const ulpian_tensor *tensor, size_t size, void **memory) {
    int64_t lowest;
    *memory = calloc((size_t)ulpian_tensor_span(tensor, &lowest), size);
    return (char *)*memory - lowest * (int64_t)size;
}

static void assert_same_bounds(const ulpian_problem *problems[2], ulpian_role role, const char *line) {
    void *memory[2];
    /* Under this contract, the first element of each group is read too. */
    ulpian_contract contract = ulpian_contract_default(problems[0]);
    ASSERT_OK(ulpian_contract_apply(&contract, problems[0], "shifted", &error));
    ulpian_options options[2] = {{.contract = &contract}, {.contract = &contract}};
    for (int k = 0; k < 2; k++) {
        options[k].bounds[role] = beside(&problems[k]->desc.t[role], sizeof(double), &memory[k]);
        ASSERT_OK(ulpian_reference(problems[k], &options[k], &error));
    }
    for (int64_t i = ulpian_tensor_elements(&problems[0]->desc.t[role]) - 1; i >= 0; i--) {
        const double bound = options[0].bounds[role][i];
        const double other = options[1].bounds[role][offset_at(&problems[1]->desc.t[role], i)];
        if (other != bound && !(fabs(other - bound) <= 1e-3 * bound))
            ck_abort_msg("%s: bound %td is %a, not %a", line, (ptrdiff_t)i, other, bound);
    }
    free(memory[0]);
    free(memory[1]);
}

static void assert_passes(const ulpian_problem *problem, const char *line) {
    ulpian_result result;
    ASSERT_OK(ulpian_check(problem, NULL, &result, &error));
    ck_assert_msg(result.verdict == ULPIAN_PASS, "%s does not pass", line);
}

/* Written over x, the output has the same bits. */
static void assert_same_in_place(const ulpian_problem *problem, ulpian_role role, const buffer *x) {
    const ulpian_tensor *output = &problem->desc.t[role];
    if (output->dtype != x->tensor.dtype) return;
    buffer shared = buffer_copy(x, &cpu), apart = buffer_copy(x, &cpu);
    ulpian_desc desc = problem->desc;
    ulpian_problem changed;
    for (int in_place = 0; in_place < 2; in_place++) {
        desc.t[ULPIAN_X] = shared.tensor;
        desc.t[role] = in_place ? shared.tensor : apart.tensor;
        ASSERT_OK(ulpian_validate(&desc, &changed, &error));
        ASSERT_OK(ulpian_reference(&changed, NULL, &error));
    }
    ck_assert(memcmp(shared.memory, apart.memory, x->bytes) == 0);
    buffer_free(&shared);
    buffer_free(&apart);
}

static void assert_finds_one_spoilt(rng *r, const ulpian_problem *problem, ulpian_role role) {
    const ulpian_tensor *output = &problem->desc.t[role];
    const int64_t offset = offset_at(output, rng_range(r, 0, ulpian_tensor_elements(output) - 1));
    ulpian_store(output, offset, NAN);
    void *memory;
    ulpian_options options = {0};
    options.maps[role] = beside(output, 1, &memory);
    ulpian_result result;
    ASSERT_OK(ulpian_check(problem, &options, &result, &error));
    ck_assert_int_eq(result.outputs[role].failed, 1);
    ck_assert_int_eq(options.maps[role][offset], ULPIAN_GRADE_SPECIAL);
    int64_t worst = 0;
    for (int i = 0; i < output->rank; i++)
        worst += result.outputs[role].index[i] * output->strides[i];
    ck_assert_int_eq(worst, offset);
    free(memory);
}

static void try_layout(rng *r, const char *line) {
    ulpian_plan plan;
    ul_blocks blocks = {0};
    ulpian_problem packed, moved;
    ASSERT_OK(ulpian_plan_from_line(line, &plan, &error));
    ASSERT_OK(ul_blocks_allocate(&blocks, &plan, UINT32_MAX, &packed, &error));
    ASSERT_OK(ulpian_plan_fill(&plan, &packed, 1, NULL, &error));
    const ulpian_tensor *t = packed.desc.t;
    buffer buffers[ULPIAN_ROLES] = {0};
    ulpian_desc desc = packed.desc;
    UL_EACH_BIT (role, packed.inputs | packed.outputs) {
        buffers[role] = random_buffer(r, &cpu, &t[role], t[role].dtype);
        desc.t[role] = buffers[role].tensor;
        if (packed.inputs & ULPIAN_BIT(role))
            ASSERT_OK(ulpian_convert(NULL, &desc.t[role], &t[role], &error));
    }
    ASSERT_OK(ulpian_validate(&desc, &moved, &error));

    const ulpian_role large = packed.info->backward ? ULPIAN_DX : ULPIAN_Y;
    assert_same_bounds((const ulpian_problem *[]){&packed, &moved}, large, line);
    assert_passes(&moved, line);
    UL_EACH_BIT (role, packed.outputs)
        ASSERT_OK(ulpian_convert(NULL, &t[role], &desc.t[role], &error));
    assert_passes(&packed, line);
    assert_finds_one_spoilt(r, &moved, large);
    assert_same_in_place(&moved, large, &buffers[ULPIAN_X]);

    UL_EACH_BIT (role, packed.inputs | packed.outputs)
        buffer_free(&buffers[role]);
    ul_blocks_free(&blocks);
}

START_TEST(a_norm_does_not_depend_on_its_layout) {
    rng r = {_i};
    for (int round = 0; round < 12; round++) {
        char *line = random_line(&r, FORMS[_i]);
        try_layout(&r, line);
        free(line);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("bricks");
    TCase *tests = tcase_create("cpu");
    tcase_add_loop_test(tests, a_norm_does_not_depend_on_its_layout, 0, UL_COUNT(FORMS));
    suite_add_tcase(suite, tests);
    return suite;
}
