/*
 * A sum's terms have random signs if one of its factors has. Along every line that is summed, such a factor
 * has no drift and no correlation with itself: each of these sums, over the root of its squares, stays near
 * zero.
 */
#include "compare/signs.h"

#include "compare/model.h"
#include "core/text.h"
#include "ref_cpu/cpu.h"

/* Random signs pass this with a probability above 1 - 1.4e-9 (Hoeffding). A constant line of 256 scores 16.
 */
static const double LIMIT = 6.5;

enum { MAX_LAG = 64, STRETCH = 1024, WAYS = 4 };
typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));
static const int LAGS[] = {1, 2, 3, 4, 8, 16, 32, MAX_LAG};
enum { LAG_COUNT = sizeof LAGS / sizeof LAGS[0] };

static uint32_t summed_axes(const ulpian_problem *problem) {
    const bool across_groups =
        problem->info->family == ULPIAN_LAYERNORM || problem->info->family == ULPIAN_RMSNORM;
    return across_groups ? ~problem->reduced : problem->reduced;
}

static int64_t term_count(const ulpian_problem *problem) {
    int64_t terms = 1;
    for (int i = 0; i < problem->axes.rank; i++)
        if (summed_axes(problem) >> i & 1) terms *= problem->axes.axis[i].extent;
    return terms;
}

uint32_t ul_outputs_using_signs(const ulpian_problem *problem) {
    const uint32_t sums =
        problem->outputs & (ULPIAN_BIT(ULPIAN_DSCALE) | ULPIAN_BIT(ULPIAN_DBIAS) | ULPIAN_BIT(ULPIAN_D));
    return sums && problem->axes.count > 0 && term_count(problem) >= UL_LEAST_RANDOM_TERMS ? sums : 0;
}

typedef struct {
    ulpian_dtype dtype;
    const void *data;
    int64_t length;
    bool patterned;
} lines;

UL_FN void read_typed(ulpian_dtype dtype, const void *data, int64_t start, int count, double *to) {
    for (int i = 0; i < count; i++)
        to[i] = ul_finite_or_zero(ul_load(dtype, data, start + i));
}

/* Returns the stretch's length, which zeros bring to a multiple of WAYS. */
static int read_stretch(const lines *all, int64_t start, int64_t done, double *to) {
    int count = (int)ul_lesser(STRETCH, all->length - done);
    switch (all->dtype) {
    case ULPIAN_F64: read_typed(ULPIAN_F64, all->data, start + done, count, to); break;
    case ULPIAN_F32: read_typed(ULPIAN_F32, all->data, start + done, count, to); break;
    case ULPIAN_F16: read_typed(ULPIAN_F16, all->data, start + done, count, to); break;
    default: read_typed(ULPIAN_BF16, all->data, start + done, count, to); break;
    }
    while (count % WAYS)
        to[count++] = 0;
    return count;
}

/* Adds up the products of `line` and `earlier`, or without that the line itself, and their squares. */
UL_FN void add_terms(const double *line, const double *earlier, int count, double *sum, double *squares) {
    pair sums[2] = {{0}}, sums_of_squares[2] = {{0}};
    for (int i = 0; i < count; i += WAYS) {
        for (int half = 0; half < 2; half++) {
            pair term = ((const pair *)&line[i])[half];
            if (earlier) term *= ((const pair *)&earlier[i])[half];
            sums[half] += term;
            sums_of_squares[half] += term * term;
        }
    }
    *sum += (sums[0][0] + sums[0][1]) + (sums[1][0] + sums[1][1]);
    *squares +=
        (sums_of_squares[0][0] + sums_of_squares[0][1]) + (sums_of_squares[1][0] + sums_of_squares[1][1]);
}

