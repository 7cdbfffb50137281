// How names, numbers, constants and attributes are spelled, so that the lexer reads them back exactly.
#pragma once

#include "lib/base/text.h"
#include "lib/graph/graph.h"

#define IF_IN_TEXT "if_" // `if` is a keyword

// How many functions a call of this name takes before its operands.
int bodies_taken_by(const char *name);

// The nearest identifier to any name: "/layer.0/Add" becomes layer_0_Add.
const char *spell_identifier(Arena *arena, const char *name);
void spell_string(Text *text, const char *string);
void spell_scalar(Text *text, jit_dtype dtype, Scalar value);
// Whether literals give back every bit and the shape. They cannot for a NaN with a payload, or for f32[0, 3].
bool has_literal_form(const Tensor *tensor);
void spell_literal(Text *text, const Tensor *tensor); // nested lists
bool is_default_attr(const Node *node, int index);
void spell_attr(Text *text, const Attr *attr); // the value of one that is not late
