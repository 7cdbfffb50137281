#include "jit/runtime/profile.h"

#include "jit/runtime/dump.h"
#include "jit/runtime/machine.h"
#include "lib/base/arithmetic.h"
#include "lib/base/locks.h"
#include "lib/base/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_EVENTS = 1 << 16, MOST_OPS_IN_NAME = 8 };

struct Timer {
    Entry entry;
    const char *name;
    int64_t calls, nanoseconds;
    Timer *earlier; // in the list of those that have run
};

typedef struct {
    const Timer *timer;
    int64_t start, nanoseconds;
    int thread;
} Event;

// TABLE_LOCK guards all that changes.
struct Profile {
    Table *timers;
    Timer *latest;
    int64_t epoch, timer_count, event_count;
    Event events[MAX_EVENTS]; // a ring
};

Profile *profile_create(Arena *owner) {
    Profile *profile = NEW(owner, Profile, 1);
    profile->timers = table_create(owner, INT64_MAX, INT64_MAX);
    profile->epoch = now_nanoseconds();
    return profile;
}

Timer *profile_timer(const Draft *draft, const Task *task) {
    Text name = {.arena = draft->arena};
    print_origins(&name, task, MOST_OPS_IN_NAME);
    Timer *fresh = entry_create(draft->arena, digest_add((Digest){0}, name.data, name.size), sizeof(Timer));
    fresh->name = arena_string(fresh->entry.arena, name.data, name.size);
    return entry_give(draft->arena, table_add(draft->program->profile->timers, &fresh->entry));
}

void profile_record(Profile *profile, Timer *timer, int64_t start) {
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
    profile->events[profile->event_count++ % MAX_EVENTS] = (Event){timer, start - profile->epoch, nanoseconds, thread};
    unlock(TABLE_LOCK);
}

// With a decimal point, whatever the locale.
static const char *thousandths(Arena *arena, int64_t count) {
    return arena_printf(arena, "%" PRId64 ".%03" PRId64, count / 1000, count % 1000);
}

static int by_falling_time(const void *a, const void *b) {
    int64_t first = ((const Timer *)a)->nanoseconds, second = ((const Timer *)b)->nanoseconds;
    return (first < second) - (first > second);
}

void print_profile_table(Text *text, const Profile *profile) {
    int64_t count = table_read(&profile->timer_count), total = 1;
    Timer *rows = NEW(text->arena, Timer, count);
    lock(TABLE_LOCK);
    const Timer *timer = profile->latest;
    for (int64_t i = 0; i < count; i++, timer = timer->earlier) {
        rows[i] = *timer;
        total += timer->nanoseconds;
    }
    unlock(TABLE_LOCK);
    qsort(rows, (size_t)count, sizeof(Timer), by_falling_time);
    text_printf(text, "%5s %12s %9s %12s  %s\n", "share", "total ms", "calls", "each us", "kernel");
    for (const Timer *row = rows; row < rows + count; row++)
        text_printf(text, "%4" PRId64 "%% %12s %9" PRId64 " %12s  %s\n", (100 * row->nanoseconds + total / 2) / total,
                    thousandths(text->arena, row->nanoseconds / 1000), row->calls,
                    thousandths(text->arena, row->nanoseconds / row->calls), row->name);
}

static void put_json_string(Text *text, const char *string) {
    text_put(text, "\"");
    for (const char *at = string, *end = at + strlen(at); at < end;) {
        uint32_t code = 0;
        int length = utf8_decode(at, end, &code);
        if (length && code >= ' ' && code != '"' && code != '\\')
            text_append(text, at, (size_t)length);
        else
            text_printf(text, "\\u%04x", length ? code : 0xFFFD);
        at += length ? length : 1;
    }
    text_put(text, "\"");
}

void print_chrome_trace(Text *text, const Profile *profile) {
    Event *events = NEW(text->arena, Event, MAX_EVENTS);
    lock(TABLE_LOCK);
    int64_t count = profile->event_count, first = max64(0, count - MAX_EVENTS);
    memcpy(events, profile->events, (size_t)(count - first) * sizeof(Event));
    unlock(TABLE_LOCK);
    text_put(text, "{\"traceEvents\": [");
    for (int64_t i = first, process = getpid(); i < count; i++) {
        const Event *event = &events[i % MAX_EVENTS];
        text_put(text, i > first ? ",\n{\"name\": " : "\n{\"name\": ");
        put_json_string(text, event->timer->name);
        text_printf(text, ", \"ph\": \"X\", \"ts\": %s, \"dur\": %s, \"pid\": %" PRId64 ", \"tid\": %d}",
                    thousandths(text->arena, event->start), thousandths(text->arena, event->nanoseconds), process,
                    event->thread);
    }
    text_put(text, "\n]}\n");
}
