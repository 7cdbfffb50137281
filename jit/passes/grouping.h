// Decides which operators to fuse. The danger in fusion is a cycle: if two operators join while a path between them
// runs outside the group, the group waits for itself. Levels prevent that without any search.
//
// Each node gets a role (roles.c), and each operator a level (levels.c), such that no edge leads to a lower level. Only
// operators of one level merge (grouping.c), so no merge can form a cycle. Sequences over too many independent
// sizes are then cut (ragged.c), as are those that are too large (split.c). Each sequence can be copied out as a graph
// of its own (outline.c).
#pragma once

#include "jit/passes/sequences.h"
#include "lib/graph/pass.h"

typedef enum {
    GROUP_FOR_KERNELS, // bounded, and cut where a value must be stored anyway
    GROUP_BY_ORIGIN,   // bounded, and one for each op that the user wrote
    GROUP_FOR_HOST,    // disjoint, and as large as host ops allow: compiling a region groups it again
} GroupingGoal;

typedef enum {
    ROLE_UNUSED,  // dead operators, and results
    ROLE_INPUT,   // there from the start: parameters and large constants
    ROLE_CLONED,  // cheaper to redo in each group that reads it than to store
    ROLE_MEMBER,  // computed by one group
    ROLE_BARRIER, // a host op, a slice at run-time offsets, or an existing executor: a sequence by itself
} Role;

// A stored value that a node needs for one of its inputs, looking through cloned nodes.
typedef struct {
    Value *source;
    int input;
} Read;

typedef struct {
    Role role;
    bool is_constant; // depends on no parameter and no barrier
    bool is_ragged;   // is in a part that split_ragged cut off
    bool is_mask;     // is broadcast over attention's scores
    bool is_stencil;  // maps the elements of windows
    bool decodes;     // widens the operand of a product
    int clone_size;   // of a cloned node: how many nodes its clone takes
    LIST(Read) reads;
    const Node *tied_to; // an earlier operator whose level and group this one must share; mostly NULL
    int level;
} Notes;

typedef struct {
    Arena *arena;
    const Graph *graph;
    GroupingGoal goal;
    Notes *notes;        // by node id
    NodeList operators;  // members and barriers, each after its inputs
    Sequences sequences; // each after those that it reads
    bool *is_recomputed; // by node id: cloned, since an earlier grouping found that cheaper than storing it
    bool *escapes;       // by value id: read outside its sequence
} Grouping;

enum { MAX_GROUP_NODES = 400, MAX_GROUP_OPERANDS = 80 };

// The graph is not changed.
Grouping group_operators(Arena *arena, const Graph *graph, GroupingGoal goal);
// Adds a remark for each value that passes from one sequence to another.
void explain_boundaries(const Grouping *grouping, PassContext *context);

static inline Notes *notes_of(const Grouping *grouping, const Node *node) { return &grouping->notes[node->id]; }

#define EACH_READ(read, grouping, node) EACH (read, notes_of(grouping, node)->reads)

// ---- The steps of group_operators.

void find_decoders(Grouping *grouping);
// Whether the value goes only to a product that reads each element a few times, as one step of attention reads its
// cache. Storing a cast or a scaled copy of it would then move more bytes than the product does.
bool is_streamed_by_product(const Value *value);
void assign_roles(Grouping *grouping);
// Also sorts the operators by level. Work on constants takes the first levels.
void assign_levels(Grouping *grouping);
// Returns whether it marked any node as recomputed. The operators must then be grouped again.
bool choose_recomputed(Grouping *grouping);
void split_ragged(Grouping *grouping);
void split_oversized(Grouping *grouping);
