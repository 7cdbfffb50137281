#include "jit/run/profile.h"

#include "lib/base/clock.h"
#include "lib/base/locks.h"

#include <string.h>
#include <unistd.h>

Profile *profile_create(Arena *owner) {
    Profile *profile = NEW(owner, Profile, 1);
    profile->timers = table_create(owner, INT64_MAX, INT64_MAX);
    profile->epoch = now_nanoseconds();
    return profile;
}

Timer *profile_timer(Arena *scratch, Profile *profile, const StepLabel *label) {
    Digest key = digest_add(digest_add((Digest){0}, label->name, strlen(label->name)), label->op, strlen(label->op));
    Timer *fresh = entry_create(scratch, key, sizeof(Timer));
    fresh->name = copy_name(fresh->entry.arena, label->name);
    fresh->op = copy_name(fresh->entry.arena, label->op);
    return entry_give(scratch, table_add(profile->timers, &fresh->entry));
}

void profile_record(Profile *profile, Timer *timer, int64_t start, double floor_cycles) {
    static _Thread_local int thread;
    int64_t nanoseconds = now_nanoseconds() - start;
    if (!thread) thread = gettid();
    lock(TABLE_LOCK);
    if (!timer->calls++) {
        timer->earlier = profile->latest;
        profile->latest = timer;
        profile->timer_count++;
    }
    timer->nanoseconds += nanoseconds;
    timer->floor_cycles += floor_cycles;
    profile->events[profile->event_count++ % MAX_EVENTS] = (Event){timer, start - profile->epoch, nanoseconds, thread};
    unlock(TABLE_LOCK);
}
