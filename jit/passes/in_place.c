// An update_slice overwrites its operand, so it is held back until that operand's other readers have run. A reader that
// depends on the update cannot run first. Then something must be copied: the dynamic slices through which it reads if
// that is enough, or else the whole operand.
#include "jit/passes/in_place.h"

#include "lib/graph/control.h"
#include "lib/graph/visitor.h"

Value *add_copy(Value *value, Node *before, const Origin *origin) {
    Graph *graph = before->graph, *body = graph_create_like(graph->arena, graph);
    body->name = "copy";
    body->origin = graph->origin = origin;
    graph_result(body, NULL, APPLY(body, OP_IDENTITY, graph_parameter(body, value->name, &value->type)));
    graph->cursor = before;
    Value *copy = first_output(graph_add_executor(graph, body, &value, 1));
    graph->cursor = NULL;
    graph->origin = NULL;
    return copy;
}

// ---- Ordering

typedef struct {
    const Value *whole; // whose memory it lies in: itself, unless it is a dynamic slice
    int unread;         // of a whole: the uses of it and of its slices that have not run
    Node *last_update;  // of a whole: the only update that may overwrite it
    int own_uses;       // by that update
} Memory;

typedef struct {
    int awaited; // its inputs that have not run, and for a host op the host op before it
    bool is_due; // the original order has passed it
    bool has_run;
    Node *next_with_effects;
} Turn;

typedef struct {
    Arena *arena;
    Memory *memories; // by value id
    Turn *turns;      // by node id
    NodeList nodes, ready;
} Ordering;

static Memory *memory_of(const Ordering *o, const Value *value) {
    return &o->memories[o->memories[value->id].whole->id];
}

static bool is_result(const Value *value) {
    EACH_USE (use, value)
        if (node_is(use->user, OP_RESULT)) return true;
    return false;
}

static void survey(Ordering *o, Node *node) {
    for (Value *value = node->outputs; value < node->outputs + node->output_count; value++)
        o->memories[value->id].whole =
            node_is(node, OP_DYNAMIC_SLICE) ? o->memories[node_input(node, 0)->id].whole : value;
    for (int i = 0; i < node->input_count; i++) memory_of(o, node_input(node, i))->unread++;
    o->turns[node->id].awaited = node->input_count;
    if (!node_is(node, OP_UPDATE_SLICE) || is_result(node_input(node, 0))) return;
    Memory *x = &o->memories[node_input(node, 0)->id];
    x->last_update = node;
    x->own_uses = 0;
    for (int i = 0; i < node->input_count; i++) x->own_uses += memory_of(o, node_input(node, i)) == x;
}

static bool waits_for_readers(const Ordering *o, const Node *node) {
    if (!node_is(node, OP_UPDATE_SLICE)) return false;
    const Memory *x = &o->memories[node_input(node, 0)->id];
    return x->last_update == node && x->unread > x->own_uses;
}

static void offer(Ordering *o, Node *node) {
    Turn *turn = &o->turns[node->id];
    if (!turn->is_due || turn->has_run || turn->awaited || waits_for_readers(o, node)) return;
    turn->has_run = true;
    PUSH(o->arena, &o->ready, node);
}

static void wake(Ordering *o, Node *node) {
    o->turns[node->id].awaited--;
    offer(o, node);
}

static void run_ready_nodes(Ordering *o) {
    while (o->ready.count) {
        Node *node = o->ready.items[--o->ready.count];
        graph_move_to_end(node);
        for (int i = 0; i < node->input_count; i++) {
            Memory *memory = memory_of(o, node_input(node, i));
            memory->unread--;
            if (memory->last_update) offer(o, memory->last_update);
        }
        for (int i = 0; i < node->output_count; i++)
            EACH_USE (use, &node->outputs[i]) wake(o, use->user);
        if (o->turns[node->id].next_with_effects) wake(o, o->turns[node->id].next_with_effects);
    }
}

static void put_readers_first(Arena *scratch, Graph *graph) {
    Ordering o = {scratch, NEW(scratch, Memory, graph->value_ids), .turns = NEW(scratch, Turn, graph->node_ids)};
    const Node *host = NULL;
    EACH_NODE (node, graph) {
        survey(&o, node);
        if (!node_is(node, OP_RESULT)) PUSH(scratch, &o.nodes, node);
        if (node_is(node, OP_EXECUTOR) || !node_has_effects(node)) continue;
        if (host) o.turns[host->id].next_with_effects = node;
        o.turns[node->id].awaited += host != NULL;
        host = node;
    }
    EACH (node, o.nodes) {
        o.turns[(*node)->id].is_due = true;
        offer(&o, *node);
        run_ready_nodes(&o);
    }
    // The first node that is left has all of its inputs, so it is an update that waits in vain.
    EACH (node, o.nodes) {
        if (o.turns[(*node)->id].has_run) continue;
        o.memories[node_input(*node, 0)->id].last_update = NULL;
        offer(&o, *node);
        run_ready_nodes(&o);
    }
    EACH (result, graph->results) graph_move_to_end(*result);
}

// ---- Copying

