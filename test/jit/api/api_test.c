// Building graphs, options and handles through the public API, and the errors for bad arguments.
#include "test/support/api.h"

#include <math.h>

static const char add[] = "def f(a: f32[4], b: f32[4]):\n  y = a + b\n  return y";

static jit_id vector_input(jit_graph *graph) { return jit_graph_input(graph, "x", JIT_F32, 1, INTS(4)); }

START_TEST(a_built_graph_describes_itself_and_runs) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 2, INTS(jit_graph_dim(graph, "rows"), 4));
    jit_id scaled = jit_multiply(graph, x, jit_graph_scalar(graph, JIT_F32, 2));
    jit_id halves = jit_graph_apply(graph, "split", &scaled, 1,
                                    (jit_attr[]){jit_attr_int("sections", 2), jit_attr_int("axis", 1)}, 2);
    ck_assert_int_eq(jit_graph_result_count(graph, halves), 2);
    jit_graph_output(graph, "y", jit_sum(graph, jit_subtract(graph, jit_graph_result(graph, halves, 1), halves), 1, 0));
    jit_spec spec;
    MUST(jit_graph_spec, graph, scaled, &spec);
    ck_assert(spec.rank == 2 && spec.shape[0] == jit_graph_dim(graph, "rows") && spec.shape[1] == 4);

    jit_program *program = compiled(graph, NULL);
    const jit_port *input = jit_program_input(program, 0);
    ck_assert_str_eq(input->name, "x");
    ck_assert_str_eq(input->dim_names[0], "rows");
    ck_assert(input->spec.shape[0] == JIT_DYNAMIC && !input->dim_names[1]);
    ck_assert_str_eq(jit_program_output(program, 0)->name, "y");
    ck_assert(!jit_program_input(program, 1) && !jit_program_output(program, 1));
    float y[2];
    MUST(run_on, program, TENSORS(F32(FLOATS_OF(0, 1, 2, 3, 1, 1, 5, 7), 2, 4), F32(y, 2)));
    ASSERT_FLOATS(y, 8, 20);
}

START_TEST(every_shorthand_names_an_op) {
    jit_graph *g = new_graph(NULL);
    jit_id x = jit_graph_input(g, "x", JIT_F32, 2, INTS(2, 2));
    jit_id (*const unary[])(jit_graph *, jit_id) = {jit_abs,  jit_negative, jit_sqrt, jit_rsqrt, jit_exp,
                                                    jit_log,  jit_sin,      jit_cos,  jit_tanh,  jit_erf,
                                                    jit_relu, jit_sigmoid,  jit_silu, jit_gelu};
    jit_id (*const binary[])(jit_graph *, jit_id, jit_id) = {jit_add,  jit_subtract, jit_multiply, jit_divide,
                                                             jit_pow,  jit_maximum,  jit_minimum,  jit_equal,
                                                             jit_less, jit_greater,  jit_matmul};
    jit_id (*const reducing[])(jit_graph *, jit_id, int64_t, int) = {jit_sum, jit_mean, jit_max, jit_min};
    for (int i = 0; i < COUNT_OF(unary); i++) unary[i](g, x);
    for (int i = 0; i < COUNT_OF(binary); i++) binary[i](g, x, x);
    for (int i = 0; i < COUNT_OF(reducing); i++) reducing[i](g, x, -1, 1);
    jit_id chosen =
        jit_where(g, jit_astype(g, x, JIT_BOOL), jit_softmax(g, x, 0), jit_permute_dims(g, x, INTS(1, 0), 2));
    jit_spec spec;
    MUST(jit_graph_spec, g, jit_reshape(g, chosen, INTS(-1), 1), &spec);
    ck_assert(spec.dtype == JIT_F32 && spec.rank == 1 && spec.shape[0] == 4);
}

START_TEST(an_onnx_node_may_omit_an_input) {
    jit_graph *graph = new_graph(NULL);
    jit_id inputs[] = {vector_input(graph), JIT_NONE, jit_graph_scalar(graph, JIT_F32, 2)};
    jit_graph_output(graph, "y", jit_graph_apply_onnx(graph, "Clip", 13, inputs, 3, NULL, 0, 1));
    float y[4];
    MUST(run_on, compiled(graph, NULL), TENSORS(F32(FLOATS_OF(-9, 1, 2, 3), 4), F32(y, 4)));
    ASSERT_FLOATS(y, -9, 1, 2, 2);
}

