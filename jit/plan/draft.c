#include "jit/plan/draft.h"

#include "jit/passes/in_place.h"
#include "jit/plan/region.h"

#include "lib/graph/control.h"
#include "lib/graph/host_op.h"
#include "lib/graph/offsets.h"
#include "lib/graph/routines/routine.h"

#include <limits.h>

jit_status draft_fuse(Draft *draft, const Request *request, const char *pipeline, jit_error *error) {
    return run_passes_for(draft->arena, draft->planner, request, pipeline, &draft->passes, &draft->graph, error);
}

// ---- Numbers

// Twins, which are executors with equal bodies, get one copy of that body, so that they can share a schedule.
Region put_in_numbers(Draft *draft, const Graph *source) {
    bool is_symbolic = source->symbols && symbols_value_count(source->symbols);
    Graph *graph = graph_with_numbers(draft->arena, source, draft->dim_values);
    const ExecutorNotes **notes_of = NEW(draft->arena, const ExecutorNotes *, graph->node_ids);
    EACH_NODE (node, graph) {
        if (!node_is(node, OP_EXECUTOR)) continue;
        const ExecutorNotes *notes = notes_of[node->id] = &draft->fused->executors.items[draft->executors_seen++];
        const Graph **body = &draft->numbered_bodies[notes->twin];
        if (!*body) *body = is_symbolic ? graph_with_numbers(draft->arena, node->body, draft->dim_values) : node->body;
        node->body = *body;
    }
    return (Region){graph, notes_of, graph->node_ids, NULL, NULL};
}

// ---- Ports

static void describe_ports(Draft *draft, const Request *request) {
    const Planner *planner = draft->planner;
    draft->ports = NEW(draft->arena, Port, port_count(planner));
    for (int i = 0; i < port_count(planner); i++) draft->ports[i].extends = -1;
    for (int i = 0; i < planner->input_count; i++) {
        draft->ports[i].operand = request->inputs[i];
        draft->ports[i].operand.elements = NULL;
    }
    for (int i = 0; i < planner->output_count; i++)
        draft->ports[planner->input_count + i].operand =
            request->outputs ? request->outputs[i] : row_major_operand(input_type(draft->graph->results.items[i], 0));
}

static Value *port_value(const Graph *graph, int port) {
    int inputs = graph->parameters.count;
    return port < inputs ? graph->parameters.items[port]->outputs : node_input(graph->results.items[port - inputs], 0);
}

// The value that had the same buffer before, or NULL.
Value *overwritten_by(const Value *value) {
    if (node_is(value->producer, OP_LOOP)) return node_input(value->producer, 1 + value_index(value));
    return node_is(value->producer, OP_UPDATE_SLICE) ? node_input(value->producer, 0) : NULL;
}

// ---- Copies for routines, and for host ops that take only row-major tensors

static bool calls_c_function(const Node *node) { return node->op->fuses_as == OPAQUE || node->op->routine; }

static bool needs_row_major(const Node *node) {
    return node->op->routine || (node_is(node, OP_HOST) && !host_op_takes_strides(node->op->host));
}

static void copy_for_host_readers(Value *value, bool for_all) {
    for (Use *use = value->uses, *next; use; use = next) {
        next = use->next;
        Node *user = use->user;
        if (for_all ? calls_c_function(user) : needs_row_major(user))
            node_replace_input(user, (int)(use - user->inputs), add_copy(value, user, user->origin));
    }
}

// Host ops are also promised aligned data, so misaligned weights from a mapped file are copied too, as are slices.
// A body has no `ports`, and its placeholders and results may be any of these.
void copy_for_host_ops(const Graph *graph, const Port *ports) {
    for (int i = 0; i < graph->parameters.count + graph->results.count; i++) {
        if (ports && ports[i].operand.is_row_major) continue;
        Value *value = port_value(graph, i);
        Node *writer = value->producer;
        if (i >= graph->parameters.count && needs_row_major(writer))
            node_replace_input(graph->results.items[i - graph->parameters.count], 0,
                               add_copy(value, writer->next, writer->origin));
        else
            for (; value; value = overwritten_by(value)) copy_for_host_readers(value, !ports);
    }
    EACH_NODE (node, graph)
        if (node_is(node, OP_DYNAMIC_SLICE) || (!ports && node_is(node, OP_UPDATE_SLICE)) ||
            (node_is(node, OP_CONSTANT) && (uintptr_t)node->constant->data % dtype_size(node->constant->type.dtype)))
            copy_for_host_readers(node->outputs, true);
        else
            for (int i = 0; !ports && i < carried_count(node); i++) copy_for_host_readers(&node->outputs[i], false);
}

