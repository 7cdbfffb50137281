// Records the time that a program's steps take, summed by name over all of its plans and threads.
#pragma once

#include "jit/plan/label.h"

enum { MAX_EVENTS = 1 << 16 };

typedef struct Timer {
    Entry entry;
    const char *name, *op;
    int64_t calls, nanoseconds;
    double floor_cycles;
    struct Timer *earlier; // in the list of those that have run
} Timer;

typedef struct {
    const Timer *timer;
    int64_t start, nanoseconds;
    int thread;
} Event;

// TABLE_LOCK guards all that changes.
typedef struct {
    Table *timers;
    Timer *latest;
    int64_t epoch, timer_count, event_count;
    Event events[MAX_EVENTS]; // a ring
} Profile;

Profile *profile_create(Arena *owner);
// The timer for steps with these names. It lives as long as the profile.
Timer *profile_timer(Arena *scratch, Profile *profile, const StepLabel *label);
// Records a step that started at `start` and has just ended.
void profile_record(Profile *profile, Timer *timer, int64_t start, double floor_cycles);
