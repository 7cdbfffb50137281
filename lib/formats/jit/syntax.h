// The syntax tree of .jit text. It records what was written and gives it no meaning, so that front ends with other
// names or promotion rules can share the grammar.
//
// A tree's height is limited, so a walk may recurse, with one exception: `a + b + c + ...` may be of any length, and
// leans left, so the first operands of SYNTAX_BINARY must be followed with a loop.
#pragma once

#include "lib/base/error.h"
#include "lib/base/list.h"
#include "lib/base/map.h"

#include <stdarg.h>
#include <stdbool.h>

enum {
    MAX_NESTING = 256,            // of brackets
    MAX_HEIGHT = 8 * MAX_NESTING, // of a tree, as each pair of brackets may hold several operators
    MAX_EXECUTOR_NESTING = 16,    // each level infers all those within it again
    MAX_TEXT_SIZE = 64 << 20,
};

typedef struct {
    int line, column; // from 1; columns count characters
} Position;

// OPERATOR(id, spelling, binding power): Python's own precedence. A power of 0 marks one that is only unary.
#define OPERATORS(OPERATOR)                                                                                            \
    OPERATOR(POWER, "**", 9)                                                                                           \
    OPERATOR(FLOOR_DIVIDE, "//", 7)                                                                                    \
    OPERATOR(SHIFT_LEFT, "<<", 5)                                                                                      \
    OPERATOR(SHIFT_RIGHT, ">>", 5)                                                                                     \
    OPERATOR(EQUAL, "==", 1)                                                                                           \
    OPERATOR(NOT_EQUAL, "!=", 1)                                                                                       \
    OPERATOR(LESS_EQUAL, "<=", 1)                                                                                      \
    OPERATOR(GREATER_EQUAL, ">=", 1)                                                                                   \
    OPERATOR(LESS, "<", 1)                                                                                             \
    OPERATOR(GREATER, ">", 1)                                                                                          \
    OPERATOR(OR, "|", 2)                                                                                               \
    OPERATOR(XOR, "^", 3)                                                                                              \
    OPERATOR(AND, "&", 4)                                                                                              \
    OPERATOR(PLUS, "+", 6)                                                                                             \
    OPERATOR(MINUS, "-", 6)                                                                                            \
    OPERATOR(TIMES, "*", 7)                                                                                            \
    OPERATOR(DIVIDE, "/", 7)                                                                                           \
    OPERATOR(MODULO, "%", 7)                                                                                           \
    OPERATOR(AT, "@", 7)                                                                                               \
    OPERATOR(INVERT, "~", 0)

typedef enum {
#define OPERATOR(id, spelling, power) SIGN_##id,
    OPERATORS(OPERATOR)
#undef OPERATOR
        SIGN_COUNT
} Sign;

extern const char *const sign_spellings[SIGN_COUNT];

// After each kind: its fields, and its children in order.
typedef enum {
    SYNTAX_NONE, // also an omitted part of a slice
    SYNTAX_ELLIPSIS,
    SYNTAX_BOOL,      // integer
    SYNTAX_INTEGER,   // integer; a minus sign is an SYNTAX_UNARY
    SYNTAX_FLOAT,     // number
    SYNTAX_STRING,    // text
    SYNTAX_NAME,      // text
    SYNTAX_UNARY,     // sign; the operand
    SYNTAX_BINARY,    // sign; both operands
    SYNTAX_LIST,      // the items of a list or a tuple
    SYNTAX_CALL,      // text, the callee; the arguments. `x.f(y)` is written down as `f(x, y)`
    SYNTAX_KEYWORD,   // text; the value. These come last among a call's arguments
    SYNTAX_MEMBER,    // text; the object
    SYNTAX_SUBSCRIPT, // the object, then the indices
    SYNTAX_SLICE,     // start, stop and step
} SyntaxKind;

typedef struct Syntax {
    SyntaxKind kind : 16;
    int height : 16;
    int count; // of children
    Position at;
    struct Syntax *first, *next; // its first child, and its next sibling
    union {
        uint64_t integer;
        double number;
        const char *text;
        Sign sign;
    };
} Syntax;

#define EACH_CHILD(child, expr) for (const Syntax *(child) = (expr)->first; (child); (child) = (child)->next)

typedef struct {
    const char *name;
    Position at;
    const Syntax *type; // may be NULL
} Parameter;

typedef struct {
    const Syntax *target; // a name, or a list of targets
    const Syntax *value;
} Assignment;

typedef struct {
    const char *name;
    Position at;
    int index;                // in its module
    int operators;            // written in its body, and in a function that it calls for each such call
    const Syntax *decorators; // a list of calls
    LIST(Parameter) parameters;
    LIST(Assignment) body;
    const Syntax *result, *result_type; // the type may be NULL
} Function;

typedef struct {
    const char *name;           // stands for the text in messages
    const char *folder;         // where its constants may be loaded from; NULL, until the caller sets it, allows none
    LIST(Function *) functions; // at least one
    Map function_named;
} SourceFile;

// Trees live in `arena` and keep nothing of `text`.
jit_status parse_module(Arena *arena, const char *name, const char *text, size_t size, SourceFile **module,
                        jit_error *error);
// A text that is one bare expression.
jit_status parse_expression(Arena *arena, const char *name, const char *text, size_t size, const Syntax **expr,
                            jit_error *error);

// Fails as "name:line:column: cause".
__attribute__((format(printf, 5, 0))) jit_status vfail_in_text(jit_error *error, jit_status status, const char *name,
                                                               Position at, const char *format, va_list arguments);