// ---- Buffers and tasks

// A buffer starts as PRECOMPUTED. find_varying_tasks moves it to the block if its writer depends on the run's inputs.
PlanBuffer *draft_add_buffer(Draft *draft, const Value *value, int64_t bytes) {
    PlanBuffer *buffer = NEW(draft->arena, PlanBuffer, 1);
    *buffer = (PlanBuffer){.storage = PRECOMPUTED, .bytes = bytes, .value = value, .port = -1, .last_task = -1};
    const Tensor *constant = value ? value_constant(value) : NULL;
    if (constant) {
        buffer->storage = IN_CONSTANT;
        buffer->address = constant->data;
    }
    PUSH(draft->arena, &draft->buffers, buffer);
    return buffer;
}

PlanBuffer *buffer_for(Draft *draft, PlanBuffer **of_value, const Value *value) {
    if (!of_value[value->id]) of_value[value->id] = draft_add_buffer(draft, value, type_bytes(&value->type));
    return of_value[value->id];
}

void mark_varying(PlanBuffer *buffer) {
    if (buffer->storage == PRECOMPUTED) buffer->storage = IN_BLOCK;
}

// The operand and the result of an update_slice share a buffer, as do those that a loop carries, so a whole chain of
// them may lie in an output. A chain that starts at a placeholder lies in that one's buffer.
static void share_updated_buffers(Draft *draft, const Region *region) {
    PlanBuffer **of_value = region->of_value;
    EACH_NODE (node, region->graph)
        for (Value *value = node->outputs; value < node->outputs + node->output_count; value++)
            if (overwritten_by(value) && !of_value[value->id])
                of_value[value->id] = of_value[overwritten_by(value)->id];
    for (const Node *node = region->graph->last; node; node = node->previous)
        for (Value *value = node->outputs; value < node->outputs + node->output_count; value++)
            if (overwritten_by(value))
                mark_varying(of_value[overwritten_by(value)->id] = buffer_for(draft, of_value, value));
}

Operand buffer_operand(const Draft *draft, const PlanBuffer *buffer) {
    if (buffer->storage == IN_SLICE) return part_of_operand(buffer_operand(draft, buffer->whole), &buffer->value->type);
    return buffer->port >= 0 ? draft->ports[buffer->port].operand : row_major_operand(&buffer->value->type);
}

// The same as the operand's, but far cheaper for the many buffers that are row-major.
static void find_strides(const Draft *draft, const PlanBuffer *buffer, int64_t *strides) {
    if (buffer->storage == IN_SLICE || buffer->port >= 0)
        memcpy(strides, buffer_operand(draft, buffer).layout.stride,
               (size_t)buffer->value->type.rank * sizeof *strides);
    else
        type_row_major_strides(&buffer->value->type, strides);
}

void note_turn(Draft *draft, PlanBuffer *buffer, bool writes, int turn) {
    buffer = whole_buffer(buffer);
    if (buffer->storage != IN_PORT) return;
    Port *port = &draft->ports[buffer->port];
    if (buffer->port < draft->planner->input_count || (writes && !port->turn)) port->turn = turn;
}

static Task *add_task(Draft *draft, const Node *node, const Launch *launch, PlanBuffer **buffers) {
    Task *task = NEW(draft->arena, Task, 1);
    *task = (Task){.node = node, .launch = launch, .buffers = buffers, .is_precomputed = true};
    PUSH(draft->arena, &draft->tasks, task);
    return task;
}

