/*
 * A contraction as a batch of matrix products. A unit of work takes one block of d, a box of m by a box of n,
 * through the boxes of K. Where the blocks are few, K is cut into splits too, whose sums are added in order.
 */
#include "core/contraction_formulas.h"
#include "core/interrupt.h"
#include "ref_cpu/block.h"
#include "ref_cpu/box.h"

#include <stdlib.h>

enum { ENOUGH_UNITS = 16, LEAST_SPLIT = 1024 };

typedef struct {
    ul_block_sums sums;
    union {
        struct {
            ul_side left, right;
            UL_ALIGNED double size[SIDE_ROOM];
        };
        struct { /* once the sums are complete */
            UL_ALIGNED double got[BLOCK_ROOM];
            UL_ALIGNED double c[BLOCK_ROOM];
        };
    };
} workspace;

typedef struct {
    const ul_job *job;
    ul_boxes m, n, k;
    int64_t blocks, splits;
    double *partial;   /* by block and split: the sums, then the squares */
    ul_tally *tallies; /* by task */
    bool out_of_memory;
} product;

typedef struct {
    ul_box m, n;
    int64_t offset[ULPIAN_ROLES]; /* at the start of K */
} block;

static void cut_side(ul_boxes *boxes, const ulpian_space *space, ulpian_role factor, bool factor_is_larger,
                     int limit) {
    ul_cut_boxes(boxes, space, factor_is_larger ? factor : ULPIAN_D, factor_is_larger ? ULPIAN_D : factor,
                 limit);
}

static void cut(product *p) {
    const ul_job *job = p->job;
    const int64_t m = job->m.count, n = job->n.count, depth = job->members.count;
    ul_cut_boxes(&p->k, &job->members, m >= n ? ULPIAN_A : ULPIAN_B, m >= n ? ULPIAN_B : ULPIAN_A, DEPTH);

    const int thin = ul_whole_rows((int)ul_lesser(ul_lesser(m, n), BLOCK));
    const int room = (int)ul_lesser(ul_lesser(BLOCK_ROOM / thin, SIDE_ROOM / p->k.size - LANES), LONGEST);
    const int wide = room - room % LANES;
    cut_side(&p->m, &job->m, ULPIAN_A, depth > n, m < n ? thin : wide);
    cut_side(&p->n, &job->n, ULPIAN_B, depth > m, m < n ? wide : thin);
    p->blocks = job->batch.count * p->m.count * p->n.count;
    p->splits = ul_greater(ul_lesser(ENOUGH_UNITS / p->blocks, depth / LEAST_SPLIT), 1);
}

static void find_block(const product *p, int64_t index, block *b) {
    const int64_t row = index / p->n.count;
    ul_box_at(&p->n, index % p->n.count, &b->n);
    ul_box_at(&p->m, row % p->m.count, &b->m);
    for (ulpian_role role = ULPIAN_A; role <= ULPIAN_D; role++)
        b->offset[role] = ulpian_offset(&p->job->batch, role, row / p->m.count) + ul_box_offset(&b->m, role) +
                          ul_box_offset(&b->n, role);
}

/* A block at a box of K, and the one that follows it. */
typedef struct {
    const block *block, *next_block;
    ul_box k, next_k;
} step;

static void read_factor(const ul_job *job, const step *s, ulpian_role role, const ul_side *side, double *to) {
    const int pitch = ul_value_pitch(side);
    const int64_t offset = s->block->offset[role] + ul_box_offset(&s->k, role);
    const ul_matrix matrix = {&s->k, role == ULPIAN_A ? &s->block->m : &s->block->n,
                              role,  offset,
                              pitch, s->next_block->offset[role] + ul_box_offset(&s->next_k, role) - offset};
    for (int p = 0; p < s->k.size && side->count % LANES; p++)
        memset(&to[p * pitch + side->count - side->count % LANES], 0, LANES * sizeof *to);
    ul_read_matrix(job->port[role].dtype, job->port[role].data, &matrix, to);
}

