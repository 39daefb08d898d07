/*
 * The small cases that test each path. They reach its variants: aligned and unaligned loads, whole and split
 * sums, saved and unsaved statistics. A test fails if one of its cases takes another path.
 */
#include "compare/selftest/selftest.h"

#define MATMUL "contraction eq=bmk,bkn->bmn "

const ul_path_test ul_path_tests[UL_PATH_TESTS] = {
    {UL_LAYER_FORWARD,
     UL_PATH_ROWS,
     "layernorm and RMSnorm forward by rows",
     {"layernorm.fwd x=19x136", "layernorm.fwd x=37x13 data=positive", "rmsnorm.fwd x=3x523"}},
    {UL_LAYER_FORWARD,
     UL_PATH_CLUSTERS,
     "layernorm and RMSnorm forward by clusters",
     {"layernorm.fwd x=5x4352", "rmsnorm.fwd x=2x4096"}},
    /* Padding between the normalised axes keeps these from being rows. */
    {UL_LAYER_FORWARD,
     UL_PATH_BOXES,
     "layernorm and RMSnorm forward by boxes",
     {"layernorm.fwd x=5x3x16 axis=1 pad=4", "rmsnorm.fwd x=5x3x7 axis=1 pad=2",
      "layernorm.fwd x=9x2x2 axis=1 pad=1", "layernorm.fwd x=1x3x1501 axis=1 pad=2 data=positive"}},

    {UL_LAYER_BACKWARD,
     UL_PATH_ROWS,
     "layernorm and RMSnorm backward by rows",
     {"layernorm.bwd x=19x136", "rmsnorm.bwd x=37x13 data=positive",
      "layernorm.bwd x=5x72 mean=none rstd=none", "layernorm.bwd x=3x131 mean=none rstd=none"}},
    {UL_LAYER_BACKWARD,
     UL_PATH_CLUSTERS,
     "layernorm and RMSnorm backward by clusters",
     {"layernorm.bwd x=5x4352", "layernorm.bwd x=3x4096 mean=none rstd=none"}},
    {UL_LAYER_BACKWARD,
     UL_PATH_STRIPS,
     "layernorm and RMSnorm backward by strips",
     {"layernorm.bwd x=3x1032", "rmsnorm.bwd x=3x1031", "rmsnorm.bwd x=1x1032", "layernorm.bwd x=1x1031"}},
    {UL_LAYER_BACKWARD,
     UL_PATH_BOXES,
     "layernorm and RMSnorm backward by boxes",
     {"layernorm.bwd x=5x3x16 axis=1 pad=4", "rmsnorm.bwd x=5x3x7 axis=1 pad=2",
      "layernorm.bwd x=9x2x2 axis=1 pad=1 mean=none rstd=none", "layernorm.bwd x=1x3x1501 axis=1 pad=2",
      "layernorm.bwd x=1101x2x2 axis=1 pad=1 data=positive"}},

    {UL_BATCH_FORWARD,
     UL_PATH_BOXES,
     "batchnorm forward by boxes",
     {"batchnorm.train x=3x5x16", "batchnorm.train x=4x6x9 layout=nlc act=relu", "batchnorm.train x=3x7",
      "batchnorm.infer x=3x5x7", "batchnorm.train x=3x1x1501 data=positive"}},
    {UL_BATCH_BACKWARD,
     UL_PATH_BOXES,
     "batchnorm backward by boxes",
     {"batchnorm.bwd x=3x5x16", "batchnorm.bwd x=3x5x16 act=relu",
      "batchnorm.bwd x=4x6x9 layout=nlc act=relu", "batchnorm.bwd x=4x7",
      "batchnorm.bwd x=3x1x1501 data=positive"}},

    {UL_PRODUCT,
     UL_PATH_BOXES,
     "dot products",
     {"contraction eq=mk,k->m a=9x131 b=131 beta=0.5", "contraction eq=k,k-> a=4503 b=4503 data=positive",
      "contraction eq=mk,k,k->m a=3x70 b=70 b2=70"}},
    {UL_PRODUCT,
     UL_PATH_SHALLOW,
     "shallow products",
     {MATMUL "a=41x3x7 b=41x7x5 beta=0.5", "contraction eq=ij,ij,j->i a=37x9 b=37x9 b2=9 data=positive"}},
    /* A sum of 1,024 terms or more is split among blocks. */
    {UL_PRODUCT,
     UL_PATH_PLAIN_TILES,
     "matrix products in plain float64",
     {MATMUL "a=1x131x37 b=1x37x67 beta=0.5", MATMUL "a=1x12x1030 b=1x1030x12 data=positive"}},
    {UL_PRODUCT,
     UL_PATH_MATRIX_TILES,
     "matrix products on the float64 matrix units",
     {MATMUL "a=1x128x72 b=1x72x68", MATMUL "a=2x33x37 b=2x37x35 beta=0.5",
      MATMUL "a=1x12x1030 b=1x1030x12 data=positive"}},
    {UL_PRODUCT,
     UL_PATH_RESIDUES,
     "matrix products by residues",
     {MATMUL "a=1x128x136 b=1x136x68", MATMUL "a=1x33x37 b=1x37x35 beta=0.5 data=positive"}},
};

ul_job_kind ul_kind_of(const ul_job *job) {
    if (job->pass == UL_CONTRACT) return UL_PRODUCT;
    if (job->pass == UL_FORWARD) return job->model.per_group ? UL_BATCH_FORWARD : UL_LAYER_FORWARD;
    return job->pass == UL_BACKWARD && job->model.per_group ? UL_BATCH_BACKWARD : UL_LAYER_BACKWARD;
}
