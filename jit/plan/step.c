#include "jit/plan/step.h"

#include "lib/base/float_mode.h"
#include "lib/graph/host_op.h"
#include "lib/graph/routines/routine.h"
#include "lib/graph/splitmix.h"

#include <inttypes.h>
#include <stdio.h>

// A tensor takes two arguments: a slot of the frame, and an offset from the pointer in that slot, which may be NULL.
static uintptr_t address_of(const KernelFrame *frame, const int64_t *arguments) {
    return (uintptr_t)frame->buffers[arguments[0]] + (uintptr_t)arguments[1];
}

// The arguments of a step with no kernel start with its tensors.
static void *tensor_at(const KernelFrame *frame, const int64_t *arguments, int index) {
    return (void *)address_of(frame, &arguments[2 * index]); // NOLINT(performance-no-int-to-ptr)
}

// ---- Routines, which are called as kernels are, with a row for a chunk

typedef struct {
    int64_t places[2 * MAX_ROUTINE_TENSORS]; // a slot and an offset for each tensor
    RoutineJob job;
} RoutineArguments;

static int32_t run_routine(const int64_t *arguments, KernelFrame *frame, int64_t begin, int64_t end, void *scratch) {
    const RoutineJob *job = &((const RoutineArguments *)arguments)->job;
    void *data[MAX_ROUTINE_TENSORS];
    for (int i = 0; i < MAX_ROUTINE_TENSORS; i++) data[i] = tensor_at(frame, arguments, i);
    for (int64_t row = begin; row < min64(end, job->rows); row++) job->run_row(job, data, row, scratch);
    return 0;
}

static void make_routine_step(Arena *arena, const Task *task, Step *step) {
    RoutineArguments *arguments = NEW(arena, RoutineArguments, 1);
    memcpy(arguments->places, step->arguments, (size_t)task->launch->arguments.count * sizeof(int64_t));
    arguments->job = task->node->op->routine(task->node);
    step->function = run_routine;
    step->arguments = (const int64_t *)arguments;
}

// ---- Making

static int slot_of(const Draft *draft, const PlanBuffer *buffer) {
    switch (buffer->storage) {
    case IN_PORT: return FIRST_PORT_SLOT + buffer->port;
    case IN_SLICE: return FIRST_PORT_SLOT + port_count(draft->planner) + buffer->slice;
    case IN_BLOCK: return SLOT_OF_BLOCK;
    default: return SLOT_OF_NULL;
    }
}

static void place(const Draft *draft, int64_t *arguments, const PlanBuffer *buffer) {
    arguments[0] = slot_of(draft, buffer);
    arguments[1] += buffer->storage == IN_BLOCK ? buffer->offset : (int64_t)(uintptr_t)buffer->address;
}

// Copies an origin with its strings. One that a user's rule created lives in the draft's arena, which the plan
// outlives.
static const Origin *keep_origin(Arena *arena, const Origin *origin) {
    Origin kept = {copy_name(arena, origin->op), copy_name(arena, origin->name), copy_name(arena, origin->place)};
    return COPY(arena, Origin, &kept, 1);
}

static const HostStep *make_host_step(Arena *arena, const Draft *draft, const Task *task) {
    int count = task->launch->bindings.count;
    jit_tensor *tensors = NEW(arena, jit_tensor, count);
    for (int i = 0; i < count; i++) {
        Operand operand = buffer_operand(draft, task->buffers[i]);
        const int64_t *strides = COPY(arena, int64_t, operand.layout.stride, JIT_MAX_RANK);
        tensors[i] =
            (jit_tensor){NULL, copy_sizes(arena, &operand.type), strides, operand.type.rank, operand.type.dtype};
    }
    HostStep host = {task->node->op->host, keep_origin(arena, task->node->origin), tensors, task->node->input_count,
                     count};
    return COPY(arena, HostStep, &host, 1);
}

static const SliceStep *make_slice_step(Arena *arena, const Draft *draft, const Task *task) {
    int count = offset_count(task->node);
    Operand sliced = buffer_operand(draft, task->buffers[0]);
    OffsetRange *ranges = NEW(arena, OffsetRange, count);
    int64_t *strides = NEW(arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        ranges[i] = offset_range(task->node, i);
        strides[i] = task->slice->bytes ? sliced.layout.stride[ranges[i].axis] * dtype_size(sliced.type.dtype) : 0;
    }
    SliceStep slice = {keep_origin(arena, task->node->origin), ranges, strides, count, slot_of(draft, task->slice)};
    return COPY(arena, SliceStep, &slice, 1);
}

