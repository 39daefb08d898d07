/* All 65,536 values of each 16-bit type, and the ties between them, through every conversion. */
#include "tests/oracle/ties.h"

#include <float.h>
#include <math.h>

static bool same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static ulpian_tensor row(void *data, ulpian_dtype dtype, int64_t count) {
    return ulpian_tensor_packed(data, dtype, 1, &count, ULPIAN_ROW_MAJOR);
}

static ulpian_tensor every_pattern(ulpian_dtype dtype) {
    static uint16_t patterns[PATTERNS];
    for (int bits = 0; bits < PATTERNS; bits++)
        patterns[bits] = (uint16_t)bits;
    return row(patterns, dtype, PATTERNS);
}

START_TEST(the_decoder_knows_its_landmarks) {
    ck_assert(decode(ULPIAN_F16, 0x3C00) == 1 && decode(ULPIAN_F16, 0x7BFF) == 65504);
    ck_assert(decode(ULPIAN_F16, 0x8001) == -0x1p-24 && decode(ULPIAN_F16, 0xFC00) == -INFINITY);
    ck_assert(decode(ULPIAN_BF16, 0x3F80) == 1 && decode(ULPIAN_BF16, 0x7F7F) == 0x1.FEp127);
    ck_assert(decode(ULPIAN_BF16, 0x0001) == 0x1p-133 && isnan(decode(ULPIAN_BF16, 0x7F81)));
}
END_TEST

START_TEST(every_pattern_loads_exactly) {
    static double wide[PATTERNS];
    static float single[PATTERNS];
    const ulpian_tensor all = every_pattern(_i);
    const ulpian_tensor f64 = row(wide, ULPIAN_F64, PATTERNS), f32 = row(single, ULPIAN_F32, PATTERNS);
    ulpian_error error;
    ASSERT_OK(ulpian_convert(NULL, &f64, &all, &error));
    ASSERT_OK(ulpian_convert(NULL, &f32, &all, &error));
    for (int bits = 0; bits < PATTERNS; bits++) {
        const double value = decode(_i, bits);
        if (!same(ulpian_load(&all, bits), value) || !same(wide[bits], value) || !same(single[bits], value))
            ck_abort_msg("%s 0x%04x is not read as %a", ulpian_dtype_name(_i), bits, value);
    }
}
END_TEST

START_TEST(a_copy_keeps_every_bit) {
    static uint16_t copy[PATTERNS];
    const ulpian_tensor all = every_pattern(_i);
    ulpian_tensor reversed = row(copy + PATTERNS - 1, _i, PATTERNS);
    reversed.strides[0] = -1;
    ulpian_error error;
    ASSERT_OK(ulpian_convert(NULL, &reversed, &all, &error));
    for (int bits = 0; bits < PATTERNS; bits++)
        if (copy[PATTERNS - 1 - bits] != bits) ck_abort_msg("0x%04x changed", bits);
}
END_TEST

START_TEST(round_and_store_go_to_nearest_even) {
    const tie_table *table = ties(_i, ULPIAN_F64);
    uint16_t stored;
    const ulpian_tensor one = row(&stored, _i, 1);
    for (int64_t i = 0; i < table->count; i++) {
        ulpian_store(&one, 0, table->value[i]);
        if (stored != table->bits[i] || !same(ulpian_round(_i, table->value[i]), decode(_i, table->bits[i])))
            ck_abort_msg("%a does not become %s 0x%04x", table->value[i], ulpian_dtype_name(_i),
                         table->bits[i]);
    }
}
END_TEST

START_TEST(tensors_round_once) {
    assert_ties_round_once(&(ulpian_device){0}, _i);
}
END_TEST

START_TEST(the_two_types_round_to_each_other) {
    static uint16_t converted[PATTERNS];
    const ulpian_dtype other = _i == ULPIAN_F16 ? ULPIAN_BF16 : ULPIAN_F16;
    const ulpian_tensor all = every_pattern(_i), to = row(converted, other, PATTERNS);
    ulpian_error error;
    ASSERT_OK(ulpian_convert(NULL, &to, &all, &error));
    for (int bits = 0; bits < PATTERNS; bits++)
        if (!same(decode(other, converted[bits]), ulpian_round(other, decode(_i, bits))))
            ck_abort_msg("%s 0x%04x became 0x%04x", ulpian_dtype_name(_i), bits, converted[bits]);
}
END_TEST

