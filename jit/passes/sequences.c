#include "jit/passes/sequences.h"

#include <assert.h>

// For both kinds of doubly linked list here.
#define UNLINK(list, item)                                                                                             \
    do {                                                                                                               \
        *((item)->previous ? &(item)->previous->next : &(list)->first) = (item)->next;                                 \
        *((item)->next ? &(item)->next->previous : &(list)->last) = (item)->previous;                                  \
    } while (0)

Sequences sequences_create(Arena *arena, const Graph *graph) {
    return (Sequences){.arena = arena, .members = NEW(arena, Member, graph->node_ids)};
}

Sequence *sequence_begin(Sequences *all, Node *node, Sequence *before) {
    Sequence *sequence = NEW(all->arena, Sequence, 1);
    *sequence = (Sequence){.id = all->ids++, .previous = before ? before->previous : all->last, .next = before};
    *(sequence->previous ? &sequence->previous->next : &all->first) = sequence;
    *(before ? &before->previous : &all->last) = sequence;
    sequence_append(all, sequence, node);
    return sequence;
}

void sequence_append(Sequences *all, Sequence *sequence, Node *node) {
    Member *member = &all->members[node->id];
    assert(!member->sequence);
    *member = (Member){node, sequence, sequence->last, NULL};
    *(sequence->last ? &sequence->last->next : &sequence->first) = member;
    sequence->last = member;
    sequence->count++;
}

Sequence *sequence_merge(Sequences *all, Sequence *a, Sequence *b) {
    if (a == b) return a;
    const Sequence older = a->id < b->id ? *a : *b, newer = a->id < b->id ? *b : *a;
    // Only the shorter one is relabelled, so no operator is relabelled more than log n times.
    Sequence *kept = a->count >= b->count ? a : b, *gone = kept == a ? b : a;
    EACH_MEMBER (member, gone) member->sequence = kept;
    UNLINK(all, gone);
    older.last->next = newer.first;
    newer.first->previous = older.last;
    kept->first = older.first;
    kept->last = newer.last;
    kept->count = older.count + newer.count;
    kept->id = older.id;
    return kept;
}

void sequence_remove(Sequences *all, const Node *node) {
    Member *member = &all->members[node->id];
    Sequence *sequence = member->sequence;
    UNLINK(sequence, member);
    member->sequence = NULL;
    if (--sequence->count == 0) UNLINK(all, sequence);
}

Sequence *sequence_split(Sequences *all, const Node *rest) {
    Sequence *sequence = sequence_of(all, rest), *front = NULL;
    for (Node *node; (node = sequence->first->node) != rest;) {
        sequence_remove(all, node);
        if (front)
            sequence_append(all, front, node);
        else
            front = sequence_begin(all, node, sequence);
    }
    return front;
}

void sequences_dump(Text *text, const Sequences *all) {
    int index = 0;
    EACH_SEQUENCE (sequence, all) {
        text_printf(text, "%d:", index++);
        EACH_MEMBER (member, sequence) {
            const Node *node = member->node;
            if (node->output_count && node->outputs->name) text_printf(text, " %s =", node->outputs->name);
            text_printf(text, " %s%s", node->op->name, member->next ? "," : "\n");
        }
    }
}