// A task with no kernel. It reads the first `read` of its buffers, and writes the others.
Task *add_plain_task(Draft *draft, const Node *node, PlanBuffer **buffers, int read, int count) {
    Launch *launch = NEW(draft->arena, Launch, 1);
    for (int i = 0; i < count; i++)
        PUSH(draft->arena, &launch->bindings, (Binding){i, 2 * i, i >= read, buffers[i]->bytes});
    launch->arguments.count = 2 * launch->bindings.count;
    launch->arguments.items = NEW(draft->arena, int64_t, launch->arguments.count);
    RoutineJob job = node->op->routine ? node->op->routine(node) : (RoutineJob){0};
    launch->chunks = max64(job.rows, 1);
    launch->scratch_bytes = job.scratch_bytes;
    launch->nanoseconds = job.nanoseconds;
    PUSH(draft->arena, &launch->origins, node->origin);
    return add_task(draft, node, launch, buffers);
}

// An output that is an input with more joined on at the end leaves that input as it is, if they start at one address.
// If an update follows, that holds only while this executor runs, which is enough if it is the input's last reader.
static void find_extended_input(Draft *draft, const Node *node, int output, PlanBuffer **buffers) {
    const Node *concat = node_input(node->body->results.items[output], 0)->producer;
    const PlanBuffer *written = buffers[node->input_count + output];
    if (!node_is(concat, OP_CONCAT)) return;
    Port *port = &draft->ports[written->port];
    for (int input = 0; input < node->input_count; input++) {
        const PlanBuffer *read = buffers[input];
        if (read->storage != IN_PORT || node->body->parameters.items[input]->outputs != node_input(concat, 0)) continue;
        Operand start = part_of_operand(port->operand, &read->value->type);
        if (!operands_equal(&draft->ports[read->port].operand, &start)) continue;
        if (written->value == &node->outputs[output])
            port->extends = read->port;
        else
            PUSH(draft->arena, &port->in_place_inputs, read->port);
    }
}

static void find_in_place_inputs(Draft *draft, const Node *node, const Schedule *schedule, PlanBuffer **buffers) {
    for (int output = 0; output < node->output_count; output++) {
        const PlanBuffer *written = buffers[node->input_count + output];
        if (written->storage != IN_PORT) continue;
        find_extended_input(draft, node, output, buffers);
        Port *port = &draft->ports[written->port];
        for (int input = 0; input < node->input_count; input++) {
            const PlanBuffer *read = buffers[input];
            if (read->storage == IN_PORT && operands_equal(&draft->ports[read->port].operand, &port->operand) &&
                schedule_allows_in_place(schedule, input, output))
                PUSH(draft->arena, &port->in_place_inputs, read->port);
        }
    }
}

jit_status schedule_for(Draft *draft, const Node *node, PlanBuffer *const *operands, const Schedule **schedule,
                        jit_error *error) {
    int count = node->input_count + node->output_count;
    Layout *layouts = NEW(draft->arena, Layout, count);
    for (int i = 0; i < count; i++) {
        find_strides(draft, operands[i], layouts[i].stride);
        layouts[i].is_constant =
            i < node->input_count && (operands[i]->storage == IN_CONSTANT || operands[i]->storage == PRECOMPUTED);
        for (int input = 0; i >= node->input_count && operands[i]->within && input < node->input_count; input++)
            if (operands[input] == operands[i]->within) layouts[i].box = (Box){true, input, operands[i]->shift};
    }
    Digest key = digest_add((Digest){(uintptr_t)node->body, 0}, layouts, (size_t)count * sizeof *layouts);
    void **known = map_slot(draft->arena, &draft->schedules, &key, sizeof key);
    *schedule = *known;
    if (*known) return JIT_OK;
    *schedule = *known = NEW(draft->arena, Schedule, 1);
    TRY(check_cancel(&draft->planner->settings.cancel, error));
    ScheduleWatch watch = {draft->passes.verifies, draft->nests, draft->nests_step, draft->choices,
                           draft->planner->settings.forcing};
    return schedule_executor(draft->arena, node, layouts, draft->planner->settings.target, &watch, *known, error);
}

static const Origin *own_origin(const Origin *origin, const OriginList *twins, const OriginList *own) {
    for (int i = 0; i < twins->count; i++)
        if (twins->items[i] == origin) return own->items[i];
    return origin;
}