/* `size` is room for the factors' sizes, where those are not simply their values. */
static void pack(const ul_job *job, const step *s, ulpian_role role, ul_side *side, double *size) {
    side->count = role == ULPIAN_A ? s->block->m.size : s->block->n.size;
    read_factor(job, s, role, side, side->value);
    const bool paired = role == ULPIAN_B && ul_present(&job->port[ULPIAN_B2]);
    const bool plain = !paired && job->model.fragile == 0;
    if (paired) read_factor(job, s, ULPIAN_B2, side, size);
    const ul_model model = job->model;
    for (int p = 0; p < s->k.size && !plain; p++) {
        double *values = &side->value[(ptrdiff_t)p * ul_value_pitch(side)];
        double *sizes = &size[(ptrdiff_t)p * ul_value_pitch(side)];
        const int count = ul_whole_rows(side->count);
        for (int i = 0; paired && i < count; i++) {
            const double partner = sizes[i];
            sizes[i] = ul_factor_size(&model, values[i]) * ul_factor_size(&model, partner);
            values[i] *= partner;
        }
        for (int i = 0; !paired && i < count; i++)
            sizes[i] = ul_factor_size(&model, values[i]);
    }
    if (job->bounded) ul_scale_squares(side, plain ? side->value : size, s->k.size);
}

/* Takes the padding out of the rows. */
static void close_gaps(const block *b, double *sums) {
    const ptrdiff_t n = b->n.size, pitch = ul_whole_rows(b->n.size);
    for (int row = 1; row < b->m.size && n < pitch; row++)
        memmove(&sums[row * n], &sums[row * pitch], (size_t)n * sizeof *sums);
}

/* Leaves the split's sums in the workspace, with no gaps between the rows. */
static void multiply_split(const product *p, workspace *w, const block *b, const block *next, int64_t split) {
    const int64_t first = p->k.count * split / p->splits, end = p->k.count * (split + 1) / p->splits;
    step s = {.block = b};
    for (int64_t k = first; k < end && !ul_interrupted(); k++) {
        s.next_block = k + 1 < p->k.count ? b : next;
        ul_box_at(&p->k, k, &s.k);
        ul_box_at(&p->k, k + 1 < p->k.count ? k + 1 : 0, &s.next_k);
        pack(p->job, &s, ULPIAN_A, &w->left, w->size);
        pack(p->job, &s, ULPIAN_B, &w->right, w->size);
        ul_multiply_sides(&w->left, &w->right, s.k.size, p->job->bounded, k == first, &w->sums);
    }
    close_gaps(b, w->sums.sum);
    if (p->job->bounded) close_gaps(b, w->sums.squares);
}

static ul_matrix matrix_of(const block *b, const block *next, ulpian_role role) {
    return (ul_matrix){&b->m, &b->n, role, b->offset[role], b->n.size, next->offset[role] - b->offset[role]};
}

typedef struct {
    const ul_matrix *matrix;
    int first, count;
} stretch;

static void locate(const void *place, int64_t *offsets) {
    const stretch *s = place;
    ul_locate_matrix(s->matrix, s->first, s->count, offsets);
}

/* Turns sums into values, and squares into bounds. */
UL_FN void contract(const ul_model *given, bool bounded, int count, double *sum, double *squares,
                    const double *c) {
    const ul_model model = *given;
    EACH (i, count) {
        const double square = bounded ? squares[i] : 0;
        const ul_estimate d = ul_contract(&model, sum[i], square, ul_root(square), c[i]);
        sum[i] = d.value;
        if (bounded) squares[i] = d.bound;
    }
}

