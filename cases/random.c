/* The fuzzer's cases. Each choice is mostly the plain one, so that real libraries accept many of them. */
#include "cases/language.h"
#include "cases/text.h"
#include "core/geometry.h"

#include <math.h>
#include <string.h>

enum { MAX_MODES = 8 };

typedef struct {
    uint64_t key, count;
} dice;

static uint64_t roll(dice *d) {
    return ul_hash_pair(d->key, d->count++);
}

static int below(dice *d, int64_t limit) {
    return (int)(roll(d) % (uint64_t)limit);
}

static bool one_in(dice *d, int odds) {
    return below(d, odds) == 0;
}

#define PICK(d, type, ...) (((const type[]){__VA_ARGS__})[below(d, UL_LENGTH(((const type[]){__VA_ARGS__})))])

static void shuffle(dice *d, int *items, int count) {
    for (int i = count - 1; i > 0; i--) {
        const int j = below(d, i + 1), item = items[i];
        items[i] = items[j];
        items[j] = item;
    }
}

static ulpian_dtype random_dtype(dice *d) {
    return PICK(d, ulpian_dtype, ULPIAN_F32, ULPIAN_F32, ULPIAN_F32, ULPIAN_F16, ULPIAN_F16, ULPIAN_BF16,
                ULPIAN_BF16, ULPIAN_F64);
}

/* Extents whose product is at most 2^bits, often at or beside a power of two, where tails begin. */
static void random_extents(dice *d, int bits, int count, int64_t *extents) {
    int order[MAX_MODES];
    for (int i = 0; i < count; i++)
        order[i] = i;
    shuffle(d, order, count);
    int64_t room = INT64_C(1) << bits;
    for (int i = 0; i < count; i++) {
        const int left = 63 - __builtin_clzll((uint64_t)room), fair = left / (count - i);
        const int64_t power = INT64_C(1) << (one_in(d, 4) ? below(d, left + 1) : fair);
        int64_t extent = one_in(d, 3) ? power + below(d, 3) - 1 : power / 2 + 1 + below(d, power);
        if (extent < 1 || one_in(d, 16)) extent = 1;
        extents[order[i]] = extent < room ? extent : room;
        room /= extents[order[i]];
    }
    if (count > 0 && one_in(d, 100)) extents[order[0]] = 0;
}

static int random_bits(dice *d) {
    return one_in(d, 64) ? 13 + below(d, 5) : 4 + below(d, 9);
}

static void random_norm(dice *d, ulpian_case *c) {
    const bool batchnorm = ul_key_applies(c->op, UL_KEY_MODE);
    ulpian_case_tensor *x = &c->t[ULPIAN_X];
    x->has_shape = true;
    x->rank = one_in(d, 10) ? 1 + below(d, 8)
              : batchnorm   ? PICK(d, int, 2, 3, 4, 4, 4, 5)
                            : PICK(d, int, 2, 2, 2, 3, 4, 5);
    random_extents(d, random_bits(d), x->rank, x->dims);
    c->axis = one_in(d, 3) ? below(d, x->rank) : -1;
    if (one_in(d, 3)) c->eps = PICK(d, double, 1e-6, 1e-6, 1e-3, 1e-12, 0.1, 0);
    if (one_in(d, 2)) c->momentum = PICK(d, double, 0.9, 0.5, 0.01, 1, 0);
    if (one_in(d, 4)) c->running = ULPIAN_RUNNING_ONNX;
    if (one_in(d, 6)) c->mode = ULPIAN_PER_ACTIVATION;
    if (one_in(d, 5)) c->act = one_in(d, 2) ? ULPIAN_ACT_RELU : ULPIAN_ACT_CLAMP;
    c->low = PICK(d, double, 0, -1, -0.25);
    c->high = PICK(d, double, 6, 1, 0.5);
    if (one_in(d, 2)) c->t[ULPIAN_SCALE].dtype = ULPIAN_F32;

    const ulpian_op_info *info = ulpian_op_get(c->op);
    const bool some_absent = one_in(d, 3);
    for (ulpian_role role = 0; some_absent && role < ULPIAN_ROLES; role++) {
        if (!ul_is_large(role) && !(info->required & ULPIAN_BIT(role)) && one_in(d, 3))
            c->t[role].presence = ULPIAN_ABSENT;
    }
    if (info->backward && one_in(d, 20)) c->t[ULPIAN_DX].presence = ULPIAN_ABSENT;
    if (one_in(d, 5))
        c->t[c->op == ULPIAN_BATCHNORM_INFER ? ULPIAN_RSTD : ULPIAN_VAR].presence = ULPIAN_PRESENT;
}

