/* Cuts a job into panels, and few huge groups into splits too, and takes each through the steps of its pass.
 */
#include "core/interrupt.h"
#include "ref_cpu/panel.h"
#include "ref_cpu/walk.h"

#include <stdlib.h>

enum { CACHED_ELEMENTS = 1 << 14, ENOUGH_UNITS = 64, LEAST_SPLIT = 1024, POLLED_MEMBERS = 1 << 13 };

typedef enum { WHOLE, SUM_SPLITS, APPLY_SPLITS } stage;

typedef struct {
    ul_job job; /* with its axes in the order of the walk */
    ul_steps steps;
    ul_walk walk;
    const ul_bricks *bricks; /* or NULL */
    int width;               /* groups in a panel: a brick's, or part of one row, the innermost axis */
    int64_t rows, panels_per_row, panels;
    int64_t pieces; /* of the members: tiles' worth, or boxes */
    int64_t splits, split_pieces;
    stage stage;
    double *partial; /* by panel, split, sum and group */
    ul_carry *carry;
    int checked;
    ulpian_role checked_roles[ULPIAN_ROLES];
    ul_tally *tallies; /* by task and checked role */
    bool out_of_memory;
} reduction;

static int tile_members(const reduction *r) {
    return r->walk.across ? TILE / LANES : TILE;
}

static void cut_panels(reduction *r) {
    const ul_job *job = &r->job;
    const ulpian_axis *group = ul_innermost(&job->groups);
    const int64_t members = job->members.count;
    /* The panel should still be in cache when it is read again, unless that wastes lanes or cache lines. */
    int64_t width = CACHED_ELEMENTS / ul_greater(members, 1);
    if (r->walk.across || r->walk.interleaved) width = width >= PANEL / 4 ? width - width % LANES : PANEL;
    r->width = (int)ul_greater(ul_lesser(ul_lesser(width, PANEL), group->extent), 1);
    r->rows = job->groups.count / group->extent;
    r->panels_per_row = ul_ceil_div(group->extent, r->width);
    r->panels = r->rows * r->panels_per_row;
    r->pieces = ul_ceil_div(members, tile_members(r));
}

static void cut_bricks(reduction *r, ul_bricks *bricks) {
    ul_cut_bricks(bricks, &r->job, PANEL);
    r->bricks = bricks;
    r->walk.across = bricks->across;
    r->width = bricks->groups.size;
    r->panels = bricks->groups.count;
    r->pieces = bricks->members.count;
}

static void cut_splits(reduction *r) {
    const int64_t worthwhile =
        r->job.members.count / ul_greater(2 * UL_TASK_ELEMENTS / r->width, LEAST_SPLIT);
    const int64_t splits = ul_greater(ul_lesser(ENOUGH_UNITS / r->panels, worthwhile), 1);
    r->split_pieces = ul_greater(ul_ceil_div(r->pieces, splits), 1);
    r->splits = ul_greater(ul_ceil_div(r->pieces, r->split_pieces), 1);
}

static void place_panel(const reduction *r, ul_panel *panel, int64_t index) {
    const ulpian_space *groups = &r->job.groups;
    const int64_t row_length = ul_innermost(groups)->extent;
    const int64_t row = r->walk.by_columns ? index % r->rows : index / r->panels_per_row;
    const int64_t column = (r->walk.by_columns ? index / r->rows : index % r->panels_per_row) * r->width;
    panel->first_group = row * row_length + column;
    panel->groups = (int)ul_lesser(r->width, row_length - column);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        panel->base[role] =
            ul_present(&r->job.port[role]) ? ulpian_offset(groups, role, panel->first_group) : 0;
}

static void open_panel(const reduction *r, ul_panel *panel, int64_t index) {
    if (panel->brick) {
        ul_brick_take_groups(panel->brick, index);
        panel->first_group = index * r->width; /* only a carry asks, whose groups have one axis */
        panel->groups = (int)panel->brick->groups.large.count;
    } else {
        place_panel(r, panel, index);
    }
    const int padded = ul_whole_rows(panel->groups);
    for (int s = 0; s < r->steps.sums; s++)
        EACH (g, ul_whole_rows(r->width))
            panel->sums.of[s][g] = 0;
    /* Lanes past the last group are computed, though never used. */
    for (int f = 0; f < FIELDS; f++)
        EACH (l, LANES)
            panel->by_group[f][padded - LANES + l] = 0;
    if (r->steps.begin) r->steps.begin(panel);
}

static void each_tile(const reduction *r, ul_panel *panel, int64_t begin, int64_t end, bool summing) {
    void (*step)(ul_panel *) = summing ? r->steps.sum : r->steps.apply;
    const int chunk = tile_members(r);
    for (int64_t first = begin; first < end; first += chunk, panel->opens = false) {
        if ((first + chunk) % POLLED_MEMBERS == 0 && ul_interrupted()) return;
        panel->first_member = first;
        panel->members = (int)ul_lesser(chunk, end - first);
        panel->group = 0;
        if (r->steps.share) r->steps.share(panel, summing);
        for (; panel->group < panel->groups; panel->group += r->walk.across ? LANES : 1)
            step(panel);
    }
}