static const KeyStep *make_key_step(Arena *arena, Planner *planner, const Node *node) {
    const Attr *seed = node_attr(node, "seed");
    KeyStep key = {seed->kind ? (uint64_t)seed->i : planner->own_seed, planner->keys_drawn};
    return COPY(arena, KeyStep, &key, 1);
}

Step step_from_task(Arena *arena, const Draft *draft, const Task *task) {
    const Launch *launch = task->launch;
    int64_t *arguments = COPY(arena, int64_t, launch->arguments.items, launch->arguments.count);
    EACH (binding, launch->bindings) place(draft, &arguments[binding->argument], bound_buffer(task, binding));
    IndexCheck *checks = COPY(arena, IndexCheck, launch->checks.items, launch->checks.count);
    for (int i = 0; i < launch->checks.count; i++) checks[i].origin = keep_origin(arena, checks[i].origin);
    Step step = {task->kernel ? task->kernel->function : NULL, arguments, launch->chunks, launch->nanoseconds,
                 .checks = checks};
    if (launch->is_plain_copy) {
        step.copies_from = &arguments[launch->bindings.items[0].argument];
        step.copies_to = &arguments[launch->bindings.items[1].argument];
    }
    if (task->slice)
        step.slice = make_slice_step(arena, draft, task);
    else if (task->node->op->routine)
        make_routine_step(arena, task, &step);
    else if (node_is(task->node, OP_RANDOM_KEY))
        step.key = make_key_step(arena, draft->planner, task->node);
    else if (!launch->kernel && !task->mark)
        step.host = make_host_step(arena, draft, task);
    return step;
}

KernelFrame *frame_create(Arena *arena, int ports_and_slices) {
    return arena_alloc(arena, 1, sizeof(KernelFrame) + (size_t)(FIRST_PORT_SLOT + ports_and_slices) * sizeof(void *));
}

// ---- Running

static bool copies_onto_itself(const Step *step, const KernelFrame *frame) {
    return step->copies_from && address_of(frame, step->copies_from) == address_of(frame, step->copies_to);
}

static jit_status run_host_op(const Step *step, const Workspace *workspace, jit_error *error) {
    const HostStep *host = step->host;
    for (int i = 0; i < host->count; i++) {
        workspace->host_tensors[i] = host->tensors[i];
        workspace->host_tensors[i].data = tensor_at(workspace->frame, step->arguments, i);
    }
    return host_op_run(host->op, host->origin, workspace->host_tensors, host->input_count, error);
}

// After a failure the slot still holds a slice that is in range, since a host may go on running the parts of steps.
static inline jit_status find_slice(const Step *step, KernelFrame *frame, jit_error *error) {
    const SliceStep *slice = step->slice;
    uintptr_t address = address_of(frame, step->arguments);
    jit_status status = JIT_OK;
    for (int i = 0; i < slice->count && status == JIT_OK; i++) {
        const void *offset = tensor_at(frame, step->arguments, 1 + i);
        int64_t position = 0;
        status = read_offset(&slice->ranges[i], offset, slice->origin, &position, error);
        address += (uintptr_t)(position * slice->strides[i]);
    }
    frame->buffers[slice->slot] = (void *)address; // NOLINT(performance-no-int-to-ptr)
    return status;
}

__attribute__((cold, noinline)) static jit_status report_index(const Step *step, const KernelFrame *frame,
                                                               int32_t failed_check, jit_error *error) {
    const IndexCheck *check = &step->checks[failed_check - 1];
    char cause[128];
    snprintf(cause, sizeof cause, "index %" PRId64 " is out of range for an axis of size %" PRId64, frame->bad_index,
             check->size);
    return fail_at_origin(error, check->origin, JIT_ERR_INDEX, cause);
}

static inline bool runs_alone(const Step *step) { return step->nanoseconds < 2 * SMALLEST_PART_NANOSECONDS; }

// A turn of a loop over elements is a dozen slices and tiny kernels, so those are called directly, without step_run.
// Unless the body has effects, the caller has set the standard float mode.
__attribute__((always_inline)) static inline jit_status
run_body(const ControlStep *control, int body, const Workspace *workspace, const Team *team, jit_error *error) {
    KernelFrame *frame = workspace->frame;
    EACH (step, control->bodies[body]) {
        if (step->slice) {
            TRY(find_slice(step, frame, error));
        } else if (!step->function || !runs_alone(step) || control->has_effects) {
            TRY(step_run(step, workspace, team, error));
        } else if (!copies_onto_itself(step, frame)) {
            int32_t failed_check = step->function(step->arguments, frame, 0, step->chunks, workspace->scratch);
            if (failed_check) return report_index(step, frame, failed_check, error);
        }
    }
    return JIT_OK;
}

