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

} // namespace

hipError_t ul_gpu_dot(Gpu *gpu, const ul_job *job, ul_tally *tallies) {
    return ul_reduce<Dot>(gpu, job, tallies);
}
