// Operands whose elements are fields of 4, 2 or 1 bits, such as stack(b & 15, b >> 4). A contracting stage reads the
// bytes themselves, and takes each one apart in registers.
#pragma once

#include "jit/schedule/lower/place.h"

typedef struct {
    const Place *place; // its offset and strides count fields; NULL if the value is no such operand
    int per_byte;
} Fields;

// Looks through views and exact casts.
Fields fields_of(Scheduler *s, const Value *value);

// Makes the operand's addresses count bytes, and takes the loop over a byte's fields out of the nest. Gives the other
// operand's stride along that loop. Returns false if the fields of a byte are not all terms of one sum.
bool take_out_field_loop(Nest *products, int operand, int per_byte, int64_t *other_stride);
