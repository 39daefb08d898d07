/* The page is harness/page/ with the report inside it. Its script shows text only through textContent. */
#include "harness/html.h"

#include "harness/page/page.h"
#include "harness/util.h"

#include <string.h>

/* No '<' may stand in a script element, and JSON can spell it another way. */
static ssize_t put_escaped(void *out, const char *bytes, size_t count) {
    const char *end = bytes + count;
    for (const char *next; (next = memchr(bytes, '<', (size_t)(end - bytes))); bytes = next + 1) {
        fwrite(bytes, 1, (size_t)(next - bytes), out);
        fputs("\\u003c", out);
    }
    fwrite(bytes, 1, (size_t)(end - bytes), out);
    return ferror(out) ? 0 : (ssize_t)count;
}

bool ul_write_html(const ul_report *report, FILE *out) {
    FILE *escaped = ul_need(fopencookie(out, "w", (cookie_io_functions_t){.write = put_escaped}));
    const bool written = fputs(PAGE_HEAD, out) != EOF && ul_write_json(report, escaped);
    return fclose(escaped) == 0 && written && fputs(PAGE_TAIL, out) != EOF;
}
