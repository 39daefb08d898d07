/* Runs a block's threads as coroutines, warp by warp, and stops at any collective that only some of them
 * reach. */
#include "ref_gpu/runtime.h"

#include <stdio.h>
#include <ucontext.h>

emulated_index threadIdx, blockIdx, blockDim, gridDim;
bool emulated_votes_fail;
long emulated_launches; /* a test reads this through dlsym */

namespace {

enum { MAX_THREADS = 512, STACK_BYTES = 96 << 10 };
enum State { IN_WARP, POLLING, IN_BLOCK, DONE };

struct Thread {
    void *resume[5];
    bool started;
    State state;
    unsigned exchanges;
    alignas(64) char stack[STACK_BYTES];
} threads[MAX_THREADS];

void *scheduler[5];
uint64_t exchanged[2][MAX_THREADS];
void (*body)(const void *);
const void *body_closure;

/* swapcontext makes a system call each time, so it only starts a thread. */
__attribute__((noinline)) void jump(void **to) {
    __builtin_longjmp(to, 1);
}

__attribute__((noinline)) void wait(State state) {
    threads[threadIdx.x].state = state;
    if (!__builtin_setjmp(threads[threadIdx.x].resume)) jump(scheduler);
}

void thread_main() {
    for (;;) {
        body(body_closure);
        wait(DONE);
    }
}

__attribute__((noinline)) void start(Thread *thread) {
    static ucontext_t context;
    thread->started = true;
    getcontext(&context);
    context.uc_stack.ss_sp = thread->stack;
    context.uc_stack.ss_size = sizeof thread->stack;
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

__attribute__((noinline)) void resume(unsigned index) {
    threadIdx.x = index;
    if (__builtin_setjmp(scheduler)) return;
    if (threads[threadIdx.x].started) jump(threads[threadIdx.x].resume);
    start(&threads[threadIdx.x]);
}

State common_state(unsigned first, unsigned count) {
    for (unsigned i = first; i < first + count; i++) {
        if (threads[i].state == threads[first].state) continue;
        fprintf(stderr, "emulation: threads %u and %u of block %u diverge at a collective\n", first, i,
                blockIdx.x);
        abort();
    }
    return threads[first].state;
}

/* Whether `variable` holds the name of the file `source`. */
bool names(const char *variable, const char *source) {
    const char *name = getenv(variable);
    return name && strcmp(name, basename(source)) == 0;
}

} // namespace

void __syncthreads() { // NOLINT(bugprone-reserved-identifier)
    wait(IN_BLOCK);
}

void emulated_poll() {
    wait(POLLING);
}

const uint64_t *emulated_exchange(uint64_t word) {
    uint64_t *slots = exchanged[threads[threadIdx.x].exchanges++ % 2];
    slots[threadIdx.x] = word;
    wait(IN_WARP);
    return slots + (threadIdx.x & ~31U);
}

/*
 * A test breaks the kernels of one file, such as dot.hip, by naming it in a variable. EMULATED_GPU_SKIPS
 * keeps them from running. With EMULATED_GPU_MISCOUNTS their warp votes say no, so they overlook wrong
 * elements.
 */
void emulated_launch(const char *source, int blocks, int count, void (*run)(const void *),
                     const void *closure) {
    if (blocks < 1 || count > MAX_THREADS || count % 32) abort();
    emulated_launches++;
    if (names("EMULATED_GPU_SKIPS", source)) return;
    emulated_votes_fail = names("EMULATED_GPU_MISCOUNTS", source);
    body = run;
    body_closure = closure;
    gridDim.x = (unsigned)blocks;
    blockDim.x = (unsigned)count;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        bool polling = false;
        do {
            /* While any warp polls, the others stay at their barrier. */
            const bool barred = polling;
            polling = false;
            for (unsigned warp = 0; warp < blockDim.x; warp += 32) {
                if (barred && threads[warp].state != POLLING) continue;
                do {
                    for (unsigned lane = 0; lane < 32; lane++)
                        resume(warp + lane);
                } while (common_state(warp, 32) == IN_WARP);
                polling |= threads[warp].state == POLLING;
            }
        } while (polling || common_state(0, blockDim.x) != DONE);
    }
}