// A launch that was scheduled from a twin's body names the twin's ops. Errors and profiles need the executor's own.
static const Launch *with_own_origins(const Draft *draft, const Launch *launch, const ExecutorNotes *notes) {
    const ExecutorNotes *twin = notes ? &draft->fused->executors.items[notes->twin] : NULL;
    if (twin == notes) return launch;
    Launch *own = COPY(draft->arena, Launch, launch, 1);
    own->origins.items = COPY(draft->arena, const Origin *, (const void *)launch->origins.items, launch->origins.count);
    own->checks.items = COPY(draft->arena, IndexCheck, launch->checks.items, launch->checks.count);
    EACH (origin, own->origins) *origin = own_origin(*origin, &twin->origins, &notes->origins);
    EACH (check, own->checks) check->origin = own_origin(check->origin, &twin->origins, &notes->origins);
    return own;
}

static jit_status add_executor_tasks(Draft *draft, const Node *node, const ExecutorNotes *notes, PlanBuffer **operands,
                                     jit_error *error) {
    int count = node->input_count + node->output_count;
    const Schedule *schedule = NULL;
    TRY(schedule_for(draft, node, operands, &schedule, error));
    PlanBuffer **buffers = NEW(draft->arena, PlanBuffer *, count + schedule->temporary_bytes.count);
    memcpy((void *)buffers, (void *)operands, (size_t)count * sizeof(PlanBuffer *));
    EACH (bytes, schedule->temporary_bytes) buffers[count++] = draft_add_buffer(draft, NULL, *bytes);
    EACH (launch, schedule->launches) add_task(draft, node, with_own_origins(draft, launch, notes), buffers);
    find_in_place_inputs(draft, node, schedule, buffers);
    return JIT_OK;
}

static bool touches_what_varies(const Task *task) {
    EACH (binding, task->launch->bindings) {
        Storage storage = bound_buffer(task, binding)->storage;
        if (storage != IN_CONSTANT && storage != PRECOMPUTED) return true;
    }
    return !task->launch->kernel;
}

// Marks the tasks that must run on every call. Several launches may write one buffer, so marking a later one can affect
// an earlier one, and we iterate to a fixed point.
void find_varying_tasks(Draft *draft, int first) {
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = first; i < draft->tasks.count; i++) {
            Task *task = draft->tasks.items[i];
            if (!task->is_precomputed || !touches_what_varies(task)) continue;
            task->is_precomputed = false;
            changed = true;
            EACH (binding, task->launch->bindings) {
                PlanBuffer *buffer = whole_buffer(bound_buffer(task, binding));
                if (binding->writes && buffer->storage == PRECOMPUTED) buffer->storage = IN_BLOCK;
                if (i > buffer->last_task) buffer->last_task = i;
            }
        }
    }
}

// Adds the task that finds the part of its first operand that a dynamic_slice reads or an update_slice replaces.
void add_slice(Draft *draft, PlanBuffer **of_value, const Node *node, const Value *part, int turn) {
    int count = 1 + offset_count(node);
    PlanBuffer **buffers = NEW(draft->arena, PlanBuffer *, count);
    for (int i = 0; i < count; i++) {
        buffers[i] = buffer_for(draft, of_value, node_input(node, i ? first_offset(node) + i - 1 : 0));
        note_turn(draft, buffers[i], false, turn);
    }
    PlanBuffer *slice = buffer_for(draft, of_value, part);
    slice->storage = IN_SLICE;
    slice->whole = whole_buffer(buffers[0]);
    slice->slice = draft->slice_count++;
    add_plain_task(draft, node, buffers, count, count)->slice = slice;
    find_varying_tasks(draft, draft->tasks.count - 1);
}

static jit_status add_operator(Draft *draft, PlanBuffer **of_value, const Node *node, const ExecutorNotes *notes,
                               int turn, jit_error *error) {
    PlanBuffer **buffers = NEW(draft->arena, PlanBuffer *, node->input_count + node->output_count);
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        bool writes = i >= node->input_count;
        buffers[i] = buffer_for(draft, of_value, writes ? &node->outputs[i - node->input_count] : node_input(node, i));
        note_turn(draft, buffers[i], writes, turn);
    }
    int first = draft->tasks.count;
    if (calls_c_function(node))
        add_plain_task(draft, node, buffers, node->input_count, node->input_count + node->output_count);
    else
        TRY(add_executor_tasks(draft, node, notes, buffers, error));
    find_varying_tasks(draft, first);
    return JIT_OK;
}