typedef struct {
    Arena *arena;
    int node_ids;            // any node past these is a copy, which comes before the update at hand
    int *position;           // by node id
    const bool *is_constant; // by node id: it depends on no input, so the planner may compute it once
    int last_update;         // a position
} Copier;

static int position_of(const Copier *c, const Node *node) { return node->id < c->node_ids ? c->position[node->id] : 0; }

static bool is_read_after(const Copier *c, const Value *value, const Node *update) {
    EACH_USE (use, value)
        if (position_of(c, use->user) > position_of(c, update)) return true;
    return false;
}

// Whether the memory is the run's own: no caller's input, and no constant that later runs read again.
static bool is_writable(const Copier *c, const Node *writer) {
    if (node_is(writer, OP_PARAMETER)) return writer->is_carried;
    if (!node_is(writer, OP_EXECUTOR)) return node_is(writer, OP_UPDATE_SLICE) || node_is_control(writer);
    return !writer->input_count || writer->id >= c->node_ids || !c->is_constant[writer->id];
}

static bool may_be_overwritten(const Copier *c, const Value *x, const Node *update) {
    return is_writable(c, x->producer) && !is_read_after(c, x, update);
}

// Gives those who read a dynamic slice of x after the update a copy of that slice.
static void save_slices(const Copier *c, Value *x, Node *update) {
    ValueList pending = {0};
    PUSH(c->arena, &pending, x);
    while (pending.count) {
        Value *value = pending.items[--pending.count], *copy = NULL;
        for (Use *use = value->uses, *next; use; use = next) {
            next = use->next;
            Node *user = use->user;
            if (position_of(c, user) > position_of(c, update)) {
                if (!copy) copy = add_copy(value, update, value->producer->origin);
                if (!copy) return;
                node_replace_input(user, (int)(use - user->inputs), copy);
            } else if (node_is(user, OP_DYNAMIC_SLICE) && use == user->inputs) {
                PUSH(c->arena, &pending, user->outputs);
            }
        }
    }
}

// How many of the node's inputs are x or dynamic slices of it.
static int reads(const Node *node, const Value *x) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        const Value *value = node_input(node, i);
        while (value != x && node_is(value->producer, OP_DYNAMIC_SLICE)) value = node_input(value->producer, 0);
        count += value == x;
    }
    return count;
}

// The executor moves down to the update, which it could not do past another update that overwrites what it reads.
static bool may_write_in_place(const Copier *c, const Value *part, const Value *x, int first_copy) {
    const Node *writer = part->producer;
    return node_is(writer, OP_EXECUTOR) && writer->output_count == 1 && has_one_use(part) && !reads(writer, x) &&
           (writer->id >= first_copy || position_of(c, writer) > c->last_update);
}

static bool copy_operand(Node *update, int operand) {
    Value *copy = add_copy(node_input(update, operand), update, update->origin);
    if (copy) node_replace_input(update, operand, copy);
    return copy;
}

// The update is checked against x as it was, since a caller's input and its copy in an output may be the same memory.
static void prepare_update(const Copier *c, Node *update) {
    Value *x = node_input(update, 0);
    int first_copy = update->graph->node_ids;
    while (!may_write_in_place(c, node_input(update, 1), x, first_copy))
        if (!copy_operand(update, 1)) return;
    if (!is_read_after(c, x, update)) save_slices(c, x, update);
    if (!may_be_overwritten(c, x, update) && !copy_operand(update, 0)) return;
    graph_move_before(node_input(update, 1)->producer, update);
}

static void prepare_loop(const Copier *c, Node *loop) {
    for (int i = 1; i <= carried_count(loop); i++) {
        Value *x = node_input(loop, i);
        if (reads(loop, x) == 1 && may_be_overwritten(c, x, loop))
            save_slices(c, x, loop);
        else if (!copy_operand(loop, i))
            return;
    }
}

static bool overwrites(const Node *node) { return node_is(node, OP_UPDATE_SLICE) || node_is(node, OP_LOOP); }

const bool *find_constant_nodes(Arena *arena, const Graph *graph) {
    bool *is_constant = NEW(arena, bool, graph->node_ids);
    EACH_NODE (node, graph) {
        is_constant[node->id] = node_holds_elements(node) || node_is(node, OP_EXECUTOR) ||
                                (node_is(node, OP_PARAMETER) && node->is_constant_input);
        for (int i = 0; i < node->input_count; i++)
            is_constant[node->id] &= is_constant[node_input(node, i)->producer->id];
    }
    return is_constant;
}

static void add_copies(Arena *scratch, Graph *graph) {
    Copier c = {scratch, graph->node_ids, NEW(scratch, int, graph->node_ids), find_constant_nodes(scratch, graph), 0};
    int position = 0;
    EACH_NODE (node, graph) c.position[node->id] = ++position;
    EACH_NODE (node, graph) {
        if (!overwrites(node) || graph->error.status) continue;
        (node_is(node, OP_LOOP) ? prepare_loop : prepare_update)(&c, node);
        c.last_update = position_of(&c, node);
    }
}

void arrange_updates(Arena *scratch, Graph *graph) {
    const Node *update = graph->first;
    while (update && !overwrites(update)) update = update->next;
    if (!update) return;
    put_readers_first(scratch, graph);
    add_copies(scratch, graph);
}