START_TEST(an_old_onnx_softmax_spans_the_later_axes_of_any_rank) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, JIT_DYNAMIC, NULL);
    const jit_attr axis = jit_attr_int("axis", -2);
    jit_graph_output(graph, "y", jit_graph_apply_onnx(graph, "Softmax", 11, &x, 1, &axis, 1, 1));
    float y[4];
    MUST(run_on, compiled(graph, NULL), TENSORS(F32(FLOATS_OF(3, 3, 3, 3), 2, 2), F32(y, 2, 2)));
    ASSERT_FLOATS(y, 0.25F, 0.25F, 0.25F, 0.25F);
}

START_TEST(a_constant_is_copied_in_any_layout_or_borrowed) {
    enum { COUNT = 5000 };
    float *copied = ramp(COUNT), *borrowed = ramp(COUNT), *y = ramp(COUNT);
    jit_graph *graph = new_graph(NULL);
    jit_id reversed = jit_graph_constant(graph, TENSORS(STRIDED(F32(copied + COUNT - 1, COUNT), -1)));
    memset(copied, 0, COUNT * sizeof *copied);
    jit_graph_output(graph, "y", jit_add(graph, reversed, jit_graph_borrow_constant(graph, &F32(borrowed, COUNT))));
    MUST(run_on, compiled(graph, NULL), &F32(y, COUNT));
    ASSERT_EACH(i, COUNT, y[i] == COUNT - 1);
}

START_TEST(handles_may_be_destroyed_in_any_order) {
    jit_engine *engine = NULL;
    jit_graph *graph = NULL;
    jit_program *program = NULL;
    jit_call *call = NULL;
    jit_options *options = jit_options_create();
    MUST(jit_engine_create, &engine);
    MUST(jit_options_set_engine, options, engine);
    MUST(jit_graph_parse, engine, "add.jit", add, strlen(add), &graph);
    MUST(jit_compile_graph, graph, options, &program);
    MUST(jit_call_create, program, &call);
    float *x = ramp(4), y[4];
    for (int i = 0; i < 4; i++) switch ((_i + i) % 4) {
        case 0: jit_engine_destroy(engine); break;
        case 1: jit_graph_destroy(graph); break;
        case 2: jit_options_destroy(options); break;
        default: jit_program_destroy(program);
        }
    MUST(jit_call_bind, call, TENSORS(F32(x, 4), STRIDED(F32(x + 3, 4), -1)), 2, &F32(y, 4), 1);
    MUST(jit_call_run, call, NULL, NULL);
    ASSERT_FLOATS(y, 3, 3, 3, 3);
    jit_call_destroy(call);
}

START_TEST(a_program_does_not_see_later_changes_to_its_graph) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = jit_graph_input(graph, "x", JIT_F32, 1, INTS(JIT_DYNAMIC)), y = jit_negative(graph, x);
    jit_graph_output(graph, "y", y);
    jit_program *first = compiled(graph, NULL);
    jit_graph_output(graph, "z", jit_abs(graph, jit_graph_name(graph, y, "renamed")));
    float out[2];
    MUST(run_on, first, TENSORS(F32(FLOATS_OF(1, 2), 2), F32(out, 2)));
    ASSERT_FLOATS(out, -1, -2);
    ck_assert_int_eq(jit_program_output_count(compiled(graph, NULL)), 2);
}

START_TEST(a_graph_keeps_its_first_error) {
    jit_graph *graph = new_graph(NULL);
    jit_id x = vector_input(graph), stray = vector_input(new_graph(NULL));
    ck_assert(jit_add(graph, x, stray) == JIT_NONE);
    ck_assert(jit_exp(graph, x) == JIT_NONE && jit_graph_input(graph, NULL, JIT_F32, 0, NULL) == JIT_NONE);
    jit_program *program = (jit_program *)graph;
    REFUSED(JIT_ERR_ARGUMENT, "add: operand 1 is not an id of this graph", jit_compile_graph, graph, NULL, &program);
    ck_assert_ptr_null(program);
}

