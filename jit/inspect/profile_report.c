#include "jit/inspect/profile_report.h"

#include "lib/base/arithmetic.h"
#include "lib/base/clock.h"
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

// Times a chain of additions, each of which takes one cycle. The fastest try is the least disturbed.
static double cycles_per_nanosecond(void) {
    enum { TRIES = 8, TURNS = 20000, ADDITIONS = 4 };
    int64_t fastest = INT64_MAX;
    uint64_t a = 1, b = 1;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        int64_t start = now_nanoseconds();
        for (int turn = 0; turn < TURNS; turn++) {
            a += b, b += a, a += b, b += a;
            __asm__ volatile("" : "+r"(a), "+r"(b));
        }
        fastest = clamp64(now_nanoseconds() - start, 1, fastest);
    }
    return (double)TURNS * ADDITIONS / (double)fastest;
}

static int by_op(const void *a, const void *b) { return strcmp(((const Timer *)a)->op, ((const Timer *)b)->op); }

static int64_t percent(int64_t part, int64_t total) { return (100 * part + total / 2) / total; }

static void print_costliest_ops(Text *text, const Timer *kernels, int64_t count, int64_t total) {
    enum { MOST_OPS = 10 };
    Timer *rows = COPY(text->arena, Timer, kernels, count);
    qsort(rows, (size_t)count, sizeof(Timer), by_op);
    int64_t distinct = 0;
    for (const Timer *row = rows; row < rows + count; row++) {
        if (distinct && !by_op(row, &rows[distinct - 1])) {
            rows[distinct - 1].nanoseconds += row->nanoseconds;
            rows[distinct - 1].floor_cycles += row->floor_cycles;
        } else {
            rows[distinct++] = *row;
        }
    }
    qsort(rows, (size_t)distinct, sizeof(Timer), by_falling_time);
    double speed = cycles_per_nanosecond();
    text_printf(text, "%5s %12s %12s  %s\n", "share", "total us", "floor us", "op");
    for (const Timer *row = rows; row < rows + min64(distinct, MOST_OPS); row++)
        text_printf(text, "%4" PRId64 "%% %12s %12s  %s\n", percent(row->nanoseconds, total),
                    thousandths(text->arena, row->nanoseconds),
                    row->floor_cycles > 0 ? thousandths(text->arena, (int64_t)(row->floor_cycles / speed)) : "-",
                    row->op);
    text_put(text, "\n");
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
    print_costliest_ops(text, rows, count, total);
    qsort(rows, (size_t)count, sizeof(Timer), by_falling_time);
    text_printf(text, "%5s %12s %9s %12s  %s\n", "share", "total ms", "calls", "each us", "kernel");
    for (const Timer *row = rows; row < rows + count; row++)
        text_printf(text, "%4" PRId64 "%% %12s %9" PRId64 " %12s  %s\n", percent(row->nanoseconds, total),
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
