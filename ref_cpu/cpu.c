#include "ref_cpu/cpu.h"

#include "core/interrupt.h"
#include "core/unsaved.h"

#include <fenv.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>

/* A library under test may have turned flushing on in these threads. fesetenv would cost as much as a tiny
 * case. */
typedef unsigned float_mode;

static float_mode enter_default_mode(void) {
    const float_mode saved = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    return saved;
}

static void restore_mode(float_mode saved) {
    _mm_setcsr(saved);
}
#else
typedef fenv_t float_mode;

static float_mode enter_default_mode(void) {
    float_mode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static void restore_mode(float_mode saved) {
    fesetenv(&saved);
}
#endif

int ul_task_count(int64_t units, double elements) {
    return (int)ul_max(ul_min(ul_min(elements / UL_TASK_ELEMENTS, UL_MAX_TASKS), (double)units), 1);
}

typedef struct {
    int tasks;
    int64_t units;
    void (*body)(void *, ul_task);
    void *context;
    int next, finished; /* shared counts of tasks */
} loop;

static void run_task(const loop *l, int index) {
    if (ul_interrupted()) return;
    const float_mode saved = enter_default_mode();
    l->body(l->context, (ul_task){index, l->units * index / l->tasks, l->units * (index + 1) / l->tasks});
    restore_mode(saved);
}

static int claim_task(loop *l) {
    return __atomic_fetch_add(&l->next, 1, __ATOMIC_RELAXED);
}

static void run_tasks(loop *l, int first) {
    for (int index = first; index < l->tasks; index = claim_task(l)) {
        run_task(l, index);
        __atomic_fetch_add(&l->finished, 1, __ATOMIC_RELAXED);
    }
}

/*
 * Only the calling thread may run the interrupt callback, so in a long loop it keeps polling until the other
 * threads have finished too. It always takes the first task, and so knows whether the loop is a long one.
 */
static void run_tasks_and_poll(loop *l) {
    enum { LONG_MILLISECONDS = 20, NAP_NANOSECONDS = 100000 };
    const int64_t start = ul_coarse_milliseconds();
    run_tasks(l, 0);
    if (ul_coarse_milliseconds() - start < LONG_MILLISECONDS) return;
    while (__atomic_load_n(&l->finished, __ATOMIC_RELAXED) < l->tasks && !ul_interrupted())
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

void ul_parallel(int tasks, int64_t units, void (*body)(void *context, ul_task task), void *context) {
    loop l = {tasks, units, body, context, .next = 0};
    if (tasks == 1) {
        run_task(&l, 0);
        return;
    }
    const bool *flag = ul_interrupt_flag();
    const pthread_t caller = pthread_self();
    if (flag) l.next = 1;
#pragma omp parallel
    if (flag && pthread_equal(pthread_self(), caller)) {
        run_tasks_and_poll(&l);
    } else {
        ul_interrupt_follow(flag);
        run_tasks(&l, claim_task(&l));
        ul_interrupt_follow(NULL);
    }
}

static pthread_key_t memory_key;
static bool has_memory_key;

static void create_memory_key(void) {
    has_memory_key = pthread_key_create(&memory_key, free) == 0;
}

void *ul_thread_memory(size_t bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_memory_key);
    if (!has_memory_key) return NULL;
    void *memory = pthread_getspecific(memory_key);
    if (memory) return memory;
    memory = aligned_alloc(64, bytes);
    if (pthread_setspecific(memory_key, memory) == 0) return memory;
    free(memory);
    return NULL;
}

/* ULPIAN_ISA caps the choice, to test the narrower paths on a wide machine. */
static ulpian_status choose_kernels(const ul_cpu_kernels **kernels, ulpian_error *error) {
    static const char *const NAMES[] = {"portable", "avx2", "avx512"};
    const char *cap = getenv("ULPIAN_ISA");
    int level = 2;
    while (cap && *cap && level >= 0 && strcasecmp(cap, NAMES[level]) != 0)
        level--;
    *kernels = &ul_kernels_portable;
    if (level < 0)
        return ulpian_fail(error, ULPIAN_INVALID, "ULPIAN_ISA is '%s': it must be portable, avx2 or avx512",
                           cap);
#ifdef __x86_64__
    if (level < 1 || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return ULPIAN_OK;
    const bool wide = level == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    *kernels = wide ? &ul_kernels_avx512 : &ul_kernels_avx2;
#endif
    return ULPIAN_OK;
}

/* The rest of the first line of a /proc file that starts with `key`, after its colon. */
static bool read_field(const char *path, const char *key, char *value, size_t size) {
    FILE *file = fopen(path, "re");
    if (!file) return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) {
        const char *colon = strchr(line, ':');
        found = colon && strncmp(line, key, strlen(key)) == 0;
        if (found) snprintf(value, size, "%.*s", (int)strcspn(colon + 2, "\n"), colon + 2);
    }
    fclose(file);
    return found;
}

static ulpian_status query(const ulpian_device *device, ulpian_device_info *info, ulpian_error *error) {
    (void)device;
    const ul_cpu_kernels *kernels;
    const ulpian_status status = choose_kernels(&kernels, error);
    *info = (ulpian_device_info){.name = "CPU"};
    snprintf(info->runtime, sizeof info->runtime, "%s", kernels->name);
    read_field("/proc/cpuinfo", "model name", info->name, sizeof info->name);
    info->free_bytes = info->total_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    char kilobytes[64];
    if (read_field("/proc/meminfo", "MemAvailable", kilobytes, sizeof kilobytes))
        info->free_bytes = strtoull(kilobytes, NULL, 10) * 1024;
    return status;
}

static ulpian_status alloc(const ulpian_device *device, size_t bytes, void **memory, ulpian_error *error) {
    (void)device;
    const size_t huge_page = (size_t)2 << 20;
    const bool huge = bytes >= 2 * huge_page;
    if (posix_memalign(memory, huge ? huge_page : 256, bytes ? bytes : 1) != 0)
        return ulpian_fail(error, ULPIAN_NO_MEMORY, "cannot allocate %zu bytes of host memory", bytes);
    if (huge) madvise(*memory, bytes, MADV_HUGEPAGE);
    return ULPIAN_OK;
}

static void release(const ulpian_device *device, void *memory) {
    (void)device;
    free(memory);
}

typedef struct {
    char *to;
    const char *from; /* NULL: set to `byte` */
    int byte;
} transfer;

static void transfer_part(void *context, ul_task task) {
    const transfer *t = context;
    const size_t bytes = (size_t)(task.end - task.begin);
    if (t->from)
        memcpy(t->to + task.begin, t->from + task.begin, bytes);
    else
        memset(t->to + task.begin, t->byte, bytes);
}

static ulpian_status run_transfer(transfer t, size_t bytes, ulpian_error *error) {
    if (bytes)
        ul_parallel(ul_task_count((int64_t)bytes, (double)bytes / 32), (int64_t)bytes, transfer_part, &t);
    return ul_interrupt_status(ULPIAN_OK, error);
}

static ulpian_status copy(const ulpian_device *device, void *to, const void *from, size_t bytes,
                          ulpian_error *error) {
    (void)device;
    return run_transfer((transfer){to, from, 0}, bytes, error);
}

static ulpian_status set(const ulpian_device *device, void *memory, int byte, size_t bytes,
                         ulpian_error *error) {
    (void)device;
    return run_transfer((transfer){memory, NULL, byte}, bytes, error);
}

static ulpian_status synchronize(const ulpian_device *device, ulpian_error *error) {
    (void)device, (void)error;
    return ULPIAN_OK;
}

static ulpian_status out_of_memory(ulpian_error *error) {
    return ulpian_fail(error, ULPIAN_NO_MEMORY, "cannot allocate the CPU reference's working memory");
}

static ulpian_status sweep(const ulpian_device *device, int count, const ul_sweep *sweeps,
                           ul_findings *findings, ulpian_error *error) {
    (void)device;
    const ul_cpu_kernels *kernels;
    const ulpian_status status = choose_kernels(&kernels, error);
    for (int i = 0; i < count && status == ULPIAN_OK; i++)
        if (!kernels->sweep(&sweeps[i], findings ? &findings[i] : NULL)) return out_of_memory(error);
    return ul_interrupt_status(status, error);
}

static ulpian_status run(const ulpian_device *device, const ul_job *job, ul_tally *tallies,
                         ulpian_error *error) {
    (void)device;
    const ul_cpu_kernels *kernels;
    const ulpian_status status = choose_kernels(&kernels, error);
    return status == ULPIAN_OK && !kernels->run(job, tallies) ? out_of_memory(error) : status;
}

static bool joins(const ulpian_device *device, const ul_job *job) {
    (void)device;
    return ul_missing_statistics(job) && job->groups.count > UL_LEAST_SLAB && job->members.rank == 1 &&
           job->members.count > 0 && job->members.count <= UL_SHORT_ROW;
}

const ul_engine ul_cpu_engine = {UL_ENGINE_ABI, NULL,        query, alloc, release, copy,
                                 set,           synchronize, sweep, run,   joins,   NULL};
