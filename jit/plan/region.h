// What the files that make a draft share. draft.c adds the tasks of a graph, control.c those of `if` and `loop`, and
// updates.c finds the updates that need no copy.
#pragma once

#include "jit/plan/draft.h"

// A graph or a body of control flow, while its tasks are added.
typedef struct {
    Graph *graph;
    const ExecutorNotes **notes_of; // by node id
    int noted;                      // nodes from this id on are copies that drafting added, which have no notes
    PlanBuffer **of_value;          // by value id
    // In a loop's body, by value id: the placeholder that the value replaces, if its executor is that one's last
    // reader.
    const Value **successor_of;
} Region;

// ---- draft.c

Region put_in_numbers(Draft *draft, const Graph *source);
Value *overwritten_by(const Value *value);
void copy_for_host_ops(const Graph *graph, const Port *ports);
PlanBuffer *draft_add_buffer(Draft *draft, const Value *value, int64_t bytes);
PlanBuffer *buffer_for(Draft *draft, PlanBuffer **of_value, const Value *value);
// Moves a buffer to the block, unless it has a place already, since its contents may differ from run to run.
void mark_varying(PlanBuffer *buffer);
// Records in a port when it is last read or first written. `turn` counts the draft's operators, not a loop's turns.
void note_turn(Draft *draft, PlanBuffer *buffer, bool writes, int turn);
Task *add_plain_task(Draft *draft, const Node *node, PlanBuffer **buffers, int read, int count);
void find_varying_tasks(Draft *draft, int first);
// `operands` has the executor's inputs and then its outputs. Equal bodies with equal layouts are scheduled once.
jit_status schedule_for(Draft *draft, const Node *node, PlanBuffer *const *operands, const Schedule **schedule,
                        jit_error *error);
void add_slice(Draft *draft, PlanBuffer **of_value, const Node *node, const Value *part, int turn);
// Adds the tasks of all its nodes.
jit_status add_region(Draft *draft, const Region *region, jit_error *error);

// ---- control.c

jit_status add_control(Draft *draft, PlanBuffer **of_value, Node *node, jit_error *error);
// Puts the executor's outputs in the buffers of the placeholders that they replace, where its schedule allows that.
jit_status overwrite_carried_values(Draft *draft, const Region *body, const Node *node, jit_error *error);

// ---- updates.c

// Gives an executor copies of the rows and columns that it reads from an array beside most of it, as an elimination
// step does. It may then overwrite that array.
void copy_thin_slices(const Graph *body);
// Puts the executor's outputs in the parts of its operands that they update, where its schedule allows that.
jit_status overwrite_boxes(Draft *draft, const Region *region, const Node *node, jit_error *error);
