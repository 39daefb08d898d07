/* Starts from a few likely boxes, and moves threads and runs between axes while that pays. */
#include "ref_gpu/box_cost.h"

#include <assert.h>

namespace {

constexpr int THREAD_BITS = 8;
static_assert(THREADS == 1 << THREAD_BITS);

/* An axis has room for 2^bits threads, and for what the axes before it in `order` leave unused. */
struct Choice {
    uint8_t order[BOX_AXES], thread_bits[BOX_AXES], run_bits[BOX_AXES];
};

struct Priced {
    Choice choice;
    BoxCost cost = {UL_INFINITY, 1};
};

/* A stride of 0 counts as the longest. */
uint64_t distance(int64_t stride) {
    return (uint64_t)ul_magnitude(stride) - 1;
}

/* An axis that is short in any large tensor is walked early, and may be cut. */
CutSpace sort_axes(const ulpian_space *space, int width, const BoxNeeds &needs) {
    CutSpace side = {space, {}, {}, width};
    std::fill_n(side.cut, CUT_AXES, Cut{1, 1, 1});
    uint64_t nearest[ULPIAN_MAX_AXES];
    for (int i = 0; i < space->rank; i++) {
        side.axis[i] = i;
        nearest[i] = UINT64_MAX;
        for (const BoxNeeds::Stream &s : needs.stream)
            if (s.visits && LARGE >> s.role & 1)
                nearest[i] = std::min(nearest[i], distance(space->axis[i].stride[s.role]));
    }
    std::sort(side.axis, side.axis + space->rank,
              [&](int a, int b) { return nearest[a] != nearest[b] ? nearest[a] < nearest[b] : a > b; });
    return side;
}

class Planner {
  public:
    explicit Planner(const BoxNeeds &of)
        : needs(of), plan{sort_axes(of.groups, 1, of), sort_axes(of.members, of.width, of), 1} {
        outer_panels = add_axes(plan.groups);
        first_member = axes;
        outer_steps = add_axes(plan.members);
        for (const BoxNeeds::Stream &s : needs.stream)
            if (s.visits) add_tensor(s);
    }

    BoxPlan search() {
        const Footprint *unlike[MOST_STREAMS];
        int count = 0;
        for (const Footprint *t = tensors; t < tensors + tensor_count; t++) {
            auto alike = [&](const Footprint *other) {
                return std::equal(t->order, t->order + axes, other->order);
            };
            if (t->large && std::none_of(unlike, unlike + count, alike)) unlike[count++] = t;
        }
        assert(count > 0);
        Priced starts[MOST_STREAMS + 1];
        for (int i = 0; i < count; i++)
            consider(following(unlike + i, 1), &starts[i]);
        if (count > 1) consider(following(unlike, count), &starts[count]), count++;
        auto cheaper = [](const Priced &a, const Priced &b) { return a.cost.cycles < b.cost.cycles; };
        std::iter_swap(starts, std::min_element(starts, starts + count, cheaper));
        for (Priced *own = starts; own < starts + count; own++) {
            for (double before = UL_INFINITY; own->cost.cycles < before && may_go_on();) {
                before = own->cost.cycles;
                move_threads(own->choice, own);
                move_runs(own->choice, own);
            }
        }
        return finish();
    }

  private:
    /* Returns the count of indices on the axes that are not cut. */
    double add_axes(const CutSpace &side) {
        double outer = side.space->count > 0;
        for (int i = 0; i < side.space->rank; i++) {
            if (i < CUT_AXES)
                extent[axes++] = (double)side.extent(i);
            else
                outer *= (double)side.extent(i);
        }
        return outer;
    }

    void add_tensor(BoxNeeds::Stream s) {
        Footprint &t = tensors[tensor_count++];
        t = {axes, s.size * needs.width, 128, {}, {}, s.visits, (LARGE >> s.role & 1) != 0};
        int64_t stride[BOX_AXES];
        for (int a = 0; a < axes; a++) {
            stride[a] = a < first_member ? plan.groups.stride(a, s.role)
                                         : plan.members.stride(a - first_member, s.role);
            t.stride[a] = fabs((double)stride[a]) * s.size;
            t.order[a] = (uint8_t)a;
            farthest[a] = ul_max(farthest[a], fabs((double)stride[a]));
            if (stride[a] && stride[a] * s.size % 256 == 0) t.same_bank |= 1U << a;
            if (stride[a] && stride[a] * s.size % 2048 == 0) t.same_channel |= 1U << a;
            if (t.stride[a] >= 128) t.align |= (int)(stride[a] % 128 * s.size);
        }
        std::sort(t.order, t.order + axes,
                  [&](int a, int b) { return distance(stride[a]) < distance(stride[b]); });
    }

