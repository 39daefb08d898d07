/* A contraction as one long sum for each element of d: for dot and matrix-vector products. */
#include "ref_gpu/plan.h"
#include "ref_gpu/terms.h"

namespace {

struct Dot {
    static constexpr int FIRST_ROLE = ULPIAN_A, ROLES = 5, FIRST_OUTPUT = ULPIAN_D, OUTPUTS = 1;
    static constexpr int GROUP_AXES = ULPIAN_MAX_RANK, MEMBER_AXES = ULPIAN_MAX_AXES;
    static constexpr uint32_t STREAMS = ULPIAN_BIT(ULPIAN_A) | ULPIAN_BIT(ULPIAN_B) | ULPIAN_BIT(ULPIAN_B2);
    static constexpr bool APPLIES = false;
    using L = Launch<Dot>;

    using Sums = Terms;

    struct State {};

    static UL_DEVICE State begin(const L &, int64_t) {
        return {};
    }

    template <class S>
    struct Inputs {
        LargePacket<S> factor[FACTORS];
    };

    template <class S, Reuse, class At>
    static UL_DEVICE Inputs<S> fetch(const L &launch, const At &at) {
        Inputs<S> in;
        UNROLLED (f, FACTORS)
            in.factor[f] = launch.template load<S, AGAIN>(
                ULPIAN_A + f, at.with(ul_present(&launch.port(ULPIAN_A + f)) ? at.runs : 0), f > 0);
        return in;
    }

    template <class S, class At>
    static UL_DEVICE void add(const L &launch, const State &, Sums &sums, const Inputs<S> &in, const At &,
                              int) {
        auto add_all = [&](bool fragile) {
            UNROLLED (i, S::SIZE)
                sums.add(launch.model, fragile, in.factor[0][i], in.factor[1][i], in.factor[2][i]);
        };
        if (launch.model.fragile > 0)
            add_all(true);
        else
            add_all(false);
    }

    static UL_DEVICE Sums merge(const ul_model &, Sums a, Sums b) {
        return {a.sum + b.sum, a.squares + b.squares};
    }

    static UL_DEVICE void combine(const ul_model &, const Team &team, Sums &sums) {
        double both[] = {sums.sum, sums.squares};
        team.add(both);
        sums = {both[0], both[1]};
    }

    static UL_DEVICE void conclude(const L &launch, State &, Sums sums, Emitter<Dot> emitter) {
        emitter.emit(
            1, [&](int) { return sums.finish(launch.model, launch.of_group(ULPIAN_C, emitter.group, 0)); });
    }
};

/* The most terms in one launch, since a kernel that is running cannot be interrupted. */
#ifdef UL_GPU_EMULATION
constexpr double LAUNCH_TERMS = 0x1p21;
#else
constexpr double LAUNCH_TERMS = 0x1p35;
#endif

/* Keeps `extent` steps of the outermost axis of d, from `first` on. */
void narrow(ul_job *job, int64_t first, int64_t extent) {
    ulpian_space *groups = &job->groups;
    for (int role = ULPIAN_A; role <= ULPIAN_D; role++) {
        ul_port *port = &job->port[role];
        const int64_t start = first * groups->axis[0].stride[role];
        if (port->data) port->data = (char *)port->data + start * ul_size(port->dtype);
        if (port->bounds) port->bounds += start;
        if (port->map) port->map += start;
    }
    groups->count = groups->count / groups->axis[0].extent * extent;
    groups->axis[0].extent = extent;
    if (extent == 1 && groups->rank > 1)
        memmove(groups->axis, groups->axis + 1, --groups->rank * sizeof *groups->axis);
}

} // namespace

bool ul_is_long_dot(const ul_job *job) {
    return job->pass == UL_CONTRACT &&
           (double)job->groups.count * (double)job->members.count > LAUNCH_TERMS &&
           job->groups.axis[0].extent > 1 && job->members.count > SHALLOW_DEPTH && !ul_suits_tiles(job);
}

/* The device is not held between the halves, as the interrupt callback may wait for a thread that wants it.
 */
ulpian_status ul_run_halves(decltype(ul_engine::run_routed) run, const ulpian_device *device,
                            const ul_job *job, ul_route *route, ul_tally *tallies, ulpian_error *error) {
    const ulpian_axis &outer = job->groups.axis[0];
    const int64_t edges[] = {0, outer.extent / 2, outer.extent};
    for (int i = 0; i < 2; i++) {
        if (job->interrupted()) return ULPIAN_INTERRUPTED;
        ul_job half = *job;
        narrow(&half, edges[i], edges[i + 1] - edges[i]);
        ul_tally own[ULPIAN_ROLES] = {};
        const ulpian_status status = run(device, &half, route, own, error);
        if (status != ULPIAN_OK) return status;
        own[ULPIAN_D].offset += edges[i] * outer.stride[ULPIAN_D];
        if (job->port[ULPIAN_D].check) ul_tally_merge(&tallies[ULPIAN_D], &own[ULPIAN_D]);
    }
    return ULPIAN_OK;
}

hipError_t ul_gpu_dot(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    return ul_reduce<Dot>(gpu, job, tallies);
}
