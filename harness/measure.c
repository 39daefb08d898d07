#include "harness/measure.h"

#include "harness/util.h"

#include <math.h>

enum {
    LARGE_OUTPUT = 1024,  /* elements */
    MANY_GROUPS = 32,     /* the elements of a norm's group share their statistics, and so their luck */
    SMALL_CASE = 1 << 20, /* multiplications; a larger case gets one fixed seed */
    FIXED_SEEDS = 4,
    CHUNK = 1 << 18 /* elements that are copied to the host at a time */
};

/* An output that uses this much of its bound may well fail on other data. */
#define CLOSE_RATIO 0.4

static const ul_error_size NO_ERROR = {.gain = 1};

/* Long doubles, as the square of a large f64 overflows a double. */
typedef struct {
    long double error_squares, got_squares, reference_squares;
    int64_t finite, special; /* pairs that are finite, and that differ with NaN or an infinity in them */
} error_sums;

static void add_pair(error_sums *sums, long double got, long double reference) {
    if (!isfinite(got) || !isfinite(reference)) {
        sums->special += got != reference && !(isnan(got) && isnan(reference));
        return;
    }
    sums->finite++;
    sums->error_squares += (got - reference) * (got - reference);
    sums->got_squares += got * got;
    sums->reference_squares += reference * reference;
}

/* Both tensors are packed, and of one type. */
static ulpian_status add_tensors(const ulpian_device *device, const ulpian_tensor *got,
                                 const ulpian_tensor *reference, error_sums *sums, ulpian_error *error) {
    static double buffers[2][CHUNK];
    const ulpian_tensor g = {.data = buffers[0], .dtype = got->dtype};
    const ulpian_tensor r = {.data = buffers[1], .dtype = got->dtype};
    const size_t size = ulpian_dtype_size(got->dtype), elements = (size_t)ulpian_tensor_elements(got);
    for (size_t start = 0; start < elements; start += CHUNK) {
        const size_t count = elements - start < CHUNK ? elements - start : CHUNK;
        UL_TRY(ulpian_memcpy(device, g.data, (char *)got->data + start * size, count * size, error));
        UL_TRY(ulpian_memcpy(device, r.data, (char *)reference->data + start * size, count * size, error));
        for (int64_t i = 0; i < (int64_t)count; i++)
            add_pair(sums, ulpian_load(&g, i), ulpian_load(&r, i));
    }
    return ULPIAN_OK;
}

static ulpian_status allocate_packed(const ulpian_device *device, const ulpian_tensor *like,
                                     ulpian_tensor *packed, ulpian_error *error) {
    *packed = ulpian_tensor_packed(NULL, like->dtype, like->rank, like->dims, ULPIAN_ROW_MAJOR);
    const size_t bytes = (size_t)ulpian_tensor_elements(like) * ulpian_dtype_size(like->dtype);
    return ulpian_alloc(device, bytes, &packed->data, error);
}

static ulpian_status add_output(const ul_trial *trial, ulpian_role role, const ulpian_tensor *reference,
                                error_sums *sums, ulpian_error *error) {
    const ulpian_device *device = &trial->options.device;
    const ulpian_tensor *output = &trial->judged->desc.t[role];
    const int64_t special_before = sums->special;
    ulpian_tensor got;
    UL_TRY(allocate_packed(device, output, &got, error));
    ulpian_status status = ulpian_convert(device, &got, output, error);
    if (status == ULPIAN_OK) status = add_tensors(device, &got, reference, sums, error);
    ulpian_free(device, got.data);

    /* The check allows some, such as NaN for an infinity. One that it refuses is the worst element. */
    const ulpian_output_result *r = &trial->result.outputs[role];
    const bool refused = r->failed && !(isfinite(r->got) && isfinite(r->expected) && isfinite(r->ratio));
    if (!refused && r->verdict != ULPIAN_INCONCLUSIVE) sums->special = special_before;
    return status;
}

/* Adds each output of the run that was judged last to `sums`, which goes by role. */
static ulpian_status add_run(const ul_trial *trial, error_sums *sums, ulpian_error *error) {
    const ulpian_device *device = &trial->options.device;
    const uint32_t outputs = trial->judged->outputs;
    ulpian_desc desc = trial->judged->desc;
    uint32_t allocated = 0;
    ulpian_status status = ULPIAN_OK;
    UL_EACH_BIT (role, outputs) {
        if (status == ULPIAN_OK)
            status = allocate_packed(device, &trial->judged->desc.t[role], &desc.t[role], error);
        if (status == ULPIAN_OK) allocated |= ULPIAN_BIT(role);
    }
    ulpian_problem reference;
    if (status == ULPIAN_OK) status = ulpian_validate(&desc, &reference, error);
    if (status == ULPIAN_OK)
        status = ulpian_reference(&reference, &(ulpian_options){.device = *device}, error);
    UL_EACH_BIT (role, allocated) {
        if (status == ULPIAN_OK) status = add_output(trial, role, &desc.t[role], &sums[role], error);
        ulpian_free(device, desc.t[role].data);
    }
    return status;
}

