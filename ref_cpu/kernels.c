#include "ref_cpu/tile.h"

#define UL_QUOTE(word) #word
#define UL_NAME(word) UL_QUOTE(word)

static bool run(const ul_job *job, ul_tally *tallies) {
    if (job->pass == UL_GRADIENTS) return ul_cpu_slabs(job, tallies);
    /* Thinner than this, a product would leave most of the matrix kernel's registers empty. */
    const bool matrices =
        job->pass == UL_CONTRACT && job->m.count >= 4 && job->n.count >= 4 && job->members.count > 0;
    return matrices ? ul_cpu_multiply(job, tallies) : ul_cpu_reduce(job, NULL, tallies);
}

static bool sweep(const ul_sweep *sweep, ul_findings *findings) {
    if (sweep->action != UL_FILL) return ul_cpu_sweep(sweep, findings);
    ul_cpu_fill(sweep);
    return true;
}

const ul_cpu_kernels UL_VARIANT(ul_kernels) = {UL_NAME(UL_ISA), sweep, run};
