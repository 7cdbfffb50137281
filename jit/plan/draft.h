// A draft is a plan under construction: the fused graph, its launches in order, and a location for every buffer.
// Drafting compiles and runs nothing, so dumps can use it for any target. A draft lives in one scratch arena.
#pragma once

#include "jit/plan/fused.h"
#include "lib/graph/pass.h"

typedef enum {
    IN_PORT,     // the caller's memory
    IN_CONSTANT, // a constant of the graph, or a constant input
    IN_BLOCK,    // the call's block, for part of a run
    IN_SLICE,    // inside another buffer, at offsets that a step reads while the plan runs
    PRECOMPUTED, // depends on constants alone
} Storage;

typedef struct PlanBuffer {
    Storage storage;
    int64_t bytes;
    const Value *value;              // NULL for a temporary
    int port;                        // of a caller's tensor; otherwise -1
    int64_t offset;                  // IN_BLOCK
    char *address;                   // IN_CONSTANT; and PRECOMPUTED, once it is
    struct PlanBuffer *whole;        // IN_SLICE: the buffer that it lies in, which is no slice
    int slice;                       // IN_SLICE: its number among the slices
    const struct PlanBuffer *within; // IN_SLICE: an operand of its writer, `shift` elements into which it lies; or NULL
    int64_t shift;
    int last_task; // the last that binds it, not counting those that are precomputed; -1 if none

    // Working state of place_buffers.
    bool is_live;
    int64_t reserved_at;

    // Working state of precompute.c.
    Digest content;  // a digest that identifies its contents
    bool is_known;   // it is a constant whose `content` has been computed
    bool is_needed;  // it has been looked for among the program's precomputed tensors
    bool is_missing; // it must be computed now
    const struct Task *last_user;
    struct Precomputed *fresh;
} PlanBuffer;

// The tasks of the bodies of `if` and `loop` lie between marks.
typedef enum { NO_MARK, BEGINS_CONTROL, BEGINS_ELSE, ENDS_CONTROL } Mark;

// A kernel launch, a host op, the finding of a slice, or a mark. The last three have a launch with no kernel and one
// binding for each tensor.
typedef struct Task {
    const Node *node;
    const Launch *launch;
    PlanBuffer **buffers; // by the launch's numbers
    Mark mark;
    bool is_precomputed;
    bool must_run_now;       // it is precomputed, and the program lacks its results
    WantedKernel *kernel;    // shared by the tasks that call the same one; NULL if it calls none
    const PlanBuffer *slice; // that it finds, from the buffer that is sliced and then the offsets; or NULL
} Task;

typedef LIST(Task *) TaskList;

// One of the caller's tensors, with the facts that decide whether other tensors may overlap it.
typedef struct {
    Operand operand;
    int turn;                  // the position of the last operator that reads an input, or first writes an output
    int extends;               // the input that this output leaves unchanged if they start at one address, or -1
    LIST(int) in_place_inputs; // inputs that this output may alias, although its writer reads them
} Port;

typedef struct {
    Arena *arena;
    Planner *planner;
    const FusedGraph *fused;
    Graph *graph; // symbolic after draft_fuse; draft_schedule puts in the numbers
    PassContext passes;
    Text *nests;            // if not NULL, the scheduler prints its loop nests here
    const char *nests_step; // and if this is not NULL, only after that step
    Text *choices;          // if not NULL, the scheduler prints the estimates behind its choices here
    Map schedules;          // by an executor's body and layouts
    const int64_t *dim_values;
    const Graph **numbered_bodies; // of executors, by their twin
    int executors_seen;            // by put_in_numbers, which meets them in the order of fused->executors
    int turn;                      // the position of the latest operator
    Port *ports;                   // the inputs, then the outputs
    LIST(PlanBuffer *) buffers;
    TaskList tasks;
    WantedKernels kernels; // the distinct ones
    int64_t block_bytes;
    int slice_count;
    uint64_t input_version;
} Draft;

// Set `arena`, `planner` and optionally `passes` first. Then either set `fused` or call draft_fuse, which always runs
// the passes, and last call draft_schedule.
jit_status draft_fuse(Draft *draft, const Request *request, const char *pipeline, jit_error *error);
jit_status draft_schedule(Draft *draft, const Request *request, jit_error *error);

// Sets the offset of every buffer in the block, and the block's size.
jit_status place_buffers(Draft *draft, jit_error *error);

static inline PlanBuffer *bound_buffer(const Task *task, const Binding *binding) {
    return task->buffers[binding->buffer];
}

static inline PlanBuffer *whole_buffer(PlanBuffer *buffer) { return buffer->whole ? buffer->whole : buffer; }

// "loop", "if", "else" or "end".
static inline const char *mark_name(const Task *task) {
    return task->mark == BEGINS_CONTROL ? task->node->op->name : task->mark == BEGINS_ELSE ? "else" : "end";
}

// The type and layout of a buffer that is not a temporary.
Operand buffer_operand(const Draft *draft, const PlanBuffer *buffer);
