// How compiled kernels are called.
#pragma once

#include <stdint.h>

enum { SCRATCH_ALIGNMENT = 64 };

// What all threads of one run share. Launches of a run follow each other, so one frame serves them all.
typedef struct {
    int64_t finished_chunks; // 0 between launches; the thread that counts the last chunk runs the finishing stages
    int64_t bad_index;       // the index that was out of range, when a kernel fails
    void *buffers[];
} KernelFrame;

// Runs the chunks from `begin` up to `end`, which is greater. `scratch` is the calling thread's own. Every chunk of a
// launch must run exactly once, even after a failure. Returns 0, or 1 + the number of the index check that failed.
typedef int32_t (*KernelFunction)(const int64_t *arguments, KernelFrame *frame, int64_t begin, int64_t end,
                                  void *scratch);
