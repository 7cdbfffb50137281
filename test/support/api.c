#include "test/support/api.h"

jit_tensor with_strides(jit_tensor tensor, const int64_t *strides) {
    tensor.strides = strides;
    return tensor;
}

float *ramp(int64_t count) {
    float *values = NEW(test_arena, float, count);
    for (int64_t i = 0; i < count; i++) values[i] = (float)i;
    return values;
}

void assert_floats(const float *actual, const float *expected, int count) {
    for (int i = 0; i < count; i++)
        ck_assert_msg(actual[i] == expected[i], "element %d is %g, not %g", i, actual[i], expected[i]);
}

#define DEFINE_OWNER(kind)                                                                                             \
    static void destroy_##kind(void *handle) { jit_##kind##_destroy(handle); }                                         \
    static jit_##kind *own_##kind(jit_##kind *handle) {                                                                \
        ck_assert_ptr_nonnull(handle);                                                                                 \
        arena_defer(test_arena, destroy_##kind, handle);                                                               \
        return handle;                                                                                                 \
    }
DEFINE_OWNER(engine)
DEFINE_OWNER(graph)
DEFINE_OWNER(options)
DEFINE_OWNER(program)
DEFINE_OWNER(call)

jit_engine *new_engine(void) {
    jit_engine *engine = NULL;
    MUST(jit_engine_create, &engine);
    return own_engine(engine);
}

jit_graph *new_graph(jit_engine *engine) { return own_graph(jit_graph_create_in(engine)); }

jit_graph *parsed(jit_engine *engine, const char *text) {
    jit_graph *graph = NULL;
    MUST(jit_graph_parse, engine, "test.jit", text, strlen(text), &graph);
    return own_graph(graph);
}

jit_options *options_of(const char *settings) {
    jit_options *options = own_options(jit_options_create());
    for (char *rest = arena_printf(test_arena, "%s", settings); rest && *rest;) {
        const char *name = strsep(&rest, "="), *value = strsep(&rest, " ");
        MUST(jit_options_set, options, name, value);
    }
    return options;
}

jit_program *compiled(const jit_graph *graph, const jit_options *options) {
    jit_program *program = NULL;
    MUST(jit_compile_graph, graph, options, &program);
    return own_program(program);
}

jit_program *program_of(const char *text, const char *settings) {
    return compiled(parsed(NULL, text), options_of(settings));
}

jit_call *new_call(jit_program *program) {
    jit_call *call = NULL;
    MUST(jit_call_create, program, &call);
    return own_call(call);
}

jit_status run_on(jit_program *program, const jit_tensor *tensors, jit_error *error) {
    size_t inputs = jit_program_input_count(program);
    return jit_program_run(program, tensors, inputs, tensors + inputs, jit_program_output_count(program), error);
}

jit_status bind_to(jit_call *call, const jit_program *program, const jit_tensor *tensors, jit_error *error) {
    size_t inputs = jit_program_input_count(program);
    return jit_call_bind(call, tensors, inputs, tensors + inputs, jit_program_output_count(program), error);
}

const char *dump_of(jit_program *program, const char *stage) {
    char *text = NULL;
    MUST(jit_program_dump, program, stage, NULL, 0, &text);
    const char *copy = arena_printf(test_arena, "%s", text);
    jit_string_destroy(text);
    return copy;
}