static ul_error_size size_of(const error_sums *sums) {
    ul_error_size size = NO_ERROR;
    if (sums->special) size.nan = sums->finite ? UL_SOME_NAN : UL_ALL_NAN;
    if (sums->error_squares == 0) return size;
    size.rms = (float)sqrtl(sums->error_squares / sums->reference_squares);
    size.gain = (float)sqrtl(sums->got_squares / sums->reference_squares);
    return size;
}

static ul_error_size worse(ul_error_size a, ul_error_size b) {
    const float gain = a.gain == 0 || b.gain == 0 ? 0 : fmaxf(a.gain, b.gain);
    return (ul_error_size){fmaxf(a.rms, b.rms), gain, a.nan > b.nan ? a.nan : b.nan};
}

/* A failure that cannot be measured is a failure all the same, which no size excuses. */
static ulpian_status give_up(ulpian_status status, ul_facts *facts) {
    for (int i = 0; i < facts->output_count; i++)
        facts->outputs[i].measured = false;
    return status == ULPIAN_NO_MEMORY ? ULPIAN_OK : status;
}

ulpian_status ul_measure_own_run(ul_trial *trial, ul_outcome *outcome, ulpian_error *error) {
    ul_facts *facts = &outcome->facts;
    if (!ul_is_fault(facts->verdict)) return ULPIAN_OK;
    error_sums sums[ULPIAN_ROLES] = {0};
    const ulpian_status status = add_run(trial, sums, error);
    if (status != ULPIAN_OK) return give_up(status, facts);
    const bool few_groups = facts->op != ULPIAN_CONTRACTION && trial->judged->groups.count < MANY_GROUPS;
    for (ul_output_facts *o = facts->outputs; o < facts->outputs + facts->output_count; o++) {
        const ulpian_output_result *r = &trial->result.outputs[o->role];
        o->measured = o->verdict != ULPIAN_PASS || r->ratio > CLOSE_RATIO;
        o->size = size_of(&sums[o->role]);
        if (few_groups) o->size.rms = 0;
        if (r->elements < LARGE_OUTPUT)
            o->size = (ul_error_size){.gain = 1, .nan = o->size.nan ? UL_SOME_NAN : UL_NO_NAN};
    }
    return ULPIAN_OK;
}

/* What the runs on fixed seeds came to. */
typedef struct {
    int runs, faults;
    uint32_t failed, close; /* outputs that did not pass in some run, and that came close to that */
    error_sums sums[ULPIAN_ROLES];
} sample;

static ulpian_status take_sample(ul_trial *trial, bool with_sums, sample *s, ul_outcome *outcome,
                                 ulpian_error *error) {
    *s = (sample){.runs = trial->plan.problem.axes.count <= SMALL_CASE ? FIXED_SEEDS : 1};
    for (int run = 0; run < s->runs; run++) {
        UL_TRY(ul_trial_run_seed(trial, (uint64_t)run + 1, outcome, error));
        s->faults += ul_is_fault(trial->result.verdict);
        UL_EACH_BIT (role, trial->judged->outputs) {
            if (trial->result.outputs[role].verdict != ULPIAN_PASS) s->failed |= ULPIAN_BIT(role);
            if (trial->result.outputs[role].ratio > CLOSE_RATIO) s->close |= ULPIAN_BIT(role);
        }
        if (with_sums) UL_TRY(add_run(trial, s->sums, error));
    }
    return ULPIAN_OK;
}

ulpian_status ul_measure_fixed_seeds(ul_trial *trial, ul_outcome *outcome, ulpian_error *error) {
    ul_facts *facts = &outcome->facts;
    const bool fault = ul_is_fault(facts->verdict);
    const bool large = trial->plan.problem.axes.count > SMALL_CASE;
    if (fault ? ul_lacks_size(facts) : large && facts->ratio <= CLOSE_RATIO) return ULPIAN_OK;

    /* Most cases that passed pass again, and then need no sums. */
    sample s;
    ulpian_status status = take_sample(trial, fault, &s, outcome, error);
    if (status == ULPIAN_OK && !fault && !s.faults) return ULPIAN_OK;
    if (status == ULPIAN_OK && !fault) status = take_sample(trial, true, &s, outcome, error);
    if (status != ULPIAN_OK) return give_up(status, facts);

    facts->intermittent = !fault || (facts->symptom == UL_BAD_VALUES && s.faults < s.runs);
    for (ul_output_facts *o = facts->outputs; o < facts->outputs + facts->output_count; o++) {
        const bool large_output = trial->result.outputs[o->role].elements >= LARGE_OUTPUT;
        const uint32_t counted = s.failed | (large_output ? s.close : 0);
        if (!o->measured) o->size = NO_ERROR;
        if (counted & ULPIAN_BIT(o->role)) o->size = worse(o->size, size_of(&s.sums[o->role]));
        o->measured |= ((s.failed | s.close) & ULPIAN_BIT(o->role)) != 0;
        o->ever_failed = o->verdict != ULPIAN_PASS || s.failed & ULPIAN_BIT(o->role);
    }
    return ULPIAN_OK;
}
