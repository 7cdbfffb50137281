// A request is the key of a plan: the types and layouts of the caller's tensors, and any input values that decide
// shapes.
#pragma once

#include "jit/plan/operand.h"
#include "jit/plan/planner.h"

struct Request {
    Operand *inputs;
    Operand *outputs; // NULL for row-major outputs of whatever shapes they turn out to have
    uint64_t version; // of the constant inputs
};

jit_status request_from_inputs(Arena *arena, const Planner *planner, const jit_tensor *inputs, size_t count,
                               Request *request, jit_error *error);
// Follows request_from_inputs; the outputs' operands come right after the inputs'.
jit_status request_add_outputs(const Planner *planner, const jit_tensor *outputs, size_t count, Request *request,
                               jit_error *error);
// For row-major inputs as the graph declares them, with each named dim at the low end of its range.
jit_status request_from_declarations(Arena *arena, const Planner *planner, const jit_dim_range *sizes, size_t count,
                                     Request *request, jit_error *error);

// For a request that a saved program lacks the code of: its inputs, and how to save a program that has it.
const char *request_how_to_prepare(Arena *arena, const Planner *planner, const Request *request);

// Row-major outputs do not affect the key, since the inputs determine their shapes.
Digest request_key(const Planner *planner, const Request *request);

// Whether the request's output, if it has outputs, is of the type that the graph gives.
jit_status request_check_output(const Planner *planner, const Request *request, int output, const Type *type,
                                jit_error *error);
