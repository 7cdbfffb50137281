// The reference for elementwise ops: the row's own scalar function, or a user's through libffi.
#include "lib/graph/c_types.h"
#include "lib/reference/primitives.h"

static Scalar call(ffi_cif *signature, const ScalarFunction *function, const Scalar *x) {
    uint64_t arguments[MAX_C_ARGUMENTS], result = 0;
    void *places[MAX_C_ARGUMENTS];
    for (int i = 0; i < function->argument_count; i++) {
        places[i] = &arguments[i];
        scalar_store(function->arguments[i], places[i], x[i]);
    }
    ffi_call(signature, function->address, &result, places);
    return scalar_load(function->result, &result); // libffi widens a small integer; every target is little-endian
}

jit_status evaluate_elementwise(const Evaluation *e) {
    const Op *op = e->node->op;
    const Type *type = &e->output->type;
    if (op->code == OP_REINTERPRET) { // a Scalar would not keep the bits of a NaN
        if (type_bytes(type)) memcpy(e->output->data, e->inputs->data, (size_t)type_bytes(type));
        return JIT_OK;
    }
    int arity = e->node->operand_count;
    jit_dtype dtype = e->inputs[arity - 1].type.dtype;
    Cursor cursors[MAX_C_ARGUMENTS];
    ffi_type *argument_types[MAX_C_ARGUMENTS];
    for (int k = 0; k < arity; k++) {
        cursors[k] = cursor_over(type, EVERY_AXIS, &e->inputs[k].type);
        argument_types[k] = c_type_of(e->inputs[k].type.dtype);
    }
    ffi_cif signature;
    if (op->function &&
        ffi_prep_cif(&signature, FFI_DEFAULT_ABI, (unsigned)arity, c_type_of(type->dtype), argument_types))
        return fail_at_origin(e->error, e->node->origin, JIT_ERR_UNSUPPORTED, "libffi cannot call this signature");
    Scalar x[MAX_C_ARGUMENTS] = {0};
    for (int64_t i = 0, count = type_elements(type); i < count; i++) {
        for (int k = 0; k < arity; k++) x[k] = tensor_get(&e->inputs[k], cursor_next(&cursors[k]));
        tensor_set(e->output, i,
                   op->function            ? call(&signature, op->function, x)
                   : op->code == OP_ASTYPE ? scalar_convert(x[0], dtype, type->dtype)
                                           : op->reference(x, dtype));
    }
    return JIT_OK;
}