// ---- Whole graphs

jit_status add_region(Draft *draft, const Region *region, jit_error *error) {
    PlanBuffer **of_value = region->of_value;
    share_updated_buffers(draft, region);
    EACH_NODE (node, region->graph) {
        if (node_is_control(node)) TRY(add_control(draft, of_value, node, error));
        if (node_is(node, OP_DYNAMIC_SLICE)) add_slice(draft, of_value, node, node->outputs, ++draft->turn);
        if (!node_is(node, OP_EXECUTOR) && !calls_c_function(node)) continue;
        bool is_added_copy = node->id >= region->noted;
        const PlanBuffer *written = node->output_count ? of_value[node->outputs->id] : NULL;
        if (written && (is_added_copy || written->within) && written == of_value[node_input(node, 0)->id]) continue;
        if (node_is(node, OP_EXECUTOR) && !is_added_copy) TRY(overwrite_boxes(draft, region, node, error));
        if (region->successor_of && !is_added_copy) TRY(overwrite_carried_values(draft, region, node, error));
        // The executor before an update_slice writes the update where it belongs.
        if (node->next && node_is(node->next, OP_UPDATE_SLICE))
            add_slice(draft, of_value, node->next, node->outputs, ++draft->turn);
        const ExecutorNotes *notes = is_added_copy ? NULL : region->notes_of[node->id];
        TRY(add_operator(draft, of_value, node, notes, ++draft->turn, error));
    }
    return JIT_OK;
}

static void identify_kernels(Draft *draft) {
    Text room = {.arena = draft->arena};
    Map by_key = {0}, by_address = {0};
    EACH (task, draft->tasks) {
        const Launch *launch = (*task)->launch;
        if (!launch->kernel) continue;
        void **same = map_slot(draft->arena, &by_address, (const void *)&launch->kernel, sizeof(const Kernel *));
        (*task)->kernel = *same;
        if (*same) continue;
        WantedKernel wanted = {launch, .key = kernel_digest(draft->planner->settings.target, launch->kernel, &room)};
        void **known = map_slot(draft->arena, &by_key, &wanted.key, sizeof wanted.key);
        if (!*known) PUSH(draft->arena, &draft->kernels, *known = COPY(draft->arena, WantedKernel, &wanted, 1));
        (*task)->kernel = *same = *known;
    }
}

jit_status draft_schedule(Draft *draft, const Request *request, jit_error *error) {
    const Planner *planner = draft->planner;
    draft->input_version = request->version;
    if (!draft->fused) TRY(finish_fusing(planner, draft->graph, &draft->passes, &draft->fused, error));
    draft->dim_values = dim_values_for(draft->arena, draft->fused, request);
    draft->numbered_bodies = NEW(draft->arena, const Graph *, draft->fused->executors.count);
    Region whole = put_in_numbers(draft, draft->fused->graph);
    draft->graph = whole.graph;
    for (int i = 0; i < planner->output_count; i++)
        TRY(request_check_output(planner, request, i, input_type(draft->graph->results.items[i], 0), error));
    describe_ports(draft, request);
    copy_for_host_ops(draft->graph, draft->ports);
    whole.of_value = NEW(draft->arena, PlanBuffer *, draft->graph->value_ids);
    for (int i = 0; i < port_count(planner); i++) {
        PlanBuffer *buffer = buffer_for(draft, whole.of_value, port_value(draft->graph, i));
        buffer->storage = IN_PORT;
        buffer->port = i;
        if (i >= planner->input_count || !planner->constant_inputs[i]) continue;
        buffer->storage = IN_CONSTANT;
        buffer->address = (char *)request->inputs[i].constant;
        draft->ports[i].turn = INT_MAX; // later runs read it too
    }
    TRY(add_region(draft, &whole, error));
    identify_kernels(draft);
    return place_buffers(draft, error);
}
