#include "tools/process.h"

#include "harness/output_file.h"
#include "harness/report.h"
#include "harness/util.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHRANK "was cut short while it was read; is something still writing it?"

/*
 * The next file or pipe to be opened would take the number of a closed stream, and get what is printed.
 * Reading a closed input or writing a closed output still fails, unless there is nowhere to say so.
 */
static void fill_closed_streams(void) {
    const bool silenced = fcntl(STDERR_FILENO, F_GETFD) < 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        const int mode = fd == STDOUT_FILENO && !silenced ? O_RDONLY : O_WRONLY;
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", mode) != fd) _exit(UL_EXIT_USAGE);
    }
}

static void die_without_draft(int number) {
    ul_remove_draft();
    signal(number, SIG_DFL);
    raise(number);
}

/* Tensor files are mapped, and touching a page that is past a file's end raises SIGBUS with this code. */
static void explain_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code != BUS_ADRERR) {
        die_without_draft(number);
        return;
    }
    /* Several threads may fault at once. */
    static atomic_flag explained = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&explained))
        pause();
    static const char message[] = "ulpian: an input file " SHRANK "\n";
    ul_remove_draft();
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(UL_EXIT_USAGE);
}

void ul_guard_process(void) {
    fill_closed_streams();
    /* Past `ulimit -f` a write then fails, and its draft is removed. Workers inherit this. */
    signal(SIGXFSZ, SIG_IGN);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = explain_bus_error, .sa_flags = SA_SIGINFO}, NULL);
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU};
    for (size_t i = 0; i < UL_COUNT(fatal); i++) {
        struct sigaction before;
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(fatal[i], &(struct sigaction){.sa_handler = die_without_draft}, NULL);
    }
}

static ulpian_status require_whole(const ul_mapping *file, ulpian_error *error) {
    struct stat status;
    if (!file->size || stat(file->path, &status) != 0 || (size_t)status.st_size >= file->size)
        return ULPIAN_OK;
    return ulpian_fail(error, ULPIAN_INVALID, "%s " SHRANK, file->path);
}

ulpian_status ul_require_whole_files(const ul_given *given, ulpian_error *error) {
    for (int i = 0; i < given->file_count; i++)
        UL_TRY(require_whole(&given->files[i].file, error));
    for (ulpian_role role = 0; role < ULPIAN_ROLES; role++)
        UL_TRY(require_whole(&given->sources[role].own, error));
    return ULPIAN_OK;
}