    /* Threads follow the tensors through memory, by turns. Runs follow several too, but else go where most is
     * left. */
    Choice following(const Footprint *const *some, int count) const {
        Choice choice = {};
        std::copy_n(some[0]->order, axes, choice.order);
        double left[BOX_AXES];
        std::copy_n(extent, axes, left);
        auto nearest = [&](int turn, int first) {
            const uint8_t *order = some[turn % count]->order;
            const uint8_t *found =
                std::find_if(order, order + axes, [&](int a) { return a >= first && left[a] > 1; });
            return found < order + axes ? *found : first_member;
        };
        for (int bit = 0; bit < THREAD_BITS; bit++) {
            const int a = nearest(bit, 0);
            choice.thread_bits[a]++;
            left[a] /= 2;
        }
        for (int bit = 0, a = 0; 1 << bit < needs.runs; bit++) {
            if (count > 1)
                a = nearest(THREAD_BITS + bit, first_member);
            else if (bit == 0 || left[a] < 2)
                a = (int)(std::max_element(left + first_member, left + axes) - left);
            choice.run_bits[a]++;
            left[a] /= 2;
        }
        return choice;
    }

    void seat_threads(const Choice &choice, Box *box) const {
        for (int i = 0, bits = 0, below = 1; i < axes; i++) {
            const int a = choice.order[i];
            bits += choice.thread_bits[a];
            int threads = choice.thread_bits[a] ? (int)ul_lesser((1 << bits) / below, (int64_t)extent[a]) : 1;
            /* As many boxes with fewer threads, if that makes room on the next axis. */
            const int even = threads > 1 ? (int)ceil(extent[a] / ceil(extent[a] / threads)) : 1;
            if (even < threads && THREADS / (below * even) > THREADS / (below * threads)) threads = even;
            box->threads[a] = threads;
            box->in_warp[a] = below >= 32 ? 1 : ul_min(threads, 32.0 / below);
            below *= threads;
            (a < first_member ? box->teams : box->lanes) *= threads;
        }
    }

    Box box_of(const Choice &choice) const {
        Box box;
        seat_threads(choice, &box);
        box.panels = outer_panels;
        box.steps = outer_steps;
        for (int a = 0; a < axes; a++) {
            const double parts = ceil(extent[a] / box.threads[a]);
            /* Offsets within a packet have 32 bits. */
            const bool near = farthest[a] * box.threads[a] * needs.runs * CUT_AXES < INT32_MAX;
            const double runs = near ? ul_min(1 << choice.run_bits[a], parts) : 1;
            const double count = runs > 1 ? ceil(parts / runs) : parts;
            box.runs[a] = (int)runs;
            box.packet *= runs;
            (a < first_member ? box.panels : box.steps) *= count;
            if (runs > 1) box.full *= floor(extent[a] / (box.threads[a] * runs)) / count;
        }
        if (box.packet < needs.runs) box.full = 0;
        return box;
    }

    /* The search takes the host about a fiftieth of the job's time at most. It counts, so that it repeats. */
    bool may_go_on() const {
        return tried < 16 + best.cost.cycles / 10000;
    }

    void consider(const Choice &choice, Priced *own) {
        if (!may_go_on()) return;
        tried++;
        Priced priced = {choice, ul_cost_of(box_of(choice), needs, tensors, tensor_count)};
        if (priced.cost.cycles < own->cost.cycles) *own = priced;
        if (priced.cost.cycles < best.cost.cycles) best = priced;
    }

    /* An axis gains threads where it stands, or as the first. */
    void move_threads(const Choice from, Priced *own) {
        for (int i = 0; i < axes; i++) {
            const int to = from.order[i];
            Choice first = from;
            std::rotate(first.order, first.order + i, first.order + i + 1);
            if (i > 0 && from.thread_bits[to]) consider(first, own);
            for (int a = 0; a < axes && extent[to] > 1; a++) {
                for (int bits = 1; a != to && bits <= from.thread_bits[a]; bits++) {
                    for (int turned = 0; turned <= (i > 0 && bits < 5); turned++) {
                        Choice moved = turned ? first : from;
                        moved.thread_bits[a] -= bits;
                        moved.thread_bits[to] += bits;
                        consider(moved, own);
                    }
                }
            }
        }
    }

    void move_runs(const Choice from, Priced *own) {
        for (int a = first_member; a < axes; a++) {
            for (int to = first_member; to < axes; to++) {
                for (Choice moved = from; to != a && moved.run_bits[a] > 0;) {
                    moved.run_bits[a]--;
                    moved.run_bits[to]++;
                    consider(moved, own);
                }
            }
        }
    }

    BoxPlan finish() {
        const Box box = box_of(best.choice);
        for (int i = 0, below = 1; i < axes; i++) {
            const int a = best.choice.order[i];
            (a < first_member ? plan.groups.cut[a]
                              : plan.members.cut[a - first_member]) = {box.threads[a], below, box.runs[a]};
            below *= box.threads[a];
        }
        plan.splits = best.cost.splits;
        return plan;
    }

    const BoxNeeds &needs;
    BoxPlan plan;
    int axes = 0, first_member;
    double extent[BOX_AXES];
    double farthest[BOX_AXES] = {}; /* the longest stride, in elements */
    double outer_panels, outer_steps;
    Footprint tensors[MOST_STREAMS];
    int tensor_count = 0;
    Priced best;
    int tried = 0;
};

} // namespace

BoxPlan ul_plan_boxes(const BoxNeeds &needs) {
    return Planner(needs).search();
}
