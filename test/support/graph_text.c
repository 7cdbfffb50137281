#include "test/support/graph_text.h"

#include "lib/formats/jit.h"
#include "lib/graph/infer/infer.h"
#include "lib/graph/registry.h"
#include "test/support/test.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static jit_status infer_like_first(Node *node) {
    make_output(node, input_type(node, 0));
    return JIT_OK;
}

static const Registry *registry_with_host(void) {
    Registry *registry = registry_create(test_arena);
    Op row = ops[OP_HOST];
    row.name = "on_host";
    row.infer = infer_like_first;
    jit_error error;
    ASSERT_OK(registry_add(registry, &row, arena_create(test_arena), &error), error);
    return registry;
}

Graph *graph_from(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    ck_assert_int_ge(size, 0);
    arena_defer(test_arena, free, text);
    Graph *graph = NULL;
    jit_error error;
    ASSERT_OK(parse_jit(test_arena, "test.jit", text, (size_t)size, registry_with_host(), &graph, &error), error);
    return graph;
}

const char *operators_of(const Graph *graph) {
    Text text = {.arena = test_arena};
    EACH_NODE (node, graph) {
        const char *space = text.size ? " " : "";
        if (node_is(node, OP_EXECUTOR))
            text_printf(&text, "%s{%s}", space, operators_of(node->body));
        else if (node->op->fuses_as != STRUCTURAL)
            text_printf(&text, "%s%s", space, node->op->name);
    }
    return text_string(&text);
}

int count_nodes(const Graph *graph, OpCode code) {
    int count = 0;
    EACH_NODE (node, graph) count += node_is(node, code);
    return count;
}
