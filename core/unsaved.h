/* Statistics that a backward pass was not given, and must compute first. */
#ifndef ULPIAN_CORE_UNSAVED_H
#define ULPIAN_CORE_UNSAVED_H

#include "core/engine.h"

/* For each group: a mean and an rstd, each with its bound. */
enum { UL_UNSAVED_BYTES = 4 * sizeof(double) };

static inline uint32_t ul_missing_statistics(const ul_job *job) {
    const bool mean = job->model.centred && !ul_present(&job->port[ULPIAN_MEAN]);
    const bool rstd = !ul_present(&job->port[ULPIAN_RSTD]) && !ul_present(&job->port[ULPIAN_VAR]);
    return (mean ? ULPIAN_BIT(ULPIAN_MEAN) : 0) | (rstd ? ULPIAN_BIT(ULPIAN_RSTD) : 0);
}

/* Gives the `missing` roles ports in `memory`. */
static inline void ul_keep_statistics(ul_job *job, uint32_t missing, double *memory) {
    for (ulpian_role role = ULPIAN_MEAN; role <= ULPIAN_RSTD; role++) {
        if (!(missing & ULPIAN_BIT(role))) continue;
        job->port[role] =
            (ul_port){.data = memory, .bounds = memory + job->groups.count, .dtype = ULPIAN_F64};
        memory += 2 * job->groups.count;
        int64_t stride = 1;
        for (int i = job->groups.rank - 1; i >= 0; i--) {
            job->groups.axis[i].stride[role] = stride;
            stride *= job->groups.axis[i].extent;
        }
    }
}

#endif
