#include "harness/selftest.h"

#include "harness/util.h"
#include "harness/watch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BATCHNORM "batchnorm.{infer,train,bwd} "
#define LAYERNORM "{layernorm,rmsnorm}.{fwd,bwd} "
#define NORM "{batchnorm.{infer,train,bwd},{layernorm,rmsnorm}.{fwd,bwd}} "
#define MATMUL "contraction eq=bmk,bkn->bmn "
#define TYPES " dtype={f64,f32,f16,bf16}"

static const char *const all_cases[] = {
    /* The reduced axis innermost: groups of every size that has its own kernel, with and without tails. */
    LAYERNORM "x={1031x1,517x3,67x32,33x100,9x768,5x1025,3x4096,3x8200,2x16384,2x40001}" TYPES,
    /* The kept axis innermost, and batchnorm's runs of members. */
    BATCHNORM "x={2x3x1x1,4x5x7x7,3x64x6x6,2x259x3x3,2x4x48x48} layout={nchw,nhwc}" TYPES,
    NORM "x=70x131 layout=column-major" TYPES,
    /* Split reductions: few huge groups, and parameter gradients over very many. */
    LAYERNORM "x={1x1048583,3x300000,70001x5}" TYPES, BATCHNORM "x=8x3x128x129 layout={nchw,nhwc}" TYPES,
    /* The general walk. */
    NORM "x=5x6x37 {pad=3|x.offset=1|x.strides=-444,74,-2|x.strides=0,37,1|x.layout=column-major}" TYPES,
    LAYERNORM "x=3x4x5x6 axis={0,1,2} layout={nchw,nhwc}", NORM "x=0x4x8",
    /* Mixed types, optional tensors and options. */
    NORM "x=4x6x50 {scale.dtype=f16,dtype=f16 scale.dtype=f32,dtype=bf16 scale.dtype=f16,scale=none}",
    "{layernorm.fwd,rmsnorm.fwd,batchnorm.train} x=4x6x50 {dtype=bf16 "
    "y.dtype=f32,y.dtype=f16,bias=none,var=auto}",
    "{layernorm,batchnorm}.bwd x=4x6x50 {mean=none rstd=none,var=auto,dy.dtype=f16,dscale=none dbias=none}",
    BATCHNORM "x=6x5x9 {mode=per-activation|act=relu|act=clamp:-0.5,0.25} dtype={f32,bf16}",
    "batchnorm.train x=6x5x9 running=onnx momentum=0.9",
    NORM "x=4x6x70 data={normal,offset,tiny,large,outliers,constant,exact,subnormal,special,sorted,spike} "
         "dtype={f32,f16}",
    /* Contractions: whole and partial tiles, every operand order, and a split sum. */
    MATMUL "{a=3x5x7 b=3x7x2,a=2x128x64 b=2x64x128,a=2x131x77 b=2x77x259,a=1x2x200003 b=1x200003x3} "
           "beta={0,-0.5}" TYPES,
    "contraction eq={bmk,kmb,mbk},{bkn,nkb}->{bmn,nbm} a=17x17x17 b=17x17x17 dtype={f32,bf16}",
    "contraction {eq=aebf,fdec->abcd a=5x2x3x7 b=7x3x2x4|eq=i,j->ij a=5 b=7|eq=i,i-> a=33 b=33|eq=ij->i "
    "a=5x7|"
    "eq=iij,jk->ik a=4x4x6 b=6x3|eq=ab,bc,cd->ad a=4x6 b=6x5 b2=5x3|eq=mk,kn->mn a=4x0 b=0x3 beta=2}" TYPES,
    MATMUL "a=2x33x70 b=2x70x35 {pad=3,a.dtype=f16 b.dtype=bf16,data={exact,special,sorted,subnormal}}",
    /* Large enough that Hopper takes it by residues. */
    MATMUL "a=1x2560x2560 b=1x2560x2560 dtype=f16", NULL};

typedef struct {
    ul_stage stage;
    ulpian_plan plan;
    ulpian_result on_cpu, on_gpu;
} bench;

static ulpian_status compare_scans(const bench *b, uint32_t roles, const char *what, ulpian_error *error) {
    UL_EACH_BIT (role, roles) {
        ulpian_scan_result gpu, cpu;
        UL_TRY(ulpian_scan(&b->stage.arena.device, 1, &b->stage.judged.desc.t[role], &gpu, error));
        UL_TRY(ulpian_scan(NULL, 1, &b->stage.mirrored.desc.t[role], &cpu, error));
        if (gpu.checksum != cpu.checksum || gpu.poisoned != cpu.poisoned)
            return ulpian_fail(error, ULPIAN_FAILED, "the %s of %s differs from the CPU's", what,
                               ulpian_role_name(role));
    }
    return ULPIAN_OK;
}

