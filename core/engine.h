/* What the CPU and the GPU references both implement, and the jobs that they are given. */
#ifndef ULPIAN_CORE_ENGINE_H
#define ULPIAN_CORE_ENGINE_H

#include "core/draw.h"
#include "core/model.h"

typedef enum {
    UL_FORWARD,   /* statistics of each group, then y */
    UL_BACKWARD,  /* sums of each group, then dx; also dscale and dbias where parameters lie along the groups
                   */
    UL_COLUMNS,   /* dscale and dbias where they lie along the members: the job has the two spaces swapped */
    UL_GRADIENTS, /* both of those, and any statistics that were not saved, for an engine that `joins` them */
    UL_CONTRACT   /* each element of d is a group, and its terms are the members */
} ul_pass;

/* Every space has at least one axis, and is in memory order. There is at least one group. */
typedef struct {
    ul_pass pass;
    ul_model model;
    ul_model column_model; /* for the sums across groups */
    bool bounded;          /* some port wants bounds */
    ul_port port[ULPIAN_ROLES];
    ulpian_role lead; /* the largest input, whose layout decides the walk */
    ulpian_space groups, members;
    /* UL_CONTRACT: `groups` again, as a batch of matrices. d's innermost axis is in `n` where that is
     * possible. */
    ulpian_space batch, m, n;
    bool (*interrupted)(void); /* ul_interrupted, which a GPU module cannot link to */
} ul_job;

typedef enum { UL_FILL, UL_CONVERT, UL_SCAN, UL_COMPARE } ul_action;

/* The slots of a sweep, in the places of roles. For UL_FILL, the second one's offset is the row-major
 * position. */
#define UL_FIRST ((ulpian_role)0)
#define UL_SECOND ((ulpian_role)1)

/* One visit to each element. */
typedef struct {
    ul_action action;
    ul_port port[2];
    ul_fill fill;
    ul_tolerance tolerance;
    ulpian_space space;
} ul_sweep;

typedef struct {
    ul_tally tally;          /* of UL_COMPARE */
    ulpian_scan_result scan; /* of UL_SCAN */
} ul_findings;

UL_FN void ul_scan_merge(ulpian_scan_result *into, const ulpian_scan_result *from) {
    into->checksum += from->checksum;
    into->poisoned += from->poisoned;
}

/* The families of kernels among which the GPU engine chooses. Each is a bit. */
typedef enum {
    UL_PATH_ROWS = 1 << 0,         /* norms of rows that fit in a block's shared memory */
    UL_PATH_CLUSTERS = 1 << 1,     /* the same, with each row divided among the blocks of a cluster */
    UL_PATH_STRIPS = 1 << 2,       /* the backward pass of still wider rows */
    UL_PATH_BOXES = 1 << 3,        /* reductions in any layout, dot products among them */
    UL_PATH_SHALLOW = 1 << 4,      /* contractions with short sums */
    UL_PATH_PLAIN_TILES = 1 << 5,  /* matrix products in float64 arithmetic */
    UL_PATH_MATRIX_TILES = 1 << 6, /* on the float64 matrix units */
    UL_PATH_RESIDUES = 1 << 7      /* on the int8 matrix units */
} ul_path;

/* Which paths a job should take, and which it took. */
typedef struct {
    uint32_t forced; /* taken wherever it can be, though another is faster: so a small job can test it */
    uint32_t taken;
} ul_route;

enum { UL_MOST_GPUS = 64 };

#define UL_ENGINE_ABI 5

typedef struct {
    int abi;
    ulpian_status (*probe)(ulpian_error *error); /* of a GPU module: whether it finds any device */
    ulpian_status (*query)(const ulpian_device *device, ulpian_device_info *info, ulpian_error *error);
    ulpian_status (*alloc)(const ulpian_device *device, size_t bytes, void **memory, ulpian_error *error);
    void (*release)(const ulpian_device *device, void *memory);
    ulpian_status (*copy)(const ulpian_device *device, void *to, const void *from, size_t bytes,
                          ulpian_error *error);
    ulpian_status (*set)(const ulpian_device *device, void *memory, int byte, size_t bytes,
                         ulpian_error *error);
    ulpian_status (*synchronize)(const ulpian_device *device, ulpian_error *error);

    /* With `findings`, one for each sweep, it waits for the device; with NULL it only queues the work. */
    ulpian_status (*sweep)(const ulpian_device *device, int count, const ul_sweep *sweeps,
                           ul_findings *findings, ulpian_error *error);
    /* Merges what it judges into `tallies`, by role, and waits for the device. */
    ulpian_status (*run)(const ulpian_device *device, const ul_job *job, ul_tally *tallies,
                         ulpian_error *error);
    /* Whether it can run this job as UL_GRADIENTS. */
    bool (*joins)(const ulpian_device *device, const ul_job *job);
    /* A GPU module has this in place of `run`, so that no job gets around the self-test of its paths. */
    ulpian_status (*run_routed)(const ulpian_device *device, const ul_job *job, ul_route *route,
                                ul_tally *tallies, ulpian_error *error);
} ul_engine;

UL_FN bool ul_present(const ul_port *port) {
    return port->dtype != ULPIAN_NONE;
}

/* The role that a running statistic updates. */
UL_FN ulpian_role ul_previous(ulpian_role next) {
    return next == ULPIAN_NEXT_RUNNING_MEAN ? ULPIAN_RUNNING_MEAN : ULPIAN_RUNNING_VAR;
}

#endif
