// Building the loop of a composite. Begin it, take the carried values inside, then any others, and end it.
#pragma once

#include "lib/graph/composites/formula.h"

typedef struct {
    Graph *around, *body;
    ValueList inputs;
    Value *index; // of the turn
} Looping;

Looping looping_begin(Graph *around, Value *count);
Looping looping_begin_for(Graph *around, Dim count);
// The placeholder for a new input of the loop.
Value *loop_input(Looping *loop, Value *value);
// The slice of a value of the body at this index of its first axis, without that axis.
Value *row_at(Value *x, Value *index);
// This turn's row of a value from around the loop.
static inline Value *loop_row(Looping *loop, Value *rows) { return row_at(loop_input(loop, rows), loop->index); }
// `results` holds the body's carried and then its stacked results, and is filled with the loop's.
void looping_end(Looping *loop, Value **results, int carried, int stacked);
