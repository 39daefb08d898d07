/* How cases are run and judged, and what they ran on. Both are plain data, shared with the worker. */
#ifndef ULPIAN_HARNESS_SETTINGS_H
#define ULPIAN_HARNESS_SETTINGS_H

#include <ulpian/contract.h>

#include <limits.h>

typedef enum { UL_JUDGE_WHERE_IT_RUNS, UL_JUDGE_ON_CPU, UL_JUDGE_ON_GPU } ul_judge;

/* Zero is the default of every field. */
typedef struct {
    char backend[PATH_MAX]; /* as given to --backend */
    ul_judge judge;
    int64_t gpu;
    char contract[ULPIAN_CONTRACT_TEXT]; /* applied on top of the backend's own */
    char rule[ULPIAN_CONTRACT_TEXT];
    uint64_t seed;
    int64_t repeat;        /* runs of each case; 0 is one */
    uint64_t max_memory;   /* bytes; 0 is whatever is free */
    double timeout;        /* seconds for one call into the backend; 0 grows with the case */
    bool ration_diagnosis; /* leave failures undiagnosed once that takes most of the time */
} ul_settings;

typedef struct {
    char name[128];
    char version[256];   /* of the library under test */
    char device[288];    /* where the backend runs */
    char reference[288]; /* where it is judged */
    bool on_gpu;         /* whether `device` is one */
    uint32_t omits[ULPIAN_OPS];
} ul_identity;

#endif