// `call` may use a fresh graph `g` and its input `x`.
#define SPOILS(code, words, call)                                                                                      \
    do {                                                                                                               \
        jit_graph *g = new_graph(NULL);                                                                                \
        __attribute__((unused)) jit_id x = vector_input(g);                                                            \
        call;                                                                                                          \
        REFUSED(code, words, jit_graph_status, g);                                                                     \
    } while (0)

START_TEST(builders_name_the_bad_argument) {
    const int64_t huge = (int64_t)1 << 40;
    jit_id stray = vector_input(new_graph(NULL));
    SPOILS(JIT_ERR_ARGUMENT, "name is NULL", jit_graph_input(g, NULL, JIT_F32, 0, NULL));
    SPOILS(JIT_ERR_ARGUMENT, "name is NULL", jit_graph_dim(g, NULL));
    SPOILS(JIT_ERR_ARGUMENT, "name is NULL", jit_graph_output(g, NULL, x));
    SPOILS(JIT_ERR_ARGUMENT, "name is NULL", jit_graph_name(g, x, NULL));
    SPOILS(JIT_ERR_DTYPE, "input 'z': 99 is not a dtype", jit_graph_input(g, "z", (jit_dtype)99, 0, NULL));
    SPOILS(JIT_ERR_ARGUMENT, "input 'z': its shape is NULL", jit_graph_input(g, "z", JIT_F32, 1, NULL));
    SPOILS(JIT_ERR_ARGUMENT, "input 'z': its rank is -2", jit_graph_input(g, "z", JIT_F32, -2, NULL));
    SPOILS(JIT_ERR_LIMIT, "rank 17 is past the limit", jit_graph_input(g, "z", JIT_F32, 17, (int64_t[17]){0}));
    SPOILS(JIT_ERR_SHAPE, "input 'z': dim 0 is -7", jit_graph_input(g, "z", JIT_F32, 1, INTS(-7)));
    SPOILS(JIT_ERR_LIMIT, "2^31 - 1",
           jit_graph_apply(g, "dft", (jit_id[]){jit_graph_input(g, "z", JIT_F32, 2, INTS(1L << 31, 2))}, 1, NULL, 0));
    SPOILS(JIT_ERR_LIMIT, "overflows", jit_graph_input(g, "z", JIT_F32, 2, INTS(huge, huge)));
    SPOILS(JIT_ERR_ARGUMENT, "jit_graph_output: value is not an id of this graph", jit_graph_output(g, "y", stray));
    SPOILS(JIT_ERR_ARGUMENT, "exp: operand 0 is JIT_NONE", jit_exp(g, JIT_NONE));
    SPOILS(JIT_ERR_ARGUMENT, "exp: operand 0 is not an id", jit_exp(g, x + 1));
    SPOILS(JIT_ERR_ARGUMENT, "index is 1, but there are 1", jit_graph_result(g, x, 1));
    SPOILS(JIT_ERR_ARGUMENT, "op is NULL", jit_graph_apply(g, NULL, &x, 1, NULL, 0));
    SPOILS(JIT_ERR_ARGUMENT, "'epx'", jit_graph_apply(g, "epx", &x, 1, NULL, 0));
    SPOILS(JIT_ERR_ARGUMENT, "exp: operands is NULL", jit_graph_apply(g, "exp", NULL, 1, NULL, 0));
    SPOILS(JIT_ERR_ARGUMENT, "add: ", jit_graph_apply(g, "add", &x, 1, NULL, 0));
    SPOILS(JIT_ERR_ARGUMENT, "sum: attrs is NULL", jit_graph_apply(g, "sum", &x, 1, NULL, 1));
    SPOILS(JIT_ERR_ARGUMENT, "sum: attrs[0] lacks", jit_graph_apply(g, "sum", &x, 1, &(jit_attr){0}, 1));
    SPOILS(JIT_ERR_ARGUMENT, "reshape: attrs[0] lacks", jit_reshape(g, x, NULL, 1));
    SPOILS(JIT_ERR_ARGUMENT, "axs", jit_graph_apply(g, "sum", &x, 1, (jit_attr[]){jit_attr_int("axs", 0)}, 1));
    SPOILS(JIT_ERR_ARGUMENT, "axis is not an id",
           jit_graph_apply(g, "sum", &x, 1, (jit_attr[]){jit_attr_value("axis", stray)}, 1));
    SPOILS(JIT_ERR_ARGUMENT, "dtype", jit_astype(g, x, (jit_dtype)99));
    SPOILS(JIT_ERR_DTYPE, "f32[4] and i32[4]", jit_add(g, x, jit_astype(g, x, JIT_I32)));
    SPOILS(JIT_ERR_DTYPE, "0 is not a dtype", jit_graph_scalar(g, (jit_dtype)0, 1));
    SPOILS(JIT_ERR_SHAPE, "axis 1 is out of range", jit_sum(g, x, 1, 0));
    SPOILS(JIT_ERR_SHAPE, "reshape", jit_reshape(g, x, INTS(5), 1));
    SPOILS(JIT_ERR_ARGUMENT, "constant: tensor is NULL", jit_graph_constant(g, NULL));
    SPOILS(JIT_ERR_ARGUMENT, "data is NULL", jit_graph_constant(g, &F32(NULL, 2)));
    SPOILS(JIT_ERR_ARGUMENT, "row-major", jit_graph_borrow_constant(g, TENSORS(STRIDED(F32(ramp(4), 2), 2))));
    SPOILS(JIT_ERR_UNSUPPORTED, "NoSuchOp", jit_graph_apply_onnx(g, "NoSuchOp", 13, &x, 1, NULL, 0, 1));
    SPOILS(JIT_ERR_ARGUMENT, "output_count", jit_graph_apply_onnx(g, "Exp", 13, &x, 1, NULL, 0, 0));
}

