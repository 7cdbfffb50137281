// Every decision about profit is a choice among legal candidates, each with an estimate. Making them all in one place
// lets `explain` show them, and lets tests and the regret benchmark force any of them.
#pragma once

#include "jit/schedule/nest/scheduler.h"

typedef struct {
    const char *label;
    int64_t number; // follows the label, unless it is 0
    double nanoseconds;
} Candidate;

// The choices of one executor are numbered in the order that they are made.
typedef struct Choices {
    int count;
    int forced, forced_candidate; // NONE if none is
    uint64_t random;              // if not 0, every choice is drawn from this state
    Text *text;                   // if not NULL, each choice is printed here
} Choices;

// `forcing` is NULL, "CHOICE=CANDIDATE" or "random=SEED".
jit_status choices_init(Choices *choices, const char *forcing, Text *text, jit_error *error);

// Returns the index of the candidate with the lowest estimate. The first is the usual one, which another must beat
// clearly, so that near ties do not give each size a kernel of its own. `subject` is a value's name, or NULL.
int choose_candidate(const Scheduler *s, const char *question, const char *subject, const Candidate *candidates,
                     int count);
// Chooses between "no" and "yes".
bool choose_whether(const Scheduler *s, const char *question, const char *subject, double if_not, double if_so);

// A scheduler on which to try a candidate out, with copies of the nests in its own arena. It forgets the buffers that
// it adds, and its own choices are neither printed nor forced.
Scheduler begin_trial(const Scheduler *s);
double end_trial(Scheduler *trial, double estimate); // frees it, and returns the estimate