static void finish(const ul_job *job, workspace *w, const block *b, const block *next, ul_tally *tally) {
    static const UL_ALIGNED double NO_C[TILE];
    const ul_port *c = &job->port[ULPIAN_C], *d = &job->port[ULPIAN_D];
    const ul_matrix c_matrix = matrix_of(b, next, ULPIAN_C), d_matrix = matrix_of(b, next, ULPIAN_D);
    const int size = b->m.size * b->n.size;
    if (ul_present(c)) ul_read_matrix(c->dtype, c->data, &c_matrix, w->c);
    if (d->check) ul_read_matrix(d->dtype, d->data, &d_matrix, w->got);
    for (int first = 0; first < size; first += TILE) {
        const int count = (int)ul_lesser(TILE, size - first);
        double *sum = &w->sums.sum[first], *squares = &w->sums.squares[first], *got = &w->got[first];
        const double *addend = ul_present(c) ? &w->c[first] : NO_C;
        if (job->bounded)
            contract(&job->model, true, count, sum, squares, addend);
        else
            contract(&job->model, false, count, sum, squares, addend);
        if (!d->check) continue;
        for (int i = count; i < ul_whole_rows(count); i++)
            sum[i] = got[i] = 0, squares[i] = ul_nothing(ul_port_grid(d)).bound;
        ul_judge_tile(d,
                      &(ul_candidates){count, got, sum, squares, locate, &(stretch){&d_matrix, first, count}},
                      tally);
    }
    if (d->check) return;
    ul_write_matrix(d->dtype, d->data, &d_matrix, w->sums.sum);
    if (d->bounds) ul_write_matrix(ULPIAN_F64, d->bounds, &d_matrix, w->sums.squares);
}

static double *partial_of(const product *p, int64_t unit, bool squares) {
    return p->partial + (2 * unit + squares) * p->m.size * p->n.size;
}

static workspace *claim_workspace(product *p) {
    workspace *w = ul_thread_memory(sizeof *w);
    if (!w) __atomic_store_n(&p->out_of_memory, true, __ATOMIC_RELAXED);
    return w;
}

static void multiply_task(void *context, ul_task task) {
    product *p = context;
    workspace *w = claim_workspace(p);
    block blocks[2];
    find_block(p, task.begin / p->splits, &blocks[task.begin % 2]);
    for (int64_t unit = task.begin; w && unit < task.end; unit++) {
        block *b = &blocks[unit % 2], *next = &blocks[1 - unit % 2];
        find_block(p, ul_lesser((unit + 1) / p->splits, p->blocks - 1), next);
        multiply_split(p, w, b, next, unit % p->splits);
        if (ul_interrupted()) return;
        if (p->splits == 1) {
            finish(p->job, w, b, next, &p->tallies[task.index]);
            continue;
        }
        const size_t bytes = (size_t)b->m.size * b->n.size * sizeof(double);
        memcpy(partial_of(p, unit, false), w->sums.sum, bytes);
        if (p->job->bounded) memcpy(partial_of(p, unit, true), w->sums.squares, bytes);
    }
}

static void merge_task(void *context, ul_task task) {
    product *p = context;
    workspace *w = claim_workspace(p);
    for (int64_t index = task.begin; w && index < task.end; index++) {
        block b;
        find_block(p, index, &b);
        for (int squares = 0; squares <= p->job->bounded; squares++) {
            double *total = squares ? w->sums.squares : w->sums.sum;
            memset(total, 0, (size_t)b.m.size * b.n.size * sizeof *total);
            for (int64_t split = 0; split < p->splits; split++) {
                const double *more = partial_of(p, index * p->splits + split, squares);
                EACH (i, b.m.size * b.n.size)
                    total[i] += more[i];
            }
        }
        finish(p->job, w, &b, &b, &p->tallies[task.index]);
    }
}

bool ul_cpu_multiply(const ul_job *job, ul_tally *tallies) {
    product p = {.job = job};
    cut(&p);
    const int64_t units = p.blocks * p.splits;
    const int tasks = ul_task_count(units, (double)job->groups.count * (1 + (double)job->members.count / 16));
    p.tallies = calloc((size_t)tasks, sizeof *p.tallies);
    if (p.splits > 1) p.partial = malloc(2 * (size_t)units * p.m.size * p.n.size * sizeof *p.partial);
    p.out_of_memory = !p.tallies || (p.splits > 1 && !p.partial);
    if (!p.out_of_memory) ul_parallel(tasks, units, multiply_task, &p);
    if (!p.out_of_memory && p.splits > 1)
        ul_parallel((int)ul_lesser(tasks, p.blocks), p.blocks, merge_task, &p);
    for (int i = 0; i < tasks && !p.out_of_memory && job->port[ULPIAN_D].check; i++)
        ul_tally_merge(&tallies[ULPIAN_D], &p.tallies[i]);
    free(p.tallies);
    free(p.partial);
    return !p.out_of_memory;
}
