// Passes, and the manager that runs a list of them. A pass edits a graph in place and leaves its error in the graph.
#pragma once

#include "lib/base/team.h"
#include "lib/graph/graph.h"

// Why a pass kept `value`, which one op makes and another reads, in memory between the two.
typedef struct {
    const Origin *producer, *consumer;
    const Value *value; // for its type and name; it may have left the graph since
    const char *reason; // a static string
} Remark;

typedef struct Pass Pass;
typedef LIST(Pass) PassManager;

// What the passes of one run share. A zeroed context is a quiet one.
typedef struct {
    bool verifies; // runs the verifier after every pass
    void (*after_pass)(void *observer, const char *pass, const Graph *graph);
    // Called for each rule whose pattern matches at `node`: with the reason if it refuses, or else with NULL.
    void (*trace)(void *observer, const char *rule, const Node *node, const char *refusal);
    void *observer;
    const struct RuleSet *user_rules; // may be NULL
    PassManager user_passes;          // that a pipeline may name
    const jit_cancel *cancel;         // asked before each pass; may be NULL
    bool wants_remarks;
    LIST(Remark) remarks; // in the graph's arena
} PassContext;

struct Pass {
    const char *name;
    bool (*run)(const Pass *pass, Graph *graph, PassContext *context); // returns whether it changed the graph
    const void *data;
    PassManager nested;
};

// Nested passes: copy one and fill its manager.
extern const Pass fixpoint_pass; // repeats its passes until none changes the graph
extern const Pass inside_pass;   // runs its passes on the body of each executor

jit_status pass_manager_run(const PassManager *manager, Graph *graph, PassContext *context, jit_error *error);
PassManager pass_manager_clone(Arena *arena, const PassManager *manager);
// Builds a manager from a string such as "decompose,fixpoint(simplify,cse,dce),fuse". The names are those of `known`,
// which ends with NULL, and of the two nested passes.
jit_status pass_manager_parse(Arena *arena, const char *pipeline, const Pass *const *known, PassManager *manager,
                              jit_error *error);
