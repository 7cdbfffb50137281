#include "tools/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"
enum { LONGEST_NAME = 60 }; // a line that wraps could not be cleared

// The cursor goes back to the start, so that a stray message covers the line and does not follow it.
void progress_show(int64_t index, int64_t count, const char *name) {
    if (isatty(STDERR_FILENO))
        fprintf(stderr, CLEAR_LINE "[%" PRId64 "/%" PRId64 "] %.*s\r", index + 1, count, LONGEST_NAME, name);
}

void progress_clear(void) {
    if (isatty(STDERR_FILENO)) fputs(CLEAR_LINE, stderr);
}
