// jit_syntax_walk: the .jit parser's tree, handed out node by node so that its layout stays private.
#include "lib/base/arguments.h"
#include "lib/base/stack.h"
#include "lib/formats/jit/syntax.h"

#include <jitfuse/syntax.h>

static const char *const kind_names[] = {
    [SYNTAX_NONE] = "none",       [SYNTAX_ELLIPSIS] = "ellipsis", [SYNTAX_BOOL] = "bool",
    [SYNTAX_INTEGER] = "integer", [SYNTAX_FLOAT] = "float",       [SYNTAX_STRING] = "string",
    [SYNTAX_NAME] = "name",       [SYNTAX_UNARY] = "unary",       [SYNTAX_BINARY] = "binary",
    [SYNTAX_LIST] = "list",       [SYNTAX_CALL] = "call",         [SYNTAX_KEYWORD] = "keyword",
    [SYNTAX_MEMBER] = "member",   [SYNTAX_SLICE] = "slice",       [SYNTAX_SUBSCRIPT] = "subscript",
};

static jit_syntax describe(const Syntax *expr) {
    jit_syntax node = {
        .kind = kind_names[expr->kind], .child_count = expr->count, .line = expr->at.line, .column = expr->at.column};
    switch (expr->kind) {
    case SYNTAX_BOOL:
    case SYNTAX_INTEGER: node.integer = expr->integer; break;
    case SYNTAX_FLOAT: node.number = expr->number; break;
    case SYNTAX_UNARY:
    case SYNTAX_BINARY: node.text = sign_spellings[expr->sign]; break;
    case SYNTAX_STRING:
    case SYNTAX_NAME:
    case SYNTAX_CALL:
    case SYNTAX_KEYWORD:
    case SYNTAX_MEMBER: node.text = expr->text; break;
    default: break;
    }
    return node;
}

typedef LIST(const Syntax *) SyntaxList;

// Each node before its children, and those from right to left: read backwards, that is the order of evaluation.
static SyntaxList list_backwards(Arena *arena, const Syntax *root) {
    SyntaxList pending = {0}, listed = {0};
    PUSH(arena, &pending, root);
    while (pending.count) {
        const Syntax *expr = pending.items[--pending.count];
        PUSH(arena, &listed, expr);
        EACH_CHILD (child, expr) PUSH(arena, &pending, child);
    }
    return listed;
}

typedef struct {
    const char *name, *text;
    size_t size;
    jit_status (*visit)(void *, const jit_syntax *);
    void *context;
} Walk;

static jit_status parse_and_visit(Arena *scratch, void *argument, jit_error *error) {
    const Walk *walk = argument;
    const Syntax *root = NULL;
    TRY(parse_expression(scratch, walk->name, walk->text, walk->size, &root, error));
    SyntaxList nodes = list_backwards(scratch, root);
    while (nodes.count) {
        jit_syntax node = describe(nodes.items[--nodes.count]);
        if (walk->visit(walk->context, &node) != JIT_OK)
            return fail(error, JIT_ERR_HOST, "%s:%d:%d: the visit of this %s failed", walk->name, node.line,
                        node.column, node.kind);
    }
    return JIT_OK;
}

jit_status jit_syntax_walk(const char *name, const char *text, size_t size,
                           jit_status (*visit)(void *context, const jit_syntax *node), void *context,
                           jit_error *error) {
    REQUIRE(name, error);
    REQUIRE(text, error);
    REQUIRE(visit, error);
    return on_own_stack(parse_and_visit, &(Walk){name, text, size, visit, context}, error);
}
