// Reverse mode on a static graph: one sweep from the last node to the first, which appends the gradients as ordinary
// nodes. They read whatever values they need, so what is stored and what is computed again is left to the scheduler.
#pragma once

#include "lib/graph/graph.h"

// A value, with the gradient of the final scalar with respect to it. NULL stands for zeros.
typedef struct {
    Value *value, *gradient;
} Dual;
typedef LIST(Dual) DualList;

// Adds to the gradient of each of `variables` what the seeds of `results` send back to it. The variables come from
// `first` or later nodes. Composites and loops may be replaced on the way, so the values of `results` may be dead
// afterwards. Errors are left in the graph.
void pull_back(Node *first, DualList variables, DualList results);

// control.c. `shares` has an entry for each input, whose value is NULL unless it depends on a variable. A loop is
// replaced by one that also keeps what the way back needs.
void pull_back_through_control(Node *node, Value *const *seeds, Dual *shares);