/* Writes the labels of the modes in `set`, in any order, after those under "...". */
static void put_term(dice *d, ul_writer *eq, uint32_t set, int dotted, const int64_t *extents,
                     ulpian_case_tensor *t) {
    int modes[MAX_MODES + 1], count = 0;
    for (int mode = 0; mode < MAX_MODES; mode++) {
        if (set >> mode & 1) modes[count++] = mode;
    }
    if (t && count > dotted && one_in(d, 25)) { /* a diagonal */
        modes[count] = modes[dotted + below(d, count - dotted)];
        count += extents[modes[count]] <= 16;
    }
    shuffle(d, modes + dotted, count - dotted);
    if (dotted) ul_put(eq, "...");
    for (int i = dotted; i < count; i++)
        ul_put_bytes(eq, &"bmnkijpq"[modes[i]], 1);
    if (!t) return;

    const int dropped = one_in(d, 4) ? below(d, dotted + 1) : 0;
    t->has_shape = true;
    t->rank = count - dropped;
    for (int i = dropped; i < count; i++)
        t->dims[i - dropped] = i < dotted && one_in(d, 5) ? 1 : extents[modes[i]];
}

static void random_contraction(dice *d, ulpian_case *c) {
    enum { A = 1, B = 2, B2 = 4, OUT = 8 };
    static const int matmul[] = {A | B | OUT, A | OUT, B | OUT, A | B};
    const int factors = PICK(d, int, 2, 2, 2, 2, 2, 2, 1, 3), all = (1 << factors) - 1;
    const bool plain = factors == 2 && !one_in(d, 4);
    const int modes = plain && !one_in(d, 3) ? UL_LENGTH(matmul) : (plain ? 5 : 1) + below(d, plain ? 4 : 6);
    const bool batched = one_in(d, 2);
    const int dotted = batched && one_in(d, 4) ? 1 + (!plain && modes > 1) : 0;

    uint32_t sets[4] = {0}; /* the modes of a, b, b2 and d */
    int64_t extents[MAX_MODES];
    random_extents(d, random_bits(d) + 3, modes, extents);
    for (int mode = plain && !batched; mode < modes; mode++) {
        int users = plain ? matmul[mode < UL_LENGTH(matmul) ? mode : below(d, UL_LENGTH(matmul))]
                          : (1 + below(d, all)) | below(d, 2) * OUT;
        if (mode < dotted) users = all | OUT;
        for (int i = 0; i < UL_LENGTH(sets); i++)
            sets[i] |= (uint32_t)(users >> i & 1) << mode;
    }
    ul_writer eq = ul_writer_on(c->eq, sizeof c->eq);
    for (int i = 0; i < factors; i++) {
        if (i > 0) ul_put(&eq, ",");
        put_term(d, &eq, sets[i], dotted, extents, &c->t[ULPIAN_A + i]);
    }
    if (!one_in(d, 30)) {
        ul_put(&eq, "->");
        put_term(d, &eq, sets[3], dotted, extents, NULL);
    }
    if (one_in(d, 3)) c->alpha = PICK(d, double, 2, -1, 0.125, 0.3, -1.7, 0);
    if (one_in(d, 3)) c->beta = PICK(d, double, 1, 1, -0.5, 0.7, 4);
    if (c->beta == 0 && one_in(d, 3)) c->t[ULPIAN_C].presence = ULPIAN_ABSENT;
}

