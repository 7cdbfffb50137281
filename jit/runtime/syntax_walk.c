// jit_syntax_walk: the .jit parser's tree, handed out node by node so that its layout stays private.
#include "jit/runtime/arguments.h"
#include "lib/base/stack.h"
#include "lib/formats/jit/syntax.h"

#include <jitfuse/syntax.h>

static const char *const kind_names[] = {
    [EXPR_NONE] = "none",     [EXPR_ELLIPSIS] = "ellipsis", [EXPR_BOOL] = "bool",           [EXPR_INTEGER] = "integer",
    [EXPR_FLOAT] = "float",   [EXPR_STRING] = "string",     [EXPR_NAME] = "name",           [EXPR_UNARY] = "unary",
    [EXPR_BINARY] = "binary", [EXPR_LIST] = "list",         [EXPR_CALL] = "call",           [EXPR_KEYWORD] = "keyword",
    [EXPR_MEMBER] = "member", [EXPR_SLICE] = "slice",       [EXPR_SUBSCRIPT] = "subscript",
};

static jit_syntax describe(const Expr *expr) {
    jit_syntax node = {
        .kind = kind_names[expr->kind], .child_count = expr->count, .line = expr->at.line, .column = expr->at.column};
    switch (expr->kind) {
    case EXPR_BOOL:
    case EXPR_INTEGER: node.integer = expr->integer; break;
    case EXPR_FLOAT: node.number = expr->number; break;
    case EXPR_UNARY:
    case EXPR_BINARY: node.text = sign_spellings[expr->sign]; break;
    case EXPR_STRING:
    case EXPR_NAME:
    case EXPR_CALL:
    case EXPR_KEYWORD:
    case EXPR_MEMBER: node.text = expr->text; break;
    default: break;
    }
    return node;
}

typedef LIST(const Expr *) ExprList;

// Each node before its children, and those from right to left: read backwards, that is the order of evaluation.
static ExprList list_backwards(Arena *arena, const Expr *root) {
    ExprList pending = {0}, listed = {0};
    PUSH(arena, &pending, root);
    while (pending.count) {
        const Expr *expr = pending.items[--pending.count];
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
    const Expr *root = NULL;
    TRY(parse_expression(scratch, walk->name, walk->text, walk->size, &root, error));
    ExprList nodes = list_backwards(scratch, root);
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
