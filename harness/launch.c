#include "harness/launch.h"

#include "harness/util.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

json_t *ul_shipped_backends(void) {
    char *path = ul_format("%s/backends/hints.json", ulpian_home());
    json_t *list = json_load_file(path, 0, NULL);
    free(path);
    return list ? list : json_array();
}

char *ul_find_backend(const char *name) {
    static const char *const endings[] = {"so", "py"};
    for (size_t i = 0; i < UL_COUNT(endings) && name[0] != '_'; i++) {
        char *path = ul_format("%s/backends/%s.%s", ulpian_home(), name, endings[i]);
        for (char *c = strrchr(path, '/'); *c; c++)
            *c = (char)tolower((unsigned char)*c);
        if (access(path, F_OK) == 0) return path;
        free(path);
    }
    return NULL;
}

static ulpian_status explain_absence(const char *name, ulpian_error *error) {
    ulpian_status status =
        ulpian_fail(error, ULPIAN_INVALID,
                    "there is none of that name in %s/backends; 'ulpian backends' lists them, "
                    "and a plug-in of your own is given by its path",
                    ulpian_home());
    json_t *shipped = ul_shipped_backends();
    for (size_t i = 0; i < json_array_size(shipped); i++) {
        const char *known, *hint;
        if (json_unpack(json_array_get(shipped, i), "{s:s,s:s}", "name", &known, "hint", &hint) == 0 &&
            strcasecmp(known, name) == 0)
            status = ulpian_fail(error, ULPIAN_UNSUPPORTED, "it was not built: %s", hint);
    }
    json_decref(shipped);
    return status;
}

static bool ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcmp(text + length - tail, ending) == 0;
}

static bool is_name(const char *spec) {
    return !strstr(spec, ".py:") && !strchr(spec, '/') && !ends_with(spec, ".so") && !ends_with(spec, ".py");
}

char *ul_backend_file(const char *spec) {
    if (is_name(spec)) return ul_find_backend(spec);
    const char *function = strstr(spec, ".py:");
    return ul_need(strndup(spec, function ? (size_t)(function - spec) + strlen(".py") : strlen(spec)));
}

/* Sets `target` to what the worker is to load, even on failure. */
static ulpian_status resolve(const char *spec, char **target, ulpian_error *error) {
    if (is_name(spec)) {
        *target = ul_find_backend(spec);
        return *target ? ULPIAN_OK : explain_absence(spec, error);
    }
    /* Without a slash, dlopen would search the system's folders. */
    *target = ul_format("%s%s", strchr(spec, '/') ? "" : "./", spec);
    char *file = ul_need(ul_backend_file(spec));
    ulpian_status status = ULPIAN_OK;
    if (access(file, R_OK) != 0)
        status = ulpian_fail(error, ULPIAN_INVALID, "cannot read %s: %s", file, strerror(errno));
    free(file);
    return status;
}

/* A Python backend picks its device as it loads, before it can see the settings. */
static void export_settings(const ul_settings *settings) {
    char gpu[24];
    snprintf(gpu, sizeof gpu, "%" PRId64, settings->gpu);
    setenv("ULPIAN_GPU", gpu, 1);
    if (settings->judge) setenv("ULPIAN_DEVICE", settings->judge == UL_JUDGE_ON_GPU ? "gpu" : "cpu", 1);
    setenv("ULPIAN_HOME", ulpian_home(), 1);
}

/* Never a bare fork: neither OpenMP nor a GPU context survives one. `fds` follow the order of UL_FD_*. */
static int spawn(pid_t *pid, char *const *argv, const int fds[3]) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, fds[i], UL_FD_SHARED + i);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

    /* Ctrl-C and a scheduler signal every process, and the backend must not be blamed for dying of it. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int code = posix_spawnp(pid, argv[0], &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static ulpian_status start(char *const *argv, const ul_settings *settings, ul_process *process,
                           ulpian_error *error) {
    int memory = memfd_create("ulpian-worker", MFD_CLOEXEC), down[2] = {-1, -1}, up[2] = {-1, -1};
    bool ready = memory >= 0 && ftruncate(memory, sizeof(ul_shared)) == 0 && pipe2(down, O_CLOEXEC) == 0 &&
                 pipe2(up, O_CLOEXEC) == 0;
    ul_shared *shared =
        ready ? mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0) : MAP_FAILED;
    int code = errno;
    *process = (ul_process){0, down[1], up[0], down[0], shared};
    if (shared != MAP_FAILED) {
        shared->size = sizeof *shared;
        shared->settings = *settings;
        fcntl(process->requests, F_SETFL, O_NONBLOCK);
        fcntl(process->replies, F_SETFL, O_NONBLOCK);
        code = spawn(&process->pid, argv, (int[]){memory, down[0], up[1]});
    }
    close(memory);
    close(up[1]);
    if (process->pid) return ULPIAN_OK;
    ul_process_end(process);
    return ulpian_fail(error, ULPIAN_FAILED, "cannot start %s: %s", argv[0], strerror(code));
}

ulpian_status ul_launch(const ul_settings *settings, ul_process *process, ulpian_error *error) {
    char *target = NULL;
    ulpian_status status = resolve(settings->backend, &target, error);
    if (status == ULPIAN_OK && target) {
        bool python = ends_with(target, ".py") || strstr(target, ".py:");
        char *host = ul_format("%s/%s", ulpian_home(), python ? "backends/_worker.py" : "harness/worker");
        char *interpreter = getenv("ULPIAN_PYTHON");
        char *argv[] = {interpreter && *interpreter ? interpreter : "python3", host, target, NULL};
        export_settings(settings);
        /* Whoever started us may have left SIGCHLD ignored, which would discard the worker's status. */
        signal(SIGCHLD, SIG_DFL);
        status = start(argv + !python, settings, process, error);
        free(host);
    }
    free(target);
    return status;
}

void ul_process_end(ul_process *process) {
    if (!process->shared) return;
    if (process->pid) {
        kill(process->pid, SIGKILL);
        /* A process stuck in a GPU driver may never end, and the run must. */
        for (int tries = 0; tries < 20000 && waitpid(process->pid, NULL, WNOHANG) == 0; tries++)
            usleep(tries < 100 ? 100 : 1000);
    }
    close(process->requests);
    close(process->replies);
    close(process->held);
    if (process->shared != MAP_FAILED) munmap(process->shared, sizeof *process->shared);
    *process = (ul_process){0};
}
