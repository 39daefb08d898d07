#include "cases/files/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdckdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

ulpian_status ul_map(const char *path, ul_mapping *mapping, ulpian_error *error) {
    *mapping = (ul_mapping){.path = path, .data = (const unsigned char *)""};
    /* Opening a pipe must not wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return ulpian_fail(error, ULPIAN_INVALID, "cannot open %s: %s", path, strerror(errno));
    ulpian_status status = ULPIAN_OK;
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        status = ulpian_fail(error, ULPIAN_INVALID, "%s is not a regular file", path);
    } else if (facts.st_size > 0) {
        void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED)
            status = ulpian_fail(error, ULPIAN_INVALID, "cannot map the %jd bytes of %s: %s",
                                 (intmax_t)facts.st_size, path, strerror(errno));
        else
            *mapping = (ul_mapping){path, data, (size_t)facts.st_size};
    }
    close(descriptor);
    return status;
}

void ul_unmap(ul_mapping *mapping) {
    if (mapping->size > 0) munmap((void *)mapping->data, mapping->size);
    mapping->size = 0;
}

ulpian_status ul_refuse_format(const ul_mapping *file, const char *format, ulpian_error *error) {
    static const struct {
        const char *start, *advice;
    } known[] = {
        {"PK\3\4", "it is a zip archive. NumPy's must be named FILE.npz; save a .pt file's tensors with "
                   "safetensors.torch.save_file"},
        {"\x93NUMPY", "it is a .npy file. Name its tensor in the case, like x=FILE.npy"},
        {"version https://git-lfs", "it is a Git LFS pointer. Run git lfs pull"},
    };
    const char *advice = file->size == 0 ? "it is empty" : "it does not start like one";
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        const size_t length = strlen(known[i].start);
        if (file->size >= length && memcmp(file->data, known[i].start, length) == 0) advice = known[i].advice;
    }
    return ulpian_fail(error, ULPIAN_INVALID, "%s is not a %s file: %s", file->path, format, advice);
}

uint64_t ul_little_endian(const unsigned char *bytes, int count) {
    uint64_t value = 0;
    while (count-- > 0)
        value = value << 8 | bytes[count];
    return value;
}

bool ul_packed_bytes(int rank, const int64_t *dims, size_t element_bytes, size_t *bytes) {
    /* An empty tensor's other extents must be in range too. */
    int64_t product = (int64_t)element_bytes;
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        empty |= dims[i] == 0;
        if (dims[i] > 0 && ckd_mul(&product, product, dims[i])) return false;
    }
    *bytes = empty ? 0 : (size_t)product;
    return true;
}