#define NULL_IS_NAMED(name, function, ...)                                                                             \
    REFUSED(JIT_ERR_ARGUMENT, name " is NULL", function, __VA_ARGS__);                                                 \
    ck_assert_int_eq(function(__VA_ARGS__, NULL), JIT_ERR_ARGUMENT)

START_TEST(null_is_an_error_that_names_the_argument) {
    jit_graph *graph = parsed(NULL, add), *no_graph = NULL;
    jit_options *options = options_of("");
    jit_program *program = compiled(graph, NULL), *no_program = NULL;
    jit_call *call = new_call(program), *no_call = NULL;
    const jit_tensor *tensors = TENSORS(F32(ramp(4), 4), F32(ramp(4), 4), F32(ramp(4), 4));
    char *text = NULL;
    size_t count = 0;
    NULL_IS_NAMED("engine", jit_engine_create, NULL);
    NULL_IS_NAMED("op", jit_engine_add_host_op, NULL, NULL);
    NULL_IS_NAMED("function", jit_engine_add_scalar_op, NULL, "f", NULL, JIT_F32, (jit_dtype[]){JIT_F32}, 1);
    NULL_IS_NAMED("graph", jit_graph_status, NULL);
    NULL_IS_NAMED("graph", jit_graph_load, NULL, "a.jit", NULL);
    NULL_IS_NAMED("path", jit_graph_load, NULL, NULL, &no_graph);
    NULL_IS_NAMED("name", jit_graph_parse, NULL, NULL, add, 1, &no_graph);
    NULL_IS_NAMED("data", jit_graph_parse, NULL, "a.jit", NULL, 1, &no_graph);
    NULL_IS_NAMED("spec", jit_graph_spec, graph, JIT_NONE, NULL);
    NULL_IS_NAMED("options", jit_options_set, NULL, "fuse", "on");
    NULL_IS_NAMED("name", jit_options_set, options, NULL, "on");
    NULL_IS_NAMED("value", jit_options_set, options, "fuse", NULL);
    NULL_IS_NAMED("options", jit_options_set_engine, NULL, NULL);
    NULL_IS_NAMED("threads", jit_options_set_threads, options, NULL);
    NULL_IS_NAMED("allocator", jit_options_set_allocator, options, NULL);
    NULL_IS_NAMED("allocate", jit_options_set_allocator, options, &(jit_allocator){.size = sizeof(jit_allocator)});
    NULL_IS_NAMED("graph", jit_compile_graph, NULL, NULL, &no_program);
    NULL_IS_NAMED("program", jit_compile_graph, graph, NULL, NULL);
    NULL_IS_NAMED("program", jit_program_run, NULL, tensors, 2, tensors + 2, 1);
    NULL_IS_NAMED("inputs", jit_program_run, program, NULL, 2, tensors + 2, 1);
    NULL_IS_NAMED("outputs", jit_program_run, program, tensors, 2, NULL, 1);
    NULL_IS_NAMED("outputs", jit_program_output_specs, program, tensors, 2, NULL, 1);
    NULL_IS_NAMED("ranges", jit_program_prepare, program, NULL, 1);
    NULL_IS_NAMED("stage", jit_program_dump, program, NULL, NULL, 0, &text);
    NULL_IS_NAMED("text", jit_program_dump, program, "graph", NULL, 0, NULL);
    NULL_IS_NAMED("program", jit_call_create, NULL, &no_call);
    NULL_IS_NAMED("call", jit_call_bind, NULL, tensors, 2, tensors + 2, 1);
    NULL_IS_NAMED("call", jit_call_run, NULL, NULL, NULL);
    NULL_IS_NAMED("call", jit_call_begin, NULL, NULL, NULL, &count);
    NULL_IS_NAMED("step_count", jit_call_begin, call, NULL, NULL, NULL);
    NULL_IS_NAMED("call", jit_call_run_part, NULL, 0, 0, 1);
    NULL_IS_NAMED("threads", jit_call_set_threads, call, NULL);
    NULL_IS_NAMED("block", jit_call_set_scratch, call, NULL, 1);
}