START_TEST(ulp_is_the_gap_above) {
    for (int bits = 0; isfinite(decode(_i, bits + 1)); bits++) {
        const double value = decode(_i, bits), gap = decode(_i, bits + 1) - value;
        if (ulpian_ulp(_i, value) != gap || ulpian_ulp(_i, -value - gap / 2) != gap)
            ck_abort_msg("the ulp of %s at %a is not %a", ulpian_dtype_name(_i), value, gap);
    }
}
END_TEST

START_TEST(extremes_saturate_and_nan_stays) {
    /* A NaN whose payload lies wholly in the bits that narrowing drops. */
    const union {
        uint64_t bits;
        double value;
    } faint = {UINT64_C(0x7FF0000000000001)};
    double values[] = {DBL_MAX, -1e39, INFINITY, -INFINITY, DBL_MIN, -0x1p-1074, NAN, faint.value};
    const double rounded[] = {INFINITY, -INFINITY, INFINITY, -INFINITY, 0, -0.0, NAN, NAN};
    float narrow[8];
    const ulpian_tensor from = row(values, ULPIAN_F64, 8), to = row(narrow, _i, 8);
    ulpian_error error;
    ASSERT_OK(ulpian_convert(NULL, &to, &from, &error));
    for (int i = 0; i < 8; i++) {
        ck_assert_msg(same(ulpian_load(&to, i), rounded[i]), "convert of %a", values[i]);
        ck_assert_msg(same(ulpian_round(_i, values[i]), rounded[i]), "round of %a", values[i]);
        ulpian_store(&to, 0, values[i]);
        ck_assert_msg(same(ulpian_load(&to, 0), rounded[i]), "store of %a", values[i]);
    }
}
END_TEST

/* Long runs go through vector code of their own. */
START_TEST(a_long_run_is_stored_as_each_element_is) {
    static const uint64_t FRACTIONS[] = {0, 1, UINT64_C(1) << 28, UINT64_C(1) << 51, (UINT64_C(1) << 52) - 1};
    enum { KINDS = sizeof FRACTIONS / sizeof *FRACTIONS, COUNT = 4096 * KINDS }; /* every sign and exponent */
    static double values[COUNT];
    static uint16_t together[COUNT], alone[COUNT];
    const ulpian_tensor from = row(values, ULPIAN_F64, COUNT), to = row(together, _i, COUNT),
                        single = row(alone, _i, COUNT);
    for (int i = 0; i < COUNT; i++) {
        const uint64_t bits = (uint64_t)(i / KINDS) << 52 | FRACTIONS[i % KINDS];
        memcpy(&values[i], &bits, sizeof bits);
        ulpian_store(&single, i, values[i]);
    }
    ulpian_error error;
    ASSERT_OK(ulpian_convert(NULL, &to, &from, &error));
    for (int i = 0; i < COUNT; i++)
        if (together[i] != alone[i])
            ck_abort_msg("%a became 0x%04x, not 0x%04x", values[i], together[i], alone[i]);
}
END_TEST

START_TEST(f32_rounds_as_the_hardware_does) {
    for (int exponent = -155; exponent <= 128; exponent++)
        for (int quarters = -8; quarters <= 8; quarters++) {
            const double value = ldexp(1 + quarters * 0x1p-25, exponent);
            if (!same(ulpian_round(ULPIAN_F32, value), (float)value)) ck_abort_msg("%a", value);
        }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("rounding");
    TCase *tests = tcase_create("cpu");
    tcase_add_test(tests, the_decoder_knows_its_landmarks);
    tcase_add_test(tests, f32_rounds_as_the_hardware_does);
    tcase_add_loop_test(tests, extremes_saturate_and_nan_stays, ULPIAN_F32, ULPIAN_BF16 + 1);
    const TTest *const by_type[] = {every_pattern_loads_exactly,
                                    a_copy_keeps_every_bit,
                                    round_and_store_go_to_nearest_even,
                                    tensors_round_once,
                                    the_two_types_round_to_each_other,
                                    ulp_is_the_gap_above,
                                    a_long_run_is_stored_as_each_element_is};
    for (size_t i = 0; i < sizeof by_type / sizeof by_type[0]; i++)
        tcase_add_loop_test(tests, by_type[i], ULPIAN_F16, ULPIAN_BF16 + 1);
    suite_add_tcase(suite, tests);
    return suite;
}