static jit_status run_bodies(const Step *step, const Workspace *workspace, const Team *team, jit_error *error) {
    const ControlStep *control = step->control;
    const KernelFrame *frame = workspace->frame;
    const uint8_t *first = tensor_at(frame, step->arguments, 0); // the condition of an `if`, or the count of a loop
    if (!control->is_loop) return run_body(control, !*first, workspace, team, error);
    int64_t count = scalar_load(JIT_I64, first).i, *index = tensor_at(frame, step->arguments, 1);
    const uint8_t *condition = control->is_conditional ? tensor_at(frame, step->arguments, 2) : NULL;
    for (int64_t turn = 0, unchecked = 0; turn < count && (!condition || *condition); turn++) {
        *index = turn;
        TRY(run_body(control, 0, workspace, team, error));
        if (++unchecked < control->turns_between_checks) continue;
        unchecked = 0;
        TRY(check_cancel(&team->cancel, error));
    }
    return JIT_OK;
}

static jit_status run_control(const Step *step, const Workspace *workspace, const Team *team, jit_error *error) {
    if (step->control->has_effects) return run_bodies(step, workspace, team, error);
    uint64_t mode = enter_standard_float_mode();
    jit_status status = run_bodies(step, workspace, team, error);
    restore_float_mode(mode);
    return status;
}

static jit_status draw_key(const Step *step, const Workspace *workspace) {
    uint64_t *key = tensor_at(workspace->frame, step->arguments, 0);
    *key = splitmix_output(step->key->seed, (*step->key->keys_drawn)++);
    return JIT_OK;
}

static jit_status run_without_kernel(const Step *step, const Workspace *workspace, const Team *team, jit_error *error) {
    if (step->control) return run_control(step, workspace, team, error);
    if (step->key) return draw_key(step, workspace);
    return step->slice ? find_slice(step, workspace->frame, error) : run_host_op(step, workspace, error);
}

static inline int32_t run_chunks(const Step *step, const Workspace *workspace, int64_t begin, int64_t end, int part) {
    uint64_t mode = enter_standard_float_mode();
    char *scratch = part ? workspace->scratch + part * workspace->scratch_stride : workspace->scratch;
    int32_t failed_check = step->function(step->arguments, workspace->frame, begin, end, scratch);
    restore_float_mode(mode);
    return failed_check;
}

typedef struct {
    const Step *step;
    const Workspace *workspace;
    _Atomic(int32_t) failed_check;
} SharedLaunch;

static void run_shared_chunks(void *context, int64_t begin, int64_t end, int part) {
    SharedLaunch *launch = context;
    int32_t failed_check = run_chunks(launch->step, launch->workspace, begin, end, part);
    if (failed_check) launch->failed_check = failed_check;
}

static jit_status run_on_team(const Step *step, const Workspace *workspace, const Team *team, jit_error *error) {
    SharedLaunch launch = {step, workspace, 0};
    TRY(team_run(team, &(Work){run_shared_chunks, &launch, step->chunks, step->nanoseconds}, error));
    return launch.failed_check ? report_index(step, workspace->frame, launch.failed_check, error) : JIT_OK;
}

jit_status step_run(const Step *step, const Workspace *workspace, const Team *team, jit_error *error) {
    if (!step->function) return run_without_kernel(step, workspace, team, error);
    if (copies_onto_itself(step, workspace->frame)) return JIT_OK;
    if (!runs_alone(step)) return run_on_team(step, workspace, team, error);
    int32_t failed_check = run_chunks(step, workspace, 0, step->chunks, 0);
    return failed_check ? report_index(step, workspace->frame, failed_check, error) : JIT_OK;
}

jit_status step_run_part(const Step *step, const Workspace *workspace, const jit_cancel *cancel, int part, int parts,
                         jit_error *error) {
    parts = worthwhile_parts((size_t)parts, step->chunks, step->nanoseconds);
    if (part >= parts || copies_onto_itself(step, workspace->frame)) return JIT_OK;
    if (!step->function)
        return run_without_kernel(step, workspace, &(Team){.threads.count = 1, .cancel = *cancel}, error);
    int32_t failed_check = run_chunks(step, workspace, share_begin(step->chunks, part, parts),
                                      share_begin(step->chunks, part + 1, parts), part);
    return failed_check ? report_index(step, workspace->frame, failed_check, error) : JIT_OK;
}
