#include "lib/formats/graphviz.h"

#include "lib/formats/jit/spelling.h"

typedef struct {
    Text *out;
    Arena *arena;
    Text edges; // printed after the boxes, since naming a box within a cluster would draw it there
    int boxes;
} Drawing;

// Within a label, a backslash starts an escape and an ampersand an entity.
static void put_label(Text *out, const char *label) {
    text_put(out, "label=\"");
    for (const char *c = label; *c; c++) {
        const char *escape = *c == '"' ? "\\\"" : *c == '\\' ? "\\\\" : *c == '\n' ? "\\n" : *c == '&' ? "&amp;" : NULL;
        text_append(out, escape ? escape : c, escape ? strlen(escape) : 1);
    }
    text_put(out, "\"");
}

static const char *label_of(Arena *arena, const Node *node) {
    if (node_is(node, OP_RESULT)) return node->label ? node->label : node->op->name;
    Text label = {.arena = arena};
    const Value *first = node->output_count ? node->outputs : NULL;
    if (first && first->name) text_printf(&label, "%s = ", first->name);
    if (node_is(node, OP_CONSTANT) && type_elements(&node->constant->type) == 1)
        spell_literal(&label, node->constant);
    else
        text_put(&label, node->op->name);
    for (int i = 0; i < node->op->attr_count; i++) {
        if (node->attrs[i].kind == ATTR_LATE || is_default_attr(node, i)) continue;
        text_printf(&label, " %s=", node->attrs[i].name);
        spell_attr(&label, &node->attrs[i]);
    }
    if (first) text_printf(&label, "\n%s", show(&first->type).text);
    return label.data;
}

static int draw_box(Drawing *d, const Node *node, const int *inputs) {
    const char *shape = node_is(node, OP_CONSTANT) ? "plaintext" : node->op->fuses_as == STRUCTURAL ? "ellipse" : "box";
    text_printf(d->out, "  n%d [shape=%s, ", d->boxes, shape);
    put_label(d->out, label_of(d->arena, node));
    text_put(d->out, "];\n");
    for (int i = 0; i < node->input_count; i++) text_printf(&d->edges, "  n%d -> n%d;\n", inputs[i], d->boxes);
    return d->boxes++;
}

// Returns the box of each value, by id. A body's placeholders and results get none: edges pass through to `arguments`.
static const int *draw_graph(Drawing *d, const Graph *graph, const int *arguments) {
    int *box_of = NEW(d->arena, int, graph->value_ids);
    for (int i = 0; arguments && i < graph->parameters.count; i++)
        box_of[graph->parameters.items[i]->outputs->id] = arguments[i];
    EACH_NODE (node, graph) {
        if (arguments && (node_is(node, OP_PARAMETER) || node_is(node, OP_RESULT))) continue;
        int *inputs = NEW(d->arena, int, node->input_count + 1);
        for (int i = 0; i < node->input_count; i++) inputs[i] = box_of[node_input(node, i)->id];
        if (!node_is(node, OP_EXECUTOR)) {
            int box = draw_box(d, node, inputs);
            for (int i = 0; i < node->output_count; i++) box_of[node->outputs[i].id] = box;
            continue;
        }
        text_printf(d->out, "  subgraph cluster_%d {\n  style=rounded; ", d->boxes++);
        put_label(d->out, node->body->name ? node->body->name : "");
        text_put(d->out, ";\n");
        const int *inner = draw_graph(d, node->body, inputs);
        text_put(d->out, "  }\n");
        for (int i = 0; i < node->output_count; i++)
            box_of[node->outputs[i].id] = inner[node_input(node->body->results.items[i], 0)->id];
    }
    return box_of;
}

void print_graphviz(Text *text, const Graph *graph) {
    Arena *arena = arena_create(text->arena);
    Drawing drawing = {text, arena, {.arena = arena}, 0};
    text_put(text, "digraph {\n  ");
    put_label(text, graph->name ? graph->name : "");
    text_put(text, ";\n");
    draw_graph(&drawing, graph, NULL);
    text_printf(text, "%s}\n", text_string(&drawing.edges));
    arena_release(arena);
}
