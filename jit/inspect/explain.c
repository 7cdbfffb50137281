// What fused, the reason for each boundary between kernels, the estimates behind the scheduler's choices, and the
// memory traffic that fusion saves.
#include "jit/inspect/dump.h"
#include "jit/passes/passes.h"
#include "lib/base/decimal.h"

enum { MOST_OPS_SHOWN = 64 };

typedef struct {
    int kernels;
    double read, written;
} MovedBytes;

// A buffer counts once for each task that reads it and once for each that writes it, at its full size.
static void add_traffic(Arena *arena, const Task *task, MovedBytes *traffic) {
    Map seen = {0};
    Arena *scratch = arena_create(arena);
    EACH (binding, task->launch->bindings) {
        int key[] = {binding->buffer, binding->writes};
        void **slot = map_slot(scratch, &seen, key, sizeof key);
        if (!*slot)
            *(binding->writes ? &traffic->written : &traffic->read) += (double)bound_buffer(task, binding)->bytes;
        *slot = traffic;
    }
    arena_release(scratch);
    traffic->kernels += task->launch->kernel != NULL;
}

static MovedBytes traffic_of_run(const Draft *draft) {
    MovedBytes traffic = {0};
    EACH (task, draft->tasks)
        if (!(*task)->is_precomputed && !(*task)->slice && !(*task)->mark) add_traffic(draft->arena, *task, &traffic);
    return traffic;
}

static const char *amount(Arena *arena, double bytes) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1024;
    return arena_printf(arena, "%s %s", decimal_text(bytes, 4).text, units[unit]);
}

static void print_tasks(Text *text, const Draft *draft) {
    int kernels = 0;
    EACH (item, draft->tasks) {
        const Task *task = *item;
        if (task->mark) {
            text_printf(text, "%s: ", mark_name(task));
            print_origin(text, task->node->origin);
            text_put(text, "\n");
        }
        if (task->slice || task->mark) continue;
        if (task->is_precomputed)
            text_put(text, "once, on constants: ");
        else if (task->launch->kernel)
            text_printf(text, "kernel %d: ", kernels++);
        else
            text_put(text, node_is(task->node, OP_HOST) ? "host op: " : "routine: ");
        print_origins(text, task->launch, MOST_OPS_SHOWN);
        MovedBytes traffic = {0};
        add_traffic(draft->arena, task, &traffic);
        text_printf(text, "\n  reads %s, writes %s\n", amount(draft->arena, traffic.read),
                    amount(draft->arena, traffic.written));
        if (task->launch->reason) text_printf(text, "  apart because %s\n", task->launch->reason);
    }
}

static void print_op(Text *text, const Origin *origin) {
    print_origin(text, origin);
    if (origin->place) text_printf(text, " (%s)", origin->place);
}

static void print_remarks(Text *text, const Draft *draft) {
    if (draft->passes.remarks.count) text_put(text, "not fused:\n");
    EACH (remark, draft->passes.remarks) {
        text_put(text, "  ");
        print_op(text, remark->producer);
        text_put(text, " into ");
        print_op(text, remark->consumer);
        text_printf(text, ", storing %s: %s\n", show(&remark->value->type).text, remark->reason);
    }
}

jit_status explain(Draft *draft, const Request *request, Text *text, jit_error *error) {
    Text choices = {.arena = draft->arena};
    draft->choices = &choices;
    TRY(draft_schedule(draft, request, error));
    draft->choices = NULL;
    Draft baseline = {.arena = draft->arena, .planner = draft->planner};
    TRY(draft_fuse(&baseline, request, UNFUSED_PIPELINE, error));
    TRY(draft_schedule(&baseline, request, error));
    print_tasks(text, draft);
    print_remarks(text, draft);
    if (choices.size)
        text_printf(text, "estimates in microseconds, with what was chosen in brackets:\n%s", choices.data);
    MovedBytes fused = traffic_of_run(draft), unfused = traffic_of_run(&baseline);
    double moved = fused.read + fused.written, before = unfused.read + unfused.written;
    text_printf(text, "%d kernel%s moving %s; unfused, %d moving %s; %s saved\n", fused.kernels,
                fused.kernels == 1 ? "" : "s", amount(draft->arena, moved), unfused.kernels,
                amount(draft->arena, before), amount(draft->arena, before > moved ? before - moved : 0));
    return JIT_OK;
}