START_TEST(null_handles_do_nothing) {
    jit_engine_destroy(NULL);
    jit_graph_destroy(NULL);
    jit_options_destroy(NULL);
    jit_program_destroy(NULL);
    jit_call_destroy(NULL);
    jit_string_destroy(NULL);
    jit_graph_output(NULL, "y", JIT_NONE);
    ck_assert(!vector_input(NULL) && !jit_exp(NULL, 1) && !jit_graph_scalar(NULL, JIT_F32, 1) &&
              !jit_graph_result(NULL, 1, 0) && !jit_graph_result_count(NULL, 1) && !jit_graph_name(NULL, 1, "x") &&
              !jit_graph_apply_host(NULL, NULL, NULL, 0) && !jit_graph_constant(NULL, NULL));
    ck_assert(!jit_program_input_count(NULL) && !jit_program_output(NULL, 0) && !jit_call_scratch_size(NULL));
    ck_assert(jit_program_counter(NULL, "launches") == -1 && jit_engine_counter(NULL, "launches") == -1);
    ck_assert(!jit_dtype_name((jit_dtype)0) && !jit_dtype_size((jit_dtype)99));
}

// The second round finds a call that is bound already, and so takes the fast path.
START_TEST(a_run_names_the_bad_tensor_and_leaves_the_outputs_untouched) {
    jit_program *program = program_of(add, "");
    float y[] = {7, 7, 7, 7}, *x = ramp(4);
    jit_tensor in = F32(x, 4), out = F32(y, 4);
    const struct {
        jit_status status;
        const char *words;
        jit_tensor b, y;
    } cases[] = {
        {JIT_ERR_DTYPE, "input 'b' must be f32[4], not i32[4]", TENSOR(JIT_I32, x, 4), out},
        {JIT_ERR_DTYPE, "input 'b': 0 is not a dtype", TENSOR((jit_dtype)0, x, 4), out},
        {JIT_ERR_SHAPE, "input 'b' must be f32[4], not f32[2, 2]", F32(x, 2, 2), out},
        {JIT_ERR_SHAPE, "input 'b': dim 0 must be 4, not 3", F32(x, 3), out},
        {JIT_ERR_SHAPE, "input 'b': dim 0 is -4", F32(x, -4), out},
        {JIT_ERR_ARGUMENT, "input 'b': its data is NULL", F32(NULL, 4), out},
        {JIT_ERR_ARGUMENT, "input 'b': its shape is NULL", {x, NULL, NULL, 1, JIT_F32}, out},
        {JIT_ERR_LIMIT, "input 'b': rank 17", {x, INTS(4), NULL, 17, JIT_F32}, out},
        {JIT_ERR_LIMIT, "input 'b': its strides overflow", STRIDED(in, INT64_MIN), out},
        {JIT_ERR_DTYPE, "output 'y': it is i32[4], but the result is f32[4]", in, TENSOR(JIT_I32, y, 4)},
        {JIT_ERR_SHAPE, "output 'y': dim 0 is 3, but must be 4", in, F32(y, 3)},
        {JIT_ERR_ARGUMENT, "output 'y': its data is NULL", in, F32(NULL, 4)},
        {JIT_ERR_ARGUMENT, "output 'y': its strides make it overlap itself", in, STRIDED(out, 0)},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (_i) MUST(run_on, program, TENSORS(in, in, F32(ramp(4), 4)));
        REFUSED(cases[i].status, cases[i].words, run_on, program, TENSORS(in, cases[i].b, cases[i].y));
    }
    REFUSED(JIT_ERR_ARGUMENT, "input_count is 1, but the program has 2", jit_program_run, program, &in, 1, &out, 1);
    REFUSED(JIT_ERR_ARGUMENT, "output_count is 0", jit_program_run, program, TENSORS(in, in), 2, &out, 0);
    ASSERT_FLOATS(y, 7, 7, 7, 7);
}

