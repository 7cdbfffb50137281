#include "jit/inspect/profile_report.h"

#include "lib/base/arithmetic.h"
#include "lib/base/locks.h"
#include "lib/base/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
