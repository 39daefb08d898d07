#include <cstdio>
#include <oneapi/dnnl/dnnl.hpp>
using namespace dnnl;
int main() {
    engine cpu(engine::kind::cpu, 0);
    stream s(cpu);
    float none[1], d[] = {8};
    auto f32 = memory::data_type::f32;
    memory::desc a({1, 0}, f32, {1, 1}), b({0, 1}, f32, {1, 1}), c({1, 1}, f32, {1, 1});
    post_ops sum;
    sum.append_sum(0.5f);
    primitive_attr half;
    half.set_post_ops(sum);
    matmul({cpu, a, b, c, half})
        .execute(s, {{DNNL_ARG_SRC, {a, cpu, none}},
                     {DNNL_ARG_WEIGHTS, {b, cpu, none}},
                     {DNNL_ARG_DST, {c, cpu, d}}});
    s.wait();
    printf("d = %g\n", d[0]); // 8, where BLAS would give 0.5 * 8
}
