// A caller's tensor without its address: the type and layout that a plan is made for.
#pragma once

#include "jit/schedule/schedule.h"

typedef struct {
    Type type;
    Layout layout; // row-major along every axis whose stride cannot matter, so that equal layouts compare equal
    bool is_row_major;
    int64_t low, high;    // its byte range, relative to the data pointer; both 0 if it is empty
    void *elements;       // a row-major copy, if this input's value decides a shape
    const char *constant; // the data of a constant input, which is part of the plan
} Operand;

// The error message gives only the cause; the caller adds which tensor it was.
jit_status operand_from_tensor(const jit_tensor *tensor, Operand *operand, jit_error *error);
Operand row_major_operand(const Type *type);
// The layout of the first elements of `whole` along each axis.
Operand part_of_operand(Operand whole, const Type *part);
bool operands_equal(const Operand *a, const Operand *b);

// Whether operand_from_tensor would give this operand.
static inline bool operand_describes(const Operand *operand, const jit_tensor *tensor) {
    const Type *type = &operand->type;
    if (tensor->dtype != type->dtype || tensor->rank != type->rank || (type->rank && !tensor->shape)) return false;
    for (int i = 0; i < type->rank; i++)
        if (tensor->shape[i] != size_at(type, i)) return false;
    if (!tensor->strides || !operand->high) return operand->is_row_major;
    for (int i = 0; i < type->rank; i++)
        if (tensor->strides[i] != operand->layout.stride[i] && size_at(type, i) != 1) return false;
    return true;
}

void copy_to_row_major(void *destination, const void *source, const Operand *operand);

// Whether two tensors share a byte, or two elements of one tensor do. If the search takes too long, the answer is yes.
bool operands_overlap(const Operand *a, const void *a_data, const Operand *b, const void *b_data);
bool operand_overlaps_itself(const Operand *operand);