START_TEST(a_bad_option_says_what_is_accepted) {
    static const char *const cases[][3] = {
        {"thread", "1", "the options are threads, fuse"},
        {"threads", "257", "from 0 to 256"},
        {"threads", "2x", "'2x' is not a whole number"},
        {"threads", "", "'' is not a whole number"},
        {"max_plans", "0", "option max_plans"},
        {"fuse", "no", "neither on nor off"},
        {"target", "pentium", "the targets are host, x86-64-v2"},
        {"passes", "fuse,", "column 6"},
    };
    jit_options *options = options_of("");
    for (int i = 0; i < COUNT_OF(cases); i++)
        REFUSED(JIT_ERR_ARGUMENT, cases[i][2], jit_options_set, options, cases[i][0], cases[i][1]);
    ck_assert_int_eq(jit_program_counter(compiled(parsed(NULL, add), options), "launches"), 1);
}

START_TEST(a_struct_from_a_later_version_works_if_it_uses_nothing_new) {
    struct {
        jit_threads known;
        void *newer;
    } threads = {{.size = sizeof threads, .count = 2}, NULL};
    jit_options *options = options_of("");
    MUST(jit_options_set_threads, options, &threads.known);
    threads.newer = options;
    REFUSED(JIT_ERR_UNSUPPORTED, "a field that this version", jit_options_set_threads, options, &threads.known);
    REFUSED(JIT_ERR_ARGUMENT, "threads->size is 0", jit_options_set_threads, options, &(jit_threads){.count = 2});
}

static const char two_steps[] = "def f(x: f32[4]):\n  t = x * x\n  y = t + x\n  return y";

START_TEST(any_named_value_can_be_an_output) {
    float t[4], x[4];
    MUST(run_on, program_of(two_steps, "outputs=t,x"), TENSORS(F32(ramp(4), 4), F32(t, 4), F32(x, 4)));
    ASSERT_FLOATS(t, 0, 1, 4, 9);
    ASSERT_FLOATS(x, 0, 1, 2, 3);
    jit_program *program = NULL;
    REFUSED(JIT_ERR_ARGUMENT, "no value is named 'u'; there are x, t, y", jit_compile_graph, parsed(NULL, two_steps),
            options_of("outputs=u"), &program);
    REFUSED(JIT_ERR_ARGUMENT, "no outputs", jit_compile_graph, new_graph(NULL), NULL, &program);
}

