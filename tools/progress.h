// One line on standard error that shows how far long work has come. Unless that is a terminal, nothing is written.
#pragma once

#include <stdint.h>

// Shows "[3/10] name" for the item that starts now, counting from 0.
void progress_show(int64_t index, int64_t count, const char *name);
// Call this before printing anything else.
void progress_clear(void);