static ulpian_status test_reference(bench *b, uint64_t seed, ulpian_error *error) {
    ul_stage *stage = &b->stage;
    ul_stage_measure(stage, &b->plan);
    UL_TRY(ul_stage_place(stage, error));
    UL_TRY(ul_stage_fill(stage, seed, UL_PADDING, error));
    UL_TRY(ul_stage_arm(stage, UL_POISON, UL_PADDING, error));
    UL_TRY(ul_watch_seal(stage, error));
    UL_TRY(ulpian_reference(&stage->given, &(ulpian_options){.device = stage->arena.device}, error));
    ul_traces traces;
    UL_TRY(ul_watch_inspect(stage, seed, &traces, error));
    if (traces.symptom) return ulpian_fail(error, ULPIAN_FAILED, "the GPU reference %s", traces.text);
    UL_TRY(ul_stage_mirror(stage, error));
    UL_TRY(compare_scans(b, stage->judged.inputs | stage->judged.outputs, "checksum", error));

    ulpian_contract exact = {.arithmetic = ULPIAN_F64};
    UL_TRY(ulpian_check(&stage->mirrored, &(ulpian_options){.contract = &exact}, &b->on_cpu, error));
    if (b->on_cpu.verdict == ULPIAN_PASS) return ULPIAN_OK;
    static ul_outcome outcome;
    ul_outcome_judge(&outcome, &stage->mirrored, &b->on_cpu);
    return ulpian_fail(error, ULPIAN_FAILED, "the GPU reference fails the CPU's judgement: %s",
                       outcome.message);
}

static ulpian_status compare_judgements(bench *b, ulpian_error *error) {
    ulpian_options options = {.integer_data = b->plan.integer_data, .random_data = b->plan.random_data};
    UL_TRY(ulpian_check(&b->stage.mirrored, &options, &b->on_cpu, error));
    options.device = b->stage.arena.device;
    UL_TRY(ulpian_check(&b->stage.judged, &options, &b->on_gpu, error));
    UL_EACH_BIT (role, b->stage.judged.outputs) {
        const ulpian_output_result *cpu = &b->on_cpu.outputs[role], *gpu = &b->on_gpu.outputs[role];
        const char *name = ulpian_role_name(role);
        if (cpu->verdict != gpu->verdict || cpu->failed != gpu->failed || cpu->elements != gpu->elements)
            return ulpian_fail(
                error, ULPIAN_FAILED,
                "%s is %s on the GPU, %lld of %lld elements failing, but %s on the CPU, %lld of %lld", name,
                ulpian_verdict_name(gpu->verdict), (long long)gpu->failed, (long long)gpu->elements,
                ulpian_verdict_name(cpu->verdict), (long long)cpu->failed, (long long)cpu->elements);
        size_t index_bytes = b->stage.judged.desc.t[role].rank * sizeof *cpu->index;
        if (cpu->failed == 1 && memcmp(cpu->index, gpu->index, index_bytes) != 0)
            return ulpian_fail(error, ULPIAN_FAILED,
                               "the GPU names another element of %s than the one that is wrong", name);
        if (cpu->failed == 1 && fabs(gpu->bound - cpu->bound) > cpu->bound / 4)
            return ulpian_fail(error, ULPIAN_FAILED,
                               "an element of %s has the bound %g on the GPU and %g on the CPU", name,
                               gpu->bound, cpu->bound);
    }
    return ULPIAN_OK;
}

/* A judge that passed everything would agree on a correct output too. */
static ulpian_status spoil_outputs(bench *b, ulpian_error *error) {
    UL_EACH_BIT (role, b->stage.judged.outputs) {
        const ulpian_tensor *host = &b->stage.mirrored.desc.t[role];
        int64_t elements = ulpian_tensor_elements(host), size = (int64_t)ulpian_dtype_size(host->dtype);
        if (elements == 0) continue;
        int64_t offset = ulpian_tensor_offset(host, elements - 1);
        double value = ulpian_load(host, offset);
        ulpian_store(host, offset, isfinite(value) ? -value - copysign(1000, value) : 1);
        UL_TRY(ulpian_memcpy(&b->stage.arena.device,
                             (char *)b->stage.judged.desc.t[role].data + offset * size,
                             (char *)host->data + offset * size, size, error));
    }
    return ULPIAN_OK;
}

static ulpian_status test_case(bench *b, const char *line, ulpian_error *error) {
    UL_TRY(ulpian_plan_from_line(line, &b->plan, error));
    uint64_t seed = ulpian_plan_seed(&b->plan, 0);
    UL_TRY(test_reference(b, seed, error));
    UL_TRY(compare_judgements(b, error));
    UL_TRY(spoil_outputs(b, error));
    UL_TRY(compare_judgements(b, error));

    /* Saved statistics come from each device's reference, and may differ in the last bit. */
    uint32_t drawn = b->plan.problem.inputs;
    if (b->plan.problem.info->backward)
        drawn &= ~(ULPIAN_BIT(ULPIAN_MEAN) | ULPIAN_BIT(ULPIAN_VAR) | ULPIAN_BIT(ULPIAN_RSTD));
    UL_TRY(ulpian_plan_fill(&b->plan, &b->stage.mirrored, seed, NULL, error));
    return compare_scans(b, drawn, "fill", error);
}

ulpian_status ul_selftest(const ulpian_device *gpu, ul_selftest_listener *listener, void *context,
                          ulpian_error *error) {
    ulpian_case_list *list = ul_need(ulpian_list_new());
    bench *b = ul_need(calloc(1, sizeof *b));
    ulpian_status status = ul_stage_open(&b->stage, gpu, &(ulpian_device){0}, error);
    for (const char *const *products = all_cases; *products && status == ULPIAN_OK; products++)
        status = ulpian_list_add_line(list, *products, error);
    for (size_t i = 0; i < ulpian_list_count(list) && status == ULPIAN_OK; i++) {
        ulpian_error failure;
        const char *line = ulpian_list_line(list, i);
        listener(line, test_case(b, line, &failure) == ULPIAN_OK ? NULL : failure.message, context);
    }
    ul_stage_close(&b->stage);
    free(b);
    ulpian_list_free(list);
    return status;
}