static bool line_is_patterned(const lines *all, int64_t start) {
    double window[MAX_LAG + STRETCH];
    double *line = window + MAX_LAG;
    /* Scaled by the largest element, so that fourth powers stay in range. */
    double largest = 0x1p-1000;
    for (int64_t done = 0; done < all->length; done += STRETCH) {
        const int count = read_stretch(all, start, done, line);
#pragma omp simd reduction(max : largest)
        for (int i = 0; i < count; i++)
            largest = ul_max(largest, ul_binade(line[i]));
    }
    memset(window, 0, MAX_LAG * sizeof *window);
    double sums[LAG_COUNT + 1] = {0};
    double squares[LAG_COUNT + 1] = {0};
    for (int64_t done = 0; done < all->length; done += STRETCH) {
        if (done > 0) memcpy(window, window + STRETCH, MAX_LAG * sizeof *window);
        const int count = read_stretch(all, start, done, line);
        for (int i = 0; i < count; i++)
            line[i] *= 1 / largest;
        for (int test = 0; test < LAG_COUNT; test++)
            add_terms(line, line - LAGS[test], count, &sums[test], &squares[test]);
        add_terms(line, NULL, count, &sums[LAG_COUNT], &squares[LAG_COUNT]);
    }
    for (int test = 0; test <= LAG_COUNT; test++)
        if (sums[test] * sums[test] > LIMIT * LIMIT * squares[test]) return true;
    return false;
}

static void test_lines(void *context, ul_task task) {
    lines *all = context;
    for (int64_t i = task.begin; i < task.end && !__atomic_load_n(&all->patterned, __ATOMIC_RELAXED); i++)
        if (line_is_patterned(all, i * all->length))
            __atomic_store_n(&all->patterned, true, __ATOMIC_RELAXED);
}

/* `role` with the summed axes last. False if it is constant along one of them. */
static bool view_by_lines(const ulpian_problem *problem, ulpian_role role, ulpian_tensor *view) {
    *view = (ulpian_tensor){.data = problem->desc.t[role].data, .dtype = problem->desc.t[role].dtype};
    for (unsigned summed = 0; summed <= 1; summed++) {
        for (int i = 0; i < problem->axes.rank; i++) {
            const ulpian_axis *axis = &problem->axes.axis[i];
            if ((summed_axes(problem) >> i & 1) != summed || axis->extent == 1) continue;
            if (axis->stride[role] == 0 && summed) return false;
            if (axis->stride[role] == 0) continue;
            view->dims[view->rank] = axis->extent;
            view->strides[view->rank++] = axis->stride[role];
        }
    }
    return true;
}

static ulpian_status test_factor(const ul_place *place, const ulpian_tensor *view, int64_t length,
                                 bool *random, ulpian_error *error) {
    const int64_t elements = ulpian_tensor_elements(view);
    const size_t bytes = (size_t)elements * ulpian_dtype_size(view->dtype);
    ulpian_tensor packed =
        ulpian_tensor_packed(view->data, view->dtype, view->rank, view->dims, ULPIAN_ROW_MAJOR);
    void *repacked = NULL;
    void *fetched = NULL;
    ulpian_status status = ULPIAN_OK;
    if (!ulpian_tensor_has_layout(view, ULPIAN_ROW_MAJOR)) {
        status = ulpian_alloc(&place->device, bytes, &repacked, error);
        packed.data = repacked;
        if (status == ULPIAN_OK) status = ulpian_convert(&place->device, &packed, view, error);
    }
    if (status == ULPIAN_OK && place->device.gpu) {
        status = ulpian_alloc(NULL, bytes, &fetched, error);
        if (status == ULPIAN_OK) status = ulpian_memcpy(&place->device, fetched, packed.data, bytes, error);
    }
    if (status == ULPIAN_OK) {
        lines all = {view->dtype, fetched ? fetched : packed.data, length, false};
        ul_parallel(ul_task_count(elements / length, (double)elements), elements / length, test_lines, &all);
        *random = !all.patterned;
    }
    ulpian_free(&place->device, repacked);
    ulpian_free(NULL, fetched);
    return status;
}

ulpian_status ul_test_signs(const ul_place *place, const ulpian_problem *problem, bool *random,
                            ulpian_error *error) {
    static const ulpian_role FACTORS[] = {ULPIAN_DY, ULPIAN_B, ULPIAN_A, ULPIAN_B2};
    *random = false;
    for (size_t i = 0; i < sizeof FACTORS / sizeof FACTORS[0] && !*random; i++) {
        ulpian_tensor view;
        if (problem->inputs & ULPIAN_BIT(FACTORS[i]) && view_by_lines(problem, FACTORS[i], &view))
            UL_TRY(test_factor(place, &view, term_count(problem), random, error));
    }
    return ULPIAN_OK;
}
