#include "lib/graph/rewrite.h"

void begin_replacing(Node *node) {
    node->graph->cursor = node;
    node->graph->origin = node->origin;
}

void stop_replacing(Node *node) {
    node->graph->cursor = NULL;
    node->graph->origin = NULL;
}

void finish_replacing(Node *node, Value *const *replacements) {
    stop_replacing(node);
    if (node->graph->error.status) return;
    for (int i = 0; i < node->output_count; i++) value_replace_uses(&node->outputs[i], replacements[i]);
    graph_remove(node);
}

static bool apply_if_accepted(const Rule *rule, Match *match, PassContext *context) {
    Node *node = match->root->producer;
    match->data = rule->data;
    Verdict verdict = rule->verify ? rule->verify(match) : ACCEPT;
    if (context->trace) context->trace(context->observer, rule->name, node, verdict.refusal);
    if (verdict.refusal) return false;
    begin_replacing(node);
    Value *replacement = rule->rewrite(match);
    finish_replacing(node, &replacement);
    return true;
}

static bool apply_first(const RuleSet *set, Node *node, Match *match, PassContext *context) {
    for (const Rule *rule = set->rules; rule < set->rules + set->count; rule++) {
        if (rule->pattern->op && rule->pattern->op != node->op) continue; // the common case, spared a call
        if (!pattern_match(rule->pattern, node->outputs, match)) continue;
        bool applied = apply_if_accepted(rule, match, context);
        *match = (Match){0};
        if (applied) return true;
    }
    return false;
}

bool apply_rules(const RuleSet *set, Graph *graph, PassContext *context) {
    Match match = {0};
    bool changed = false;
    for (Node *node = graph->first; node && !graph->error.status; node = node->next)
        if (node->op->fuses_as != STRUCTURAL && node->output_count == 1 && node->outputs->uses)
            changed |= apply_first(set, node, &match, context);
    return changed;
}

bool run_rewrite_pass(const Pass *pass, Graph *graph, PassContext *context) {
    return apply_rules(pass->data, graph, context);
}