/* Axes in any order, with gaps and reversals; an input may also repeat its elements. */
static void random_strides(dice *d, const ulpian_tensor *shape, bool input, ulpian_case_tensor *t) {
    int order[ULPIAN_MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        order[i] = shape->rank - 1 - i;
    if (one_in(d, 2)) shuffle(d, order, shape->rank);
    int64_t stride = one_in(d, 6) ? 2 + below(d, 2) : 1;
    t->stride_count = shape->rank;
    for (int i = 0; i < shape->rank; i++) {
        const int64_t extent = shape->dims[order[i]];
        int64_t *chosen = &t->strides[order[i]];
        *chosen = one_in(d, 8) ? -stride : stride;
        if (extent == 1 && one_in(d, 2)) *chosen = PICK(d, int64_t, 0, 1, -7, 1000003, INT64_C(1) << 33);
        if (input && one_in(d, 10)) *chosen = one_in(d, 3) ? 1 : 0;
        if (extent > 1) stride = stride * extent + (one_in(d, 3) ? 1 + below(d, 8) : 0);
    }
}

static void random_data(dice *d, ulpian_data *data) {
    data->kind = ULPIAN_DATA_UNIFORM + below(d, ULPIAN_DATA_KINDS - ULPIAN_DATA_UNIFORM);
    data->has_parameter = data->kind == ULPIAN_DATA_OFFSET && one_in(d, 2);
    if (data->has_parameter) data->parameter = PICK(d, double, 3, 30, -300, 1e4);
    if (data->kind == ULPIAN_DATA_PERIODIC)
        *data = (ulpian_data){data->kind, true, PICK(d, double, 2, 2, 3, 4, 5, 7, 12, 32, 96, 256)};
}

/* Varies the tensors of a valid case one by one. */
static void vary_tensors(dice *d, const ulpian_problem *problem, ulpian_case *c) {
    const bool types = one_in(d, 5), strides = one_in(d, 3), offsets = one_in(d, 5), data = one_in(d, 10);
    const bool in_place = one_in(d, problem->desc.beta != 0 ? 2 : 8);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        if (!((problem->inputs | problem->outputs) & ULPIAN_BIT(role))) continue;
        ulpian_case_tensor *t = &c->t[role];
        const bool input = problem->inputs & ULPIAN_BIT(role);
        for (ulpian_role over = 0; in_place && over < role; over++) {
            if (!(problem->inputs & ULPIAN_BIT(over)) || !ul_may_replace(role, over)) continue;
            if (!t->in_place || one_in(d, 2)) t->over = over;
            t->in_place = true;
        }
        if (t->in_place) continue;
        const bool statistic = ulpian_role_get_kind(role) == ULPIAN_STATISTIC;
        if (types && one_in(d, statistic ? 6 : 2)) t->dtype = random_dtype(d);
        if (strides && one_in(d, ul_is_large(role) ? 2 : 6))
            random_strides(d, &problem->desc.t[role], input, t);
        if (offsets && one_in(d, 2)) t->offset = PICK(d, int64_t, 1, 1, 2, 3, 4, 7);
        if (data && input && !statistic && one_in(d, 3)) random_data(d, &t->data);
    }
}

static bool try_case(dice *d, ulpian_case *c, ulpian_plan *plan) {
    const int op = below(d, ULPIAN_OPS + 2);
    ulpian_case_init(c, op < ULPIAN_OPS ? (ulpian_op)op : ULPIAN_CONTRACTION);
    c->dtype = random_dtype(d);
    c->layout = PICK(d, ulpian_layout, ULPIAN_ROW_MAJOR, ULPIAN_ROW_MAJOR, ULPIAN_ROW_MAJOR,
                     c->op == ULPIAN_CONTRACTION ? ULPIAN_COLUMN_MAJOR : ULPIAN_CHANNEL_LAST);
    if (one_in(d, 12)) c->pad = 1 + below(d, 16);
    if (!one_in(d, 3)) random_data(d, &c->data);
    c->has_seed = true;
    c->seed = roll(d) >> 32;
    (c->op == ULPIAN_CONTRACTION ? random_contraction : random_norm)(d, c);

    if (ulpian_case_resolve(c, plan, NULL) != ULPIAN_OK || !plan->problem.outputs) return false;
    vary_tensors(d, &plan->problem, c);
    /* Parsing the line back drops what was set above but does not apply. */
    return ulpian_case_resolve(c, plan, NULL) == ULPIAN_OK &&
           ulpian_case_parse(plan->line, c, NULL) == ULPIAN_OK;
}

void ulpian_case_random(uint64_t seed, uint64_t index, ulpian_case *c) {
    dice d = {.key = ul_hash_pair(seed, index)};
    ulpian_plan plan;
    while (!try_case(&d, c, &plan)) {
    }
}
