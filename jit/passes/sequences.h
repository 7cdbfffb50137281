// An op sequence is an ordered group of operators that will be fused. Fusion works on an ordered list of them. An
// operator is in at most one sequence, which can be found in constant time. Nodes that are added to the graph later
// cannot join a sequence.
#pragma once

#include "lib/base/text.h"
#include "lib/graph/graph.h"

typedef struct Member {
    Node *node;
    struct Sequence *sequence; // NULL if the operator is in none
    struct Member *previous, *next;
} Member;

typedef struct Sequence {
    Member *first, *last;
    int count;
    int id; // below Sequences.ids; a sequence begun later has a larger one
    struct Sequence *previous, *next;
} Sequence;

typedef struct {
    Arena *arena;
    Member *members; // by node id
    Sequence *first, *last;
    int ids;
} Sequences;

#define EACH_SEQUENCE(sequence, all)                                                                                   \
    for (Sequence * (sequence) = (all)->first; (sequence); (sequence) = (sequence)->next)
#define EACH_MEMBER(member, sequence) for (Member * (member) = (sequence)->first; (member); (member) = (member)->next)

Sequences sequences_create(Arena *arena, const Graph *graph);
static inline Sequence *sequence_of(const Sequences *all, const Node *node) { return all->members[node->id].sequence; }

// Begins a sequence of one operator, in front of `before`, or at the end if that is NULL.
Sequence *sequence_begin(Sequences *all, Node *node, Sequence *before);
void sequence_append(Sequences *all, Sequence *sequence, Node *node);
// Joins two sequences, the older one's operators first, in the place of the longer one. Returns the one that remains.
Sequence *sequence_merge(Sequences *all, Sequence *a, Sequence *b);
// Takes an operator out of its sequence, which disappears if that empties it.
void sequence_remove(Sequences *all, const Node *node);
// Moves the operators in front of `rest` into a new sequence, just before the one that they were in.
Sequence *sequence_split(Sequences *all, const Node *rest);
// One line for each: "0: t = exp, add".
void sequences_dump(Text *text, const Sequences *all);
