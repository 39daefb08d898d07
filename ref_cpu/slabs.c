/*
 * The gradients of short rows whose statistics were not saved. Those of all rows would take more memory than
 * a check may, so a slab of rows at a time goes through the three passes, and the columns' sums are carried
 * over.
 */
#include "core/unsaved.h"
#include "ref_cpu/tile.h"

#include <stdlib.h>

/* The statistics kept then take 0.04 bytes an element. */
enum { ELEMENTS_PER_KEPT_ROW = 25 * UL_UNSAVED_BYTES };

typedef struct {
    ul_job slab, pass;
    int64_t start[ULPIAN_ROLES]; /* the slab's offset in each tensor */
    uint32_t missing;
    ul_carry carry;
} slabs;

static void cut_slab(slabs *s, const ul_job *job, int64_t first, int64_t length, double *kept) {
    ul_job *slab = &s->slab;
    *slab = *job;
    slab->groups.count = job->groups.count / job->groups.axis[0].extent * length;
    slab->groups.axis[0].extent = length;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        ul_port *port = &slab->port[role];
        const int64_t start = s->start[role] = first * job->groups.axis[0].stride[role];
        if (port->data) port->data = (char *)port->data + start * ul_size(port->dtype);
        if (port->bounds) port->bounds += start;
        if (port->map) port->map += start;
    }
    ul_keep_statistics(slab, s->missing, kept);
}

static bool run_pass(slabs *s, ul_pass pass, uint32_t roles, ul_tally *tallies) {
    ul_job *job = &s->pass;
    *job = s->slab;
    job->pass = pass;
    job->model.given = pass != UL_FORWARD;
    if (pass == UL_COLUMNS) {
        job->groups = s->slab.members;
        job->members = s->slab.groups;
        job->model = job->column_model;
    }
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        if (!(roles & ULPIAN_BIT(role))) job->port[role] = (ul_port){0};
    ul_tally own[ULPIAN_ROLES] = {0};
    if (!ul_cpu_reduce(job, pass == UL_COLUMNS ? &s->carry : NULL, own)) return false;
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++) {
        own[role].offset += s->start[role];
        if (job->port[role].check) ul_tally_merge(&tallies[role], &own[role]);
    }
    return true;
}

bool ul_cpu_slabs(const ul_job *job, ul_tally *tallies) {
    const int64_t extent = job->groups.axis[0].extent, inner = job->groups.count / extent;
    const int64_t rows =
        ul_greater(job->groups.count * job->members.count / ELEMENTS_PER_KEPT_ROW, UL_LEAST_SLAB);
    const int64_t length = ul_greater(rows / inner, 1);
    slabs *s = calloc(1, sizeof *s);
    double *kept = malloc((size_t)(length * inner) * UL_UNSAVED_BYTES);
    bool good = s && kept;
    if (good) s->missing = ul_missing_statistics(job);
    const uint32_t parameters = ULPIAN_BIT(ULPIAN_DSCALE) | ULPIAN_BIT(ULPIAN_DBIAS);
    for (int64_t first = 0; good && first < extent; first += length) {
        cut_slab(s, job, first, ul_lesser(length, extent - first), kept);
        s->carry.last = first + length >= extent;
        good = run_pass(s, UL_FORWARD, s->missing | ULPIAN_BIT(ULPIAN_X), tallies);
        /* The parameters go first, as dx may replace x or dy. */
        if (good && (ul_present(&job->port[ULPIAN_DSCALE]) || ul_present(&job->port[ULPIAN_DBIAS])))
            good = run_pass(s, UL_COLUMNS, ~ULPIAN_BIT(ULPIAN_DX), tallies);
        if (good && ul_present(&job->port[ULPIAN_DX])) good = run_pass(s, UL_BACKWARD, ~parameters, tallies);
    }
    free(s);
    free(kept);
    return good;
}
