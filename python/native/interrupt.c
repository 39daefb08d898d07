/* Long calls into the library: other Python threads run meanwhile, and so do signal handlers. */
#include "python/native/native.h"

#include <sys/syscall.h>
#include <unistd.h>

static thread_local bool in_handler;

/* True if a handler raised, as that of Ctrl-C does. Its exception stays pending. */
static bool run_signal_handlers(void *context) {
    /* Python runs handlers on the main thread alone. A daemon thread that took the GIL while Python shuts
     * down would be ended in the middle of a parallel loop. */
    if (syscall(SYS_gettid) != getpid()) return false;
    PyEval_RestoreThread(context);
    in_handler = true;
    const bool raised = PyErr_CheckSignals() != 0;
    in_handler = false;
    PyEval_SaveThread();
    return raised;
}

PyThreadState *ul_py_begin_work(void) {
    /* The suspended call still holds this thread's working memory. */
    if (in_handler) {
        PyErr_SetString(PyExc_RuntimeError, "a signal handler cannot use Ulpian while Ulpian is at work");
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    ulpian_set_interrupt(run_signal_handlers, thread);
    return thread;
}

bool ul_py_end_work(PyThreadState *thread, ulpian_status status, const ulpian_error *error) {
    ulpian_set_interrupt(NULL, NULL);
    PyEval_RestoreThread(thread);
    return !PyErr_Occurred() && ul_py_ok(status, error);
}
