#include "region.h"

#include "convert.h"

#include <sched.h>
#include <stdlib.h>

typedef struct {
    OrtNodeComputeInfo info; // first, so that it converts back
    jit_program *program;
} Region;

// ---- Threads

// The pool is reached only through a run's context, and several threads may be running one program.
static _Thread_local const OrtKernelContext *running;

static void parallel_for(void *context, void (*task)(void *, size_t), void *argument, size_t count) {
    (void)context;
    if (running) // it fails only on a NULL context
        ort->ReleaseStatus(ort->KernelContext_ParallelFor(running, task, count, 0, argument));
    else
        for (size_t i = 0; i < count; i++) task(argument, i);
}

// ONNX Runtime does not tell its pool's size. Parts that get no thread cost little, since the others take their work.
jit_threads intra_op_threads(void) {
    cpu_set_t allowed[8];
    int count = sched_getaffinity(0, sizeof allowed, allowed) ? 1 : CPU_COUNT_S(sizeof allowed, allowed);
    return (jit_threads){.size = sizeof(jit_threads), .count = (size_t)count, .parallel_for = parallel_for};
}

// ---- Running

static void run(Scope *scope, jit_program *program, OrtKernelContext *context) {
    size_t input_count = jit_program_input_count(program), output_count = jit_program_output_count(program);
    jit_tensor *inputs = NEW(jit_tensor, input_count + output_count), *outputs = inputs + input_count;
    jit_spec *input_specs = NEW(jit_spec, input_count + output_count), *specs = input_specs + input_count;
    jit_error error;
    for (size_t i = 0; i < input_count; i++) {
        const OrtValue *value = NULL;
        ORT(KernelContext_GetInput, context, i, &value);
        inputs[i] = read_tensor(scope, value, &input_specs[i]);
    }
    check_jit(scope, jit_program_output_specs(program, inputs, input_count, specs, output_count, &error), &error);
    for (size_t i = 0; i < output_count; i++) {
        OrtValue *value = NULL;
        outputs[i] = (jit_tensor){NULL, specs[i].shape, NULL, specs[i].rank, specs[i].dtype};
        ORT(KernelContext_GetOutput, context, i, specs[i].shape, (size_t)specs[i].rank, &value);
        ORT(GetTensorMutableData, value, &outputs[i].data);
    }
    running = context;
    jit_status status = jit_program_run(program, inputs, input_count, outputs, output_count, &error);
    running = NULL;
    check_jit(scope, status, &error);
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
    (void)state;
    RETURN_SCOPED(run(scope, ((Region *)info)->program, context));
}

// A program keeps its own state, for any number of threads.
static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
    (void)info, (void)context;
    *state = NULL;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

// ---- Compiling

// ONNX Runtime allocates an output by the dtype that it inferred, and we write it by ours.
static void add_output(const Converter *converter, const Value *output) {
    jit_spec spec;
    jit_error error;
    check_jit(converter->scope, jit_graph_spec(converter->graph, output->id, &spec, &error), &error);
    if (spec.dtype != output->spec.dtype)
        scope_fail(converter->scope, ORT_INVALID_GRAPH, "%s is declared as %s, but is %s", output->name,
                   jit_dtype_name(output->spec.dtype), jit_dtype_name(spec.dtype));
    jit_graph_output(converter->graph, output->name, output->id);
}

static void compile(Scope *scope, const OrtGraph *graph, const OrtNode *fused, const jit_options *options,
                    OrtNodeComputeInfo **compiled) {
    const Converter converter = {scope, scope_new_graph(scope), jit_graph_constant};
    Model *model = read_model(scope, graph);
    const Node ports = read_node(scope, model, fused);
    EACH_GIVEN (input, ports.inputs) {
        (*input)->is_constant = false; // whatever it is, each run passes it
        convert_value(&converter, *input);
    }
    for (size_t i = 0; i < model->node_count; i++) convert_node(&converter, &model->nodes[i]);
    EACH_GIVEN (output, ports.outputs) add_output(&converter, *output);
    Region *region = calloc(1, sizeof *region);
    if (!region) scope_fail(scope, ORT_FAIL, "out of memory");
    region->info = (OrtNodeComputeInfo){API_VERSION, create_state, compute, release_state};
    *compiled = &region->info;
    jit_error error;
    check_jit(scope, jit_compile_graph(converter.graph, options, &region->program, &error), &error);
}

OrtStatus *region_compile(const OrtGraph *graph, const OrtNode *fused, const jit_options *options,
                          OrtNodeComputeInfo **region) {
    RETURN_SCOPED(compile(scope, graph, fused, options, region));
}

void region_destroy(OrtNodeComputeInfo *region) {
    if (region) jit_program_destroy(((Region *)region)->program);
    free(region);
}