START_TEST(any_pipeline_gives_a_program) {
    static const char *const settings[] = {"fuse=off",
                                           "passes=dce",
                                           "passes=fuse",
                                           "passes=fuse,decompose,cse",
                                           "passes=isolate,dce",
                                           "passes=decompose,fuse,inside(cse)",
                                           "passes=fuse,decompose,fuse",
                                           "passes=inside(decompose),fuse"};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        float y[4];
        MUST(run_on, program_of("def f(x: f32[4]):\n  return square(x) + flip(x)", settings[i]),
             TENSORS(F32(ramp(4), 4), F32(y, 4)));
        ASSERT_FLOATS(y, 3, 3, 5, 9);
    }
}

START_TEST(a_foreign_target_can_be_dumped_but_not_run) {
#if defined(__x86_64__)
    const char *settings = "target=aarch64", *instruction = "fadd";
#else
    const char *settings = "target=x86-64-v3", *instruction = "vaddps";
#endif
    jit_program *program = program_of(add, settings);
    ASSERT_CONTAINS(dump_of(program, "asm"), instruction);
    float *x = ramp(4);
    REFUSED(JIT_ERR_UNSUPPORTED, "cannot run code for the target", run_on, program,
            TENSORS(F32(x, 4), F32(x, 4), F32(x, 4)));
}

START_TEST(each_stage_dumps) {
    static const char *const stages[][2] = {
        {"graph", "t = multiply(x, x)"},
        {"fused", "executor("},
        {"dot", "digraph"},
        {"plan", "writes output y"},
        {"llvm", "fmul"},
        {"asm", "multiply_add_"},
        {"explain", "kernel 0: t = multiply, y = add"},
    };
    jit_program *program = program_of(two_steps, "");
    for (int i = 0; i < COUNT_OF(stages); i++) ASSERT_CONTAINS(dump_of(program, stages[i][0]), stages[i][1]);
    char *text = NULL;
    REFUSED(JIT_ERR_ARGUMENT, "the stages are graph", jit_program_dump, program, "ir", NULL, 0, &text);
    REFUSED(JIT_ERR_ARGUMENT, "profile=on", jit_program_dump, program, "trace", NULL, 0, &text);
    program = program_of("def f(x: f32[N]):\n  return -x", "");
    REFUSED(JIT_ERR_SHAPE, "input 'x': dim 0 (N) has no size", jit_program_dump, program, "plan", NULL, 0, &text);
    MUST(jit_program_dump, program, "plan", &F32(NULL, 77), 1, &text);
    ASSERT_CONTAINS(text, "f32[77]");
    jit_string_destroy(text);
}

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_built_graph_describes_itself_and_runs);
    tcase_add_test(tests, every_shorthand_names_an_op);
    tcase_add_test(tests, an_onnx_node_may_omit_an_input);
    tcase_add_test(tests, an_old_onnx_softmax_spans_the_later_axes_of_any_rank);
    tcase_add_test(tests, a_constant_is_copied_in_any_layout_or_borrowed);
    tcase_add_test(tests, a_program_does_not_see_later_changes_to_its_graph);
    tcase_add_test(tests, a_graph_keeps_its_first_error);
    tcase_add_test(tests, builders_name_the_bad_argument);
    tcase_add_test(tests, null_is_an_error_that_names_the_argument);
    tcase_add_test(tests, null_handles_do_nothing);
    tcase_add_test(tests, a_bad_option_says_what_is_accepted);
    tcase_add_test(tests, a_struct_from_a_later_version_works_if_it_uses_nothing_new);
    tcase_add_test(tests, any_named_value_can_be_an_output);
    tcase_add_test(tests, any_pipeline_gives_a_program);
    tcase_add_test(tests, a_foreign_target_can_be_dumped_but_not_run);
    tcase_add_test(tests, each_stage_dumps);
    tcase_add_loop_test(tests, handles_may_be_destroyed_in_any_order, 0, 4);
    tcase_add_loop_test(tests, a_run_names_the_bad_tensor_and_leaves_the_outputs_untouched, 0, 2);
}
