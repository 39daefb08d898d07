/* Convert, scan and compare. Tasks take whole tiles, in the first tensor's memory order. */
#include "ref_cpu/tile.h"
#include "ref_cpu/walk.h"

#include <stdlib.h>

typedef struct {
    const ul_sweep *sweep;
    ul_findings *findings; /* by task */
} sweep_work;

typedef struct {
    ul_cursor cursor[2];
    int64_t offset[2], stride[2];
    int at, length, count; /* the run is [at, at + length) of the tile's `count` */
} runs;

static void start_runs(runs *r, const ul_patch *patch) {
    for (ulpian_role slot = UL_FIRST; slot <= UL_SECOND; slot++) {
        ul_cursor_start(&r->cursor[slot], patch->space, slot, patch->first);
        r->stride[slot] = ul_innermost(patch->space)->stride[slot];
    }
    r->at = r->length = 0;
    r->count = patch->count;
}

UL_FN bool next_run(runs *r) {
    r->at += r->length;
    if (r->at == r->count) return false;
    for (int slot = 0; slot < 2; slot++)
        r->length = ul_cursor_take(&r->cursor[slot], r->count - r->at, &r->offset[slot]);
    return true;
}

UL_FN void copy_run(int size, const ul_sweep *sweep, const runs *r) {
    void *to = sweep->port[0].data;
    const void *from = sweep->port[1].data;
    if (r->stride[0] == 1 && r->stride[1] == 1)
        memmove((char *)to + r->offset[0] * size, (const char *)from + r->offset[1] * size,
                (size_t)r->length * size);
    else
        for (int i = 0; i < r->length; i++)
            ul_store_bits(size, to, r->offset[0] + i * r->stride[0],
                          ul_load_bits(size, from, r->offset[1] + i * r->stride[1]));
}

UL_FN void scan_run(int size, const void *data, int64_t first, int64_t stride, int count,
                    ulpian_scan_result *scan) {
    uint64_t checksum = 0;
    int64_t poisoned = 0;
#pragma omp simd reduction(+ : checksum, poisoned)
    for (int i = 0; i < count; i++) {
        const uint64_t bits = ul_load_bits(size, data, first + i * stride);
        checksum += ul_fingerprint(bits, first + i * stride);
        poisoned += bits == ul_poison(size);
    }
    scan->checksum += checksum;
    scan->poisoned += poisoned;
}

UL_FN void visit_bits(int size, const ul_sweep *sweep, runs *r, ulpian_scan_result *scan) {
    while (next_run(r)) {
        if (sweep->action == UL_CONVERT)
            copy_run(size, sweep, r);
        else if (r->stride[0] == 1)
            scan_run(size, sweep->port[0].data, r->offset[0], 1, r->length, scan);
        else
            scan_run(size, sweep->port[0].data, r->offset[0], r->stride[0], r->length, scan);
    }
}

static void visit_values(const ul_sweep *sweep, const ul_patch *patch, ul_tally *tally) {
    const ul_port *port = sweep->port;
    UL_ALIGNED double first[TILE];
    UL_ALIGNED double second[TILE];
    ul_patch other = *patch;
    other.role = UL_SECOND;
    ul_gather(port[1].dtype, port[1].data, &other, second);
    if (sweep->action == UL_CONVERT) {
        ul_scatter(port[0].dtype, port[0].data, patch, second);
        return;
    }
    ul_gather(port[0].dtype, port[0].data, patch, first);
    const ul_candidates tile = {patch->count, first, second, NULL, ul_locate_patch, patch};
    ul_judge_classically(&sweep->tolerance, &port[0], &tile, tally);
}

static void sweep_task(void *context, ul_task task) {
    const sweep_work *work = context;
    const ul_sweep *sweep = work->sweep;
    const ulpian_dtype dtype = sweep->port[0].dtype;
    const bool bitwise =
        sweep->action == UL_SCAN || (sweep->action == UL_CONVERT && dtype == sweep->port[1].dtype);
    ul_findings found = {0};
    for (int64_t first = task.begin * TILE; first < task.end * TILE; first += TILE) {
        const ul_patch patch = {.space = &sweep->space,
                                .first = first,
                                .count = (int)ul_lesser(TILE, sweep->space.count - first)};
        runs r;
        start_runs(&r, &patch);
        if (!bitwise)
            visit_values(sweep, &patch, &found.tally);
        else if (dtype == ULPIAN_F64)
            visit_bits(8, sweep, &r, &found.scan);
        else if (dtype == ULPIAN_F32)
            visit_bits(4, sweep, &r, &found.scan);
        else
            visit_bits(2, sweep, &r, &found.scan);
    }
    work->findings[task.index] = found;
}

bool ul_cpu_sweep(const ul_sweep *sweep, ul_findings *findings) {
    ul_sweep woven = *sweep;
    if (sweep->action != UL_SCAN) ul_weave(&woven.space, UL_SECOND);
    sweep = &woven;
    const int64_t tiles = ul_ceil_div(sweep->space.count, TILE);
    const int tasks = ul_task_count(tiles, (double)sweep->space.count / 2);
    sweep_work work = {sweep, calloc((size_t)tasks, sizeof *work.findings)};
    if (!work.findings) return false;
    ul_parallel(tasks, tiles, sweep_task, &work);
    for (int i = 1; i < tasks; i++) {
        ul_tally_merge(&work.findings[0].tally, &work.findings[i].tally);
        ul_scan_merge(&work.findings[0].scan, &work.findings[i].scan);
    }
    if (findings) *findings = work.findings[0];
    free(work.findings);
    return true;
}
