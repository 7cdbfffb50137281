// The scheduler's interface: it takes an executor and the layouts of its inputs and outputs, and returns launches.
//
// It accepts any body of primitives with static shapes. A body that does not fit one kernel becomes several launches,
// which pass values through temporary buffers.
#pragma once

#include "jit/schedule/launch.h"

// An output that is to replace a part of an input, and starts `shift` elements into it.
typedef struct {
    int32_t is_wanted, input;
    int64_t shift;
} Box;

typedef struct {
    int64_t stride[JIT_MAX_RANK]; // in elements
    bool is_constant;             // its elements are the same in every run
    Box box;
} Layout;

typedef struct {
    LIST(Launch) launches;
    LIST(int64_t) temporary_bytes;
    struct Scheduler *scheduler;
} Schedule;

// What to do with the loop nests after each step. A zeroed one does nothing.
typedef struct {
    bool verifies;
    Text *text;          // if not NULL, the nests are printed here
    const char *step;    // if not NULL, they are printed only after the step of this name
    Text *choices;       // if not NULL, the estimates behind each choice are printed here
    const char *forcing; // if not NULL, overrides the estimator: "CHOICE=CANDIDATE" or "random=SEED"
} ScheduleWatch;

// Fails, listing the scheduler's steps, unless one of them has this name.
jit_status check_step_name(Arena *scratch, const char *name, jit_error *error);

// `layouts` has one entry for each input and then each output. No output overlaps itself. The schedule lives in
// `arena`.
jit_status schedule_executor(Arena *arena, const Node *executor, const Layout *layouts, const Target *target,
                             const ScheduleWatch *watch, Schedule *schedule, jit_error *error);

// Whether the caller may pass the same memory for that input and that output. Their types and layouts must be equal,
// unless the output is a box of that input.
bool schedule_allows_in_place(const Schedule *schedule, int input, int output);
