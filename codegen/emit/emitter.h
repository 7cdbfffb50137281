// What the emitters of a kernel share: its parameters, 64-bit arithmetic, counted loops and affine addresses.
#pragma once

#include "codegen/kernel.h"
#include "codegen/vec.h"

typedef struct {
    Module *module;
    LLVMBuilderRef builder;
    LLVMTypeRef i32, i64, pointer;
    LLVMValueRef arguments, frame, scratch;
    LLVMValueRef status;           // a stack slot with what the kernel will return, once it has a check
    LLVMValueRef index[MAX_LOOPS]; // of each loop around the builder's position
} Emitter;

LLVMValueRef integer(const Emitter *e, int64_t value);
LLVMValueRef index_add(const Emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef index_sub(const Emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef index_mul(const Emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef choose(const Emitter *e, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef lesser(const Emitter *e, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef is_less(const Emitter *e, LLVMValueRef a, LLVMValueRef b);

LLVMTypeRef memory_type(const Emitter *e, jit_dtype dtype); // as element_type, but a bool is a byte
LLVMValueRef element_at(const Emitter *e, jit_dtype dtype, LLVMValueRef pointer, LLVMValueRef offset);
LLVMValueRef frame_field(const Emitter *e, size_t offset);
// Neither assumes any alignment: weights in a mapped file have none.
LLVMValueRef load_from(const Emitter *e, LLVMTypeRef type, LLVMValueRef pointer);
LLVMValueRef store_to(const Emitter *e, LLVMValueRef value, LLVMValueRef pointer);
typedef enum { INTO_SECOND_LEVEL = 2, INTO_FIRST_LEVEL = 3 } Locality; // as llvm.prefetch counts
void prefetch(const Emitter *e, LLVMValueRef first, int64_t bytes, Locality locality);
void add_metadata(const Emitter *e, LLVMValueRef instruction, const char *kind, LLVMValueRef operand_or_null);

LLVMValueRef argument(const Emitter *e, LLVMTypeRef type, int index);
LLVMValueRef quantity(const Emitter *e, Quantity quantity);

// An `if` statement. For an `else`, call branch_otherwise between the two bodies.
typedef struct {
    LLVMBasicBlockRef otherwise, end;
} Branch;
Branch branch_if(const Emitter *e, LLVMValueRef condition, const char *name);
void branch_otherwise(const Emitter *e, Branch *branch);
void branch_end(const Emitter *e, Branch *branch);

// for (index = first; index < limit; index += step)
// The body reads and replaces the values in `carried`, and after the loop they hold their last values.
typedef struct {
    const char *name;
    LLVMValueRef first, limit;
    int64_t step;
    bool may_be_empty, runs_once;
    LLVMValueRef *carried;
    int carried_count;

    LLVMValueRef index;
    LLVMValueRef *phis;
    LLVMBasicBlockRef before, body, after;
} CountedLoop;
LLVMValueRef loop_begin(const Emitter *e, CountedLoop *loop); // returns the index
LLVMValueRef loop_end(const Emitter *e, CountedLoop *loop);   // returns the first index that did not run

LLVMValueRef advance(const Emitter *e, LLVMValueRef index, LLVMValueRef step); // for an index that a loop carries
LLVMValueRef trip_count(const Emitter *e, const KernelLoop *loop);

// The address of each access of a stage, with the loops entered so far at their indices and the others at 0.
typedef LLVMValueRef *Addresses;
Addresses stage_addresses(const Emitter *e, const Stage *stage, int shared_loops);
Addresses enter_loop(const Emitter *e, const Stage *stage, Addresses outside, int loop);

// Emits the stage's loops from `first` up to `last`, one step at a time, around `body`.
typedef void (*BlockEmitter)(Emitter *e, const Stage *stage, Addresses addresses);
void emit_plain_loops(Emitter *e, const Stage *stage, Addresses addresses, int first, int last, BlockEmitter body);

// One for each kind of stage.
void emit_general_stage(Emitter *e, const Stage *stage, int shared_loops);
void emit_transposing_stage(Emitter *e, const Stage *stage, int shared_loops);
void emit_contracting_stage(Emitter *e, const Stage *stage, int shared_loops);
