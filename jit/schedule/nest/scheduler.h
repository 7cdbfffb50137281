// The state that the scheduler's steps share: the buffers, and the groups of nests that will become kernels.
#pragma once

#include "jit/schedule/nest/nest.h"

typedef struct {
    jit_dtype dtype;
    int64_t elements;
    const char *name; // of the value that it holds, for messages; may be NULL
    bool is_scratch;  // each thread has a private copy, large enough for one chunk
    int64_t location; // its number in the schedule, or its offset in the scratch; NONE until it is described
    bool is_constant; // it is the same in every run, so work on it alone is done once
    bool is_box;      // an output that is to lie in the input `box_of`, from its element `shift` on
    int box_of;
    int64_t shift;
} Buffer;

// The location of a value in memory: a buffer, an offset and a stride for each axis, in elements. The buffer's dtype
// may be wider than the value's: a sum of f16 values is held in f32.
typedef struct {
    int buffer;
    int64_t offset, stride[JIT_MAX_RANK];
} Place;

// What the scheduler knows of one value of the body.
typedef struct {
    bool is_needed, is_stored;
    bool is_constant;         // depends only on inputs that are the same in every run
    const Place *destination; // where it must be stored, if it or a view of it is an output
    const Place *place;       // where it can be loaded from, once it is stored
    const Place *converted;   // a copy for contractions, in the dtype that they multiply in
    struct Lowered *lowered;
} ValueNotes;

// A fixed-size hashed set of buffers. It may give false positives, which at worst prevent a fusion.
typedef struct {
    uint64_t words[4];
} BufferSet;

// A group becomes one kernel, and its nests become the stages. The first `shared` loops are common to all of the nests.
// One iteration of those loops is a chunk: the unit of work that a thread takes, and runs through every stage.
typedef struct {
    LIST(Nest *) nests;
    int shared;
    LIST(Nest *) finish; // stages that run once, after the last chunk
    BufferSet reads, writes;
    const char *reason;
} Group;

typedef LIST(Group *) GroupList;

typedef struct {
    int input, output;
} InPlacePair;

typedef struct Scheduler {
    Arena *arena;
    const Target *target;
    const Node *executor;
    ValueNotes *notes; // by the ids of the body's values
    LIST(Buffer) buffers;
    GroupList groups;
    int attempts; // counts lowering attempts, so that each ignores what earlier ones memoized
    jit_error *error;
    double external_bytes;   // of the inputs and outputs
    struct Choices *choices; // NULL in a trial

    // For each input the last group that reads it, and for each output the first that writes it.
    int *turning_point;
    LIST(InPlacePair) safe_within_group;
} Scheduler;

static inline const char *executor_name(const Scheduler *s) {
    return s->executor->body->name ? s->executor->body->name : "executor";
}
static inline const char *name_of(const Value *value) { return value->name ? value->name : value->producer->op->name; }
static inline ValueNotes *notes_of(const Scheduler *s, const Value *value) { return &s->notes[value->id]; }
static inline Buffer *buffer_at(const Scheduler *s, int buffer) { return &s->buffers.items[buffer]; }
static inline bool is_input(const Scheduler *s, int buffer) { return buffer >= 0 && buffer < s->executor->input_count; }
static inline bool is_temporary(const Scheduler *s, int buffer) {
    return buffer >= s->executor->input_count + s->executor->output_count;
}
static inline bool is_output(const Scheduler *s, int buffer) {
    return buffer >= s->executor->input_count && !is_temporary(s, buffer);
}

int add_buffer(Scheduler *s, jit_dtype dtype, int64_t elements, const char *name);
// Adds a temporary that holds the value of `held` for each iteration of `loops`, contiguous along the vector loop.
// Returns the buffer, and sets `at` to the address of the current element.
int add_buffer_over(Scheduler *s, const Nest *nest, uint64_t loops, const Expr *held, Affine *at);
int64_t bytes_touched(const Scheduler *s, const Nest *nest, const Access *access); // outside the scratch
bool reads_only_constants(const Scheduler *s, const Nest *nest);
bool widens(const Scheduler *s, const Nest *nest); // whether the buffers that it writes are larger than those it reads
Group *group_of(Nest *nest);
Group *group_copy(Arena *arena, const Group *group); // and of its nests
bool contracts(const Group *group);

// Other cores share the last-level cache, so we count on only half of it.
static inline bool stays_in_caches(const Target *target, int64_t bytes) { return bytes <= target->l3_bytes / 2; }

// A limit: a gather computes just the elements that it picks only if they are few, since it does so lane by lane.
static inline bool picks_sparsely(const Node *gather) {
    return type_elements(&gather->outputs->type) <= type_elements(input_type(gather, 0)) / 8;
}
