/*
 * Ulpian as a library in a test of your own: fill the inputs, run a kernel, judge what it wrote.
 *
 *     cc check_layernorm.c -o check_layernorm $(pkg-config --cflags --libs ulpian) -lm
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <ulpian/ulpian.h>

enum { ROWS = 64, WIDTH = 96 };
static float x[ROWS][WIDTH], y[ROWS][WIDTH];

/* Right when `divisor` is WIDTH. */
static void layernorm(float divisor, float eps) {
    for (int row = 0; row < ROWS; row++) {
        float sum = 0, squares = 0;
        for (int i = 0; i < WIDTH; i++)
            sum += x[row][i];
        const float mean = sum / WIDTH;
        for (int i = 0; i < WIDTH; i++)
            squares += (x[row][i] - mean) * (x[row][i] - mean);
        for (int i = 0; i < WIDTH; i++)
            y[row][i] = (x[row][i] - mean) / sqrtf(squares / divisor + eps);
    }
}

static ulpian_error error;

static void require(ulpian_status status) {
    if (status == ULPIAN_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(2);
}

static ulpian_verdict judge(const ulpian_problem *problem, const char *label, float divisor) {
    layernorm(divisor, (float)problem->desc.eps);
    ulpian_result result;
    require(ulpian_check(problem, NULL, &result, &error));
    require(ulpian_require_judged(&result, &error));
    printf("%s: %s, worst error %.2g of its bound\n", label, ulpian_verdict_name(result.verdict),
           result.outputs[ULPIAN_Y].ratio);
    return result.verdict;
}

int main(void) {
    const int64_t dims[] = {ROWS, WIDTH};
    ulpian_desc desc;
    ulpian_desc_init(&desc, ULPIAN_LAYERNORM_FWD);
    desc.t[ULPIAN_X] = ulpian_tensor_packed(x, ULPIAN_F32, 2, dims, ULPIAN_ROW_MAJOR);
    desc.t[ULPIAN_Y] = ulpian_tensor_packed(y, ULPIAN_F32, 2, dims, ULPIAN_ROW_MAJOR);
    ulpian_problem problem;
    require(ulpian_validate(&desc, &problem, &error));
    const ulpian_fill_spec data = {.distribution = ULPIAN_NORMAL, .seed = 1, .spread = 1};
    require(ulpian_fill(NULL, &desc.t[ULPIAN_X], &data, &error));

    const ulpian_verdict right = judge(&problem, "variance over n", WIDTH);
    const ulpian_verdict faulty = judge(&problem, "variance over n - 1", WIDTH - 1);
    return right == ULPIAN_PASS && faulty != ULPIAN_PASS ? 0 : 1;
}
