#include <ulpian/base.h>

#include "core/plain_text.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

ulpian_status ulpian_fail(ulpian_error *error, ulpian_status status, const char *format, ...) {
    if (!error) return status;
    ulpian_error fresh;
    va_list arguments;
    va_start(arguments, format);
    ul_print_list(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
    return status;
}

const char *ulpian_version(void) {
    return ULPIAN_VERSION;
}

static char home[PATH_MAX + 16];

static bool try_home(const char *folder, const char *below) {
    char probe[sizeof home + 16];
    snprintf(home, sizeof home, "%s%s", folder, below);
    snprintf(probe, sizeof probe, "%s/ref_gpu", home);
    if (access(probe, F_OK) == 0) return true;
    snprintf(probe, sizeof probe, "%s/backends", home);
    return access(probe, F_OK) == 0;
}

static void find_home(void) {
    const char *stated = getenv("ULPIAN_HOME");
    if (stated && *stated) {
        try_home(stated, "");
        return;
    }
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(home, &self) && realpath(self.dli_fname, path)) {
        const char *folder = dirname(path);
        if (try_home(folder, "/ulpian-0") || try_home(folder, "")) return;
    }
    /* A statically linked program can be anywhere. */
    try_home(ULPIAN_INSTALLED_HOME, "");
}

const char *ulpian_home(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_home);
    return home;
}
