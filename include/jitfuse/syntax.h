// The grammar of .jit expressions with no meaning attached, for front ends with their own names and promotion rules.
#ifndef JITFUSE_SYNTAX_H
#define JITFUSE_SYNTAX_H

#include <jitfuse/types.h>

// One node of a syntax tree. It lasts as long as the visit, and later versions may add kinds, and fields at the end.
//
//   kind                    carries   children
//   none, ellipsis
//   bool, integer           integer                        a minus sign is a unary
//   float                   number
//   string, name            text
//   unary, binary           text      the operands         the text is the operator, such as "**"
//   call                    text      the arguments        keywords come last
//   keyword, member         text      the value or object
//   list                              the items            also a tuple
//   subscript                         the object, then the indices
//   slice                             start, stop and step
typedef struct jit_syntax {
    const char *kind;
    const char *text; // NULL if the kind carries none
    uint64_t integer;
    double number;
    int32_t child_count;
    int32_t line, column; // from 1
} jit_syntax;

// Parses one expression and, if all of it is well formed, visits each node after its children, as a stack machine would
// run them. A visit that does not return JIT_OK ends the walk as JIT_ERR_HOST. `name` stands for the text in messages.
JIT_API jit_status jit_syntax_walk(const char *name, const char *text, size_t size,
                                   jit_status (*visit)(void *context, const jit_syntax *node), void *context,
                                   jit_error *error);

#endif