static void walk_split(const reduction *r, ul_panel *panel, int64_t split, bool summing) {
    if (!(summing ? r->steps.sum : r->steps.apply)) return;
    const int64_t begin = split * r->split_pieces, end = ul_lesser(begin + r->split_pieces, r->pieces);
    panel->opens = split == 0;
    if (!panel->brick) {
        each_tile(r, panel, begin * tile_members(r), ul_lesser(end * tile_members(r), r->job.members.count),
                  summing);
        return;
    }
    for (int64_t box = begin; box < end && !ul_interrupted(); box++) {
        ul_brick_take_members(panel->brick, box, !summing);
        each_tile(r, panel, 0, panel->brick->members.large.count, summing);
        if (!summing) ul_brick_store(panel->brick);
    }
}

/* Copies a unit's sums to or from their place between the stages. */
static void move_partial(const reduction *r, int64_t unit, ul_panel_sums *sums, bool store) {
    double *kept = r->partial + unit * r->steps.sums * r->width;
    for (int s = 0; s < r->steps.sums; s++, kept += r->width)
        memcpy(store ? kept : sums->of[s], store ? sums->of[s] : kept, (size_t)r->width * sizeof *kept);
}

static void add_carried(const reduction *r, ul_panel *panel) {
    for (int s = 0; s < r->steps.sums; s++)
        for (int g = 0; g < panel->groups; g++)
            panel->sums.of[s][g] = r->carry->of[s][panel->first_group + g] += panel->sums.of[s][g];
}

static void reduce_task(void *context, ul_task task) {
    reduction *r = context;
    ul_tally tallies[ULPIAN_ROLES] = {0};
    ul_panel panel;
    panel.brick = r->bricks ? ul_new_brick(&r->job, r->bricks) : NULL;
    if (r->bricks && !panel.brick) {
        __atomic_store_n(&r->out_of_memory, true, __ATOMIC_RELAXED);
        return;
    }
    panel.job = &r->job;
    panel.across = r->walk.across;
    panel.cached = r->width * r->job.members.count <= CACHED_ELEMENTS;
    panel.tallies = tallies;
    for (int s = r->steps.sums; s < MAX_SUMS; s++)
        memset(panel.sums.of[s], 0, (size_t)ul_whole_rows(r->width) * sizeof(double));
    for (int64_t unit = task.begin; unit < task.end && !ul_interrupted(); unit++) {
        const int64_t split = unit % r->splits;
        open_panel(r, &panel, unit / r->splits);
        if (r->stage == APPLY_SPLITS)
            move_partial(r, unit - split, &panel.sums, false);
        else
            walk_split(r, &panel, split, true);
        if (r->stage == SUM_SPLITS) {
            move_partial(r, unit, &panel.sums, true);
            continue;
        }
        if (r->carry && split == 0) add_carried(r, &panel);
        if (r->steps.conclude) r->steps.conclude(&panel, split == 0 && (!r->carry || r->carry->last));
        walk_split(r, &panel, split, false);
    }
    for (int i = 0; i < r->checked; i++)
        r->tallies[task.index * r->checked + i] = tallies[r->checked_roles[i]];
    free(panel.brick);
}

/* Leaves each panel's total in the place of its first split. */
static void merge_task(void *context, ul_task task) {
    const reduction *r = context;
    ul_panel_sums total, more;
    for (int64_t first = task.begin * r->splits; first < task.end * r->splits; first += r->splits) {
        move_partial(r, first, &total, false);
        for (int64_t split = 1; split < r->splits; split++) {
            move_partial(r, first + split, &more, false);
            if (r->steps.merge)
                r->steps.merge(&r->job, &total, &more, r->width);
            else
                for (int s = 0; s < r->steps.sums; s++)
                    EACH (g, r->width)
                        total.of[s][g] += more.of[s][g];
        }
        move_partial(r, first, &total, true);
    }
}

bool ul_cpu_reduce(const ul_job *job, ul_carry *carry, ul_tally *tallies) {
    reduction r = {.job = *job, .carry = carry};
    r.steps = (job->pass == UL_FORWARD    ? ul_forward_steps
               : job->pass == UL_CONTRACT ? ul_dot_steps
                                          : ul_backward_steps)(job);
    r.walk = ul_choose_walk(&r.job);
    ul_bricks bricks; /* too large to clear with `r` for every tiny job */
    if (r.walk.by_bricks)
        cut_bricks(&r, &bricks);
    else
        cut_panels(&r);
    cut_splits(&r);
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (job->port[role].check) r.checked_roles[r.checked++] = role;
    const int64_t units = r.panels * r.splits;
    const int tasks = ul_task_count(units, (double)job->groups.count * (double)(job->members.count + 4));
    const bool two_stages = r.splits > 1 && r.steps.sum;
    /* Zeroed, as an interrupted task writes nothing. */
    r.tallies = r.checked ? calloc((size_t)tasks * r.checked, sizeof *r.tallies) : NULL;
    r.partial = two_stages ? malloc((size_t)units * r.steps.sums * r.width * sizeof *r.partial) : NULL;
    const bool ready = (r.tallies || !r.checked) && (r.partial || !two_stages);
    if (ready) {
        if (two_stages) {
            r.stage = SUM_SPLITS;
            ul_parallel(tasks, units, reduce_task, &r);
            ul_parallel(1, r.panels, merge_task, &r);
            r.stage = APPLY_SPLITS;
        }
        ul_parallel(tasks, units, reduce_task, &r);
        for (int i = 0; i < tasks * r.checked && !r.out_of_memory; i++)
            ul_tally_merge(&tallies[r.checked_roles[i % r.checked]], &r.tallies[i]);
    }
    free(r.tallies);
    free(r.partial);
    return ready && !r.out_of_memory;
}
