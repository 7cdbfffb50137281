// An executor and its layouts in, kernel launches out.
//
// Any body of primitives with static shapes can be scheduled: what does not fit one loop nest takes several launches,
// with temporaries between them.
#pragma once

#include "jit/schedule/launch.h"

typedef struct {
    int64_t stride[JIT_MAX_RANK]; // in elements
} Layout;

typedef struct {
    LIST(Launch) launches;
    LIST(int64_t) temporary_bytes;
    struct Scheduler *scheduler;
} Schedule;

// `layouts` has one entry for each input and then each output. No output overlaps itself. The schedule lives in
// `arena`.
jit_status schedule_executor(Arena *arena, const Node *executor, const Layout *layouts, const Target *target,
                             Schedule *schedule, jit_error *error);

// Whether that output may be the very memory of that input, given that their types and layouts are equal.
bool schedule_allows_in_place(const Schedule *schedule, int input, int output);
