// Rewrites that keep every bit of every result.
#include "jit/passes/passes.h"
#include "jit/passes/rule_parts.h"

static bool run_simplify(const Pass *pass, Graph *graph, PassContext *context) {
    (void)pass;
    bool changed = apply_rules(&algebra_rules, graph, context);
    return apply_rules(&view_rules, graph, context) || changed;
}

const Pass simplify_pass = {.name = "simplify", .run = run_simplify};
