// A rewrite rule is a pattern, a verdict on each match, and a replacement.
#pragma once

#include "lib/graph/pass.h"
#include "lib/graph/pattern.h"

typedef struct {
    const char *refusal;
} Verdict;

#define ACCEPT ((Verdict){NULL})
#define REFUSE(reason) ((Verdict){reason})
#define ACCEPT_IF(condition, reason) ((condition) ? ACCEPT : REFUSE(reason))

typedef struct {
    const char *name;
    const Pattern *pattern;
    Verdict (*verify)(const Match *match); // NULL accepts every match
    // Returns a value of the root's type. New nodes go before the root and take its origin.
    Value *(*rewrite)(const Match *match);
    const void *data;
} Rule;

typedef struct RuleSet {
    const Rule *rules;
    int count;
} RuleSet;

// One sweep in the graph's order, applying at each operator the first rule that accepts. A replacement is never the
// root of another rewrite in the same sweep, so any set of rules ends. Returns whether one fired.
bool apply_rules(const RuleSet *set, Graph *graph, PassContext *context);

bool run_rewrite_pass(const Pass *pass, Graph *graph, PassContext *context);
#define REWRITE_PASS(pass_name, set) {.name = (pass_name), .run = run_rewrite_pass, .data = (set)}

// Between these two, new nodes go before `node` and take its origin. The second gives the uses of its outputs to
// `replacements` and removes it, unless the graph has failed.
void begin_replacing(Node *node);
void finish_replacing(Node *node, Value *const *replacements);
void stop_replacing(Node *node); // instead of the second, to keep the node
