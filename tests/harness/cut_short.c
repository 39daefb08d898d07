/* Preloaded, it cuts the file $CUT_FILE to $CUT_TO bytes as soon as that is mapped, as another process might.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The command opens a file, maps it and closes it. Unlike mmap, close has one name under all build flags. */
__attribute__((visibility("default"))) int close(int fd) {
    const char *path = getenv("CUT_FILE"), *length = getenv("CUT_TO");
    struct stat closing, named;
    if (path && length && fstat(fd, &closing) == 0 && stat(path, &named) == 0 &&
        closing.st_dev == named.st_dev && closing.st_ino == named.st_ino &&
        truncate(path, strtol(length, NULL, 10)) != 0)
        abort();
    int (*real_close)(int);
    *(void **)&real_close = dlsym(RTLD_NEXT, "close");
    return real_close(fd);
}
