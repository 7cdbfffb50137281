// One step of a run, with every argument fixed: a kernel launch, a routine, a host op, the finding of a slice, the
// drawing of a random key, or control flow with the steps of its bodies.
#pragma once

#include "jit/plan/label.h"
#include "lib/graph/offsets.h"

// The slots of frame->buffers. Memory at a fixed address is given as an offset from NULL, so a run only has to fill in
// the caller's tensors. After their slots comes one for each slice at run-time offsets.
enum { SLOT_OF_NULL, SLOT_OF_BLOCK, FIRST_PORT_SLOT };

typedef struct {
    const struct HostOp *op;
    const Origin *origin;
    const jit_tensor
        *tensors; // without data: the inputs, then the outputs; `arguments` has a slot and an offset for each
    int input_count, count;
} HostStep;

// Checks the offsets of a slice and puts its address in its slot, so kernels need to know nothing of offsets.
// `arguments` has a slot and an offset for the buffer that is sliced, and then for each of the slice's offsets.
typedef struct {
    const Origin *origin;
    const OffsetRange *ranges;
    const int64_t *strides; // in bytes, one for each range
    int count, slot;
} SliceStep;

// A random_key. `arguments` has a slot and an offset for its result.
typedef struct {
    uint64_t seed;
    _Atomic(uint64_t) *keys_drawn;
} KeyStep;

typedef struct Step Step;
typedef LIST(Step) StepList;

// `arguments` has a slot and an offset for the condition of an `if`; or for a loop's count, index and any condition.
typedef struct {
    StepList bodies[2];
    bool is_loop, is_conditional;
    bool has_effects;             // it calls the host, whose float mode must then stay as it is
    int64_t turns_between_checks; // for cancelling
} ControlStep;

struct Step {
    KernelFunction function; // NULL unless it is a launch or a routine
    const int64_t *arguments;
    int64_t chunks;
    double nanoseconds;
    const int64_t *copies_from, *copies_to; // the arguments that place a plain copy's two buffers; else NULL
    const IndexCheck *checks;
    const HostStep *host;
    const SliceStep *slice;
    const KeyStep *key;
    const ControlStep *control;
    const StepLabel *label; // if the planner labels steps
};

// What a step may write besides its buffers.
typedef struct {
    KernelFrame *frame;
    char *scratch;
    int64_t scratch_stride; // between one part's scratch and the next's
    jit_tensor *host_tensors;
} Workspace;

// Copies all that the step needs into `arena`. The task's function is loaded and its buffers are placed.
Step step_from_task(Arena *arena, const Draft *draft, const Task *task);

KernelFrame *frame_create(Arena *arena, int ports_and_slices);

jit_status step_run(const Step *step, const Workspace *workspace, const Team *team, jit_error *error);
// Runs one of several equal parts of the step, on the calling thread. Control flow has one part.
jit_status step_run_part(const Step *step, const Workspace *workspace, const jit_cancel *cancel, int part, int parts,
                         jit_error *error);
