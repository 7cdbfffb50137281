// The time that a program's steps take, summed by name over all of its plans and threads.
#pragma once

#include "jit/runtime/draft.h"

typedef struct Profile Profile;
typedef struct Timer Timer;

Profile *profile_create(Arena *owner);
// The timer for steps that compute these ops. It lives as long as the profile.
Timer *profile_timer(const Draft *draft, const Task *task);
// Records a step that started at `start` and has just ended.
void profile_record(Profile *profile, Timer *timer, int64_t start);

void print_profile_table(Text *text, const Profile *profile);
// The latest 65,536 steps, as JSON for Perfetto or chrome://tracing.
void print_chrome_trace(Text *text, const Profile *profile);
