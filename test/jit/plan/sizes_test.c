// One program through many sizes. What it has seen before changes no bit and no error, and new sizes reuse its work.
#include "lib/formats/jit.h"
#include "lib/reference/interpreter.h"
#include "test/support/agreement.h"
#include "test/support/api.h"
#include "test/support/graph_text.h"
#include "test/support/random_graph.h"

// A step of a decoder as exporters write it, with computed shapes, a table of positions and a causal mask.
static const char decoder[] =
    "def step(x: f32[B, S, 8], past: f32[B, 1, P, 4], table: f32[40, 4]):\n"
    "    length, seen = x.shape[1], past.shape[2]\n"
    "    total = seen + length\n"
    "    q = permute_dims(reshape(x, [x.shape[0], length, -1, 4]), [0, 2, 1, 3]) + table[seen:total]\n"
    "    cache = concat([past, q[:, :1]], axis=2)\n"
    "    keys = reshape(broadcast_to(cache[:, :, None], [x.shape[0], 1, 2, total, 4]), [x.shape[0], 2, total, 4])\n"
    "    visible = arange(stop=total) <= arange(start=seen, stop=total)[:, None]\n"
    "    y = softmax(where(visible, q @ keys.mT / 8.0, -inf)) @ keys\n"
    "    return reshape(permute_dims(y, [0, 2, 1, 3]), x.shape), cache\n";

static const char *const models[] = {
    decoder,
    "def f(q: f32[B, 2, S, 4], k: f32[B, 1, T, 4]):\n"
    "    return attention(q, k, k, is_causal=True, causal_offset=T - S), tril(q @ k.mT, k=S - 3)\n",
    "def f(x: f32[N, M], y: f32[None, M]):\n"
    "    return layer_norm(x) + y, var(x, axis=0, correction=1), mean(y, axis=0) * N\n",
    "def f(x: f32[N, M]):\n"
    "    return x[2:7, ::-2], x[-3:][1:, :M // 2], flip(x)[::3], x[N - 4:N + 1] + 1.0, x[:-2][::-1]\n",
    "def f(x: f32[N], y: f32[M]):\n"
    "    z = concat([x, y, x])\n"
    "    return reshape(pad(z, pads=[0, 3])[:(2 * N + M + 3) // 4 * 4], [-1, 4]), tile(y, [N]), roll(x, 2)\n",
    "def f(x: f32[N, M]):\n"
    "    a, b = split(x, sections=2, axis=1)\n"
    "    return cumulative_sum(a, axis=0), max(b, axis=1), argmax(x, axis=0), pad(x, pads=[2, 0, 1, 3], "
    "mode=\"reflect\")\n",
    "def f(x: f32[N, M]):\n"
    "    sizes = shape(x)\n"
    "    least = minimum(sizes[0], sizes[1])\n"
    "    return sizes * 2, x[:least, :least] / sqrt(f32(prod(sizes) + 1)), where(sizes[0] > 4, x, -x), i32(sizes) % "
    "3\n",
    "def f(x: f32[B, 2, L], w: f32[3, 2, 3]):\n"
    "    return max_pool(conv(x, w, pads=1), kernel_shape=2), einsum(\"bcl,bdl->bcd\", x, x), group_norm(x, "
    "num_groups=2)\n",
};

typedef struct {
    jit_error error;
    Tensor *outputs;
} Outcome;

static jit_tensor view_of(const Tensor *tensor) {
    return (jit_tensor){tensor->data, copy_sizes(test_arena, &tensor->type), NULL, tensor->type.rank,
                        tensor->type.dtype};
}

static Outcome outcome_of(jit_program *program, const Tensor *inputs) {
    size_t input_count = jit_program_input_count(program), output_count = jit_program_output_count(program);
    Outcome outcome = {.outputs = NEW(test_arena, Tensor, output_count)};
    jit_tensor *views = NEW(test_arena, jit_tensor, input_count + output_count);
    jit_spec *specs = NEW(test_arena, jit_spec, output_count);
    for (size_t i = 0; i < input_count; i++) views[i] = view_of(&inputs[i]);
    if (jit_program_output_specs(program, views, input_count, specs, output_count, &outcome.error)) return outcome;
    for (size_t i = 0; i < output_count; i++) {
        Type type = fixed_type(specs[i].dtype, specs[i].rank, specs[i].shape);
        outcome.outputs[i] = tensor_create(test_arena, &type);
        views[input_count + i] = view_of(&outcome.outputs[i]);
    }
    run_on(program, views, &outcome.error);
    return outcome;
}

static void assert_same_outputs(const Graph *graph, const Tensor *actual, const Tensor *expected, Tolerance tolerance) {
    for (int i = 0; i < graph->results.count; i++) {
        ck_assert_str_eq(show(&actual[i].type).text, show(&expected[i].type).text);
        const char *problem = disagreement(test_arena, &actual[i], &expected[i], tolerance, NULL);
        ck_assert_msg(!problem, "output %d, %s: %s", i, show(&actual[i].type).text, problem);
    }
}

static Outcome assert_same_as_fresh(const Graph *graph, const jit_graph *source, jit_program *veteran,
                                    const Tensor *inputs) {
    Outcome actual = outcome_of(veteran, inputs), fresh = outcome_of(compiled(source, options_of("threads=1")), inputs);
    ck_assert_str_eq(actual.error.message, fresh.error.message);
    if (!actual.error.status) assert_same_outputs(graph, actual.outputs, fresh.outputs, BIT_FOR_BIT);
    return actual;
}

// `named` has a size for each of the graph's named dims. An unnamed one is 1 or the first of those.
static Tensor *inputs_for(const Graph *graph, Random *random, const int64_t *named) {
    Tensor *inputs = NEW(test_arena, Tensor, graph->parameters.count);
    for (int i = 0; i < graph->parameters.count; i++) {
        Type type = graph->parameters.items[i]->outputs->type;
        for (int axis = 0; axis < type.rank; axis++) {
            int64_t dim = size_at(&type, axis);
            if (dim == JIT_DYNAMIC) type.dim[axis] = dim_of(one_in(random, 2) ? 1 : named[0]);
            if (dim < JIT_DYNAMIC) type.dim[axis] = dim_of(named[JIT_DYNAMIC - 1 - dim]);
        }
        inputs[i] = random_tensor(test_arena, random, &type, SMALL_VALUES);
    }
    return inputs;
}

START_TEST(a_program_that_has_seen_other_sizes_agrees_with_a_fresh_one_and_the_reference) {
    static const int64_t sizes[] = {0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 21};
    const Graph *graph = graph_from("%s", models[_i]);
    const jit_graph *source = parsed(new_engine(), models[_i]);
    jit_program *veteran = compiled(source, options_of("threads=1"));
    Random random = {(uint64_t)_i};
    int successes = 0;
    for (int turn = 0; turn < 24; turn++) {
        int64_t named[3];
        for (int i = 0; i < COUNT_OF(named); i++) named[i] = PICK(&random, sizes);
        Tensor *inputs = inputs_for(graph, &random, named), *expected = NEW(test_arena, Tensor, graph->results.count);
        Outcome actual = assert_same_as_fresh(graph, source, veteran, inputs);
        jit_error error = {0};
        reference_run(test_arena, graph, inputs, expected, NULL, &error);
        ck_assert_msg(actual.error.status == error.status, "%s, but %s", actual.error.message, error.message);
        if (error.status) continue;
        assert_same_outputs(graph, actual.outputs, expected, (Tolerance){.ulps = 512, .floor = 4});
        successes++;
    }
    ck_assert_int_gt(successes, 8);
}
END_TEST

// Each size of the inputs becomes a named dim, and some of them change at each turn. Often the graph then fails.
START_TEST(so_does_a_random_graph) {
    enum { MOST_NAMES = 256 };
    Graph *graph = random_graph(test_arena, _i % 4 ? STRUCTURED_GRAPH : LAYERED_GRAPH, _i).graph;
    int64_t first[MOST_NAMES] = {0}, named[MOST_NAMES];
    EACH (parameter, graph->parameters) {
        Type *type = &(*parameter)->outputs->type;
        for (int axis = 0; axis < type->rank; axis++) {
            int64_t size = size_at(type, axis);
            int64_t name = graph_named_dim(graph, arena_printf(test_arena, "N%d", (int)size));
            first[JIT_DYNAMIC - 1 - name] = size;
            type->dim[axis] = dim_of(name);
        }
    }
    Text text = {.arena = test_arena};
    print_jit(&text, graph);
    const jit_graph *source = parsed(new_engine(), text.data);
    jit_program *veteran = compiled(source, options_of("threads=1"));
    Random random = {(uint64_t)_i};
    for (int turn = 0; turn < 5; turn++) {
        for (int i = 0; i < MOST_NAMES; i++)
            named[i] = turn && one_in(&random, 3) ? random_below(&random, 12) : first[i];
        assert_same_as_fresh(graph, source, veteran, inputs_for(graph, &random, named));
    }
}
END_TEST

START_TEST(decoding_runs_the_passes_once) {
    const Graph *graph = graph_from("%s", decoder);
    jit_program *program = program_of(decoder, "threads=1");
    Random random = {0};
    for (int64_t past = 2; past < 40; past++) {
        Outcome outcome = outcome_of(program, inputs_for(graph, &random, INTS(1, 1, past)));
        ck_assert_str_eq(outcome.error.message, "");
    }
    ck_assert_int_eq(jit_program_counter(program, "plans_made"), 38);
    ck_assert_int_eq(jit_program_counter(program, "graphs_fused"), 1);
}
END_TEST

static const char *const ragged_results[] = {
    "concat([mean(a, axis=0), mean(b, axis=0), mean(c, axis=0), mean(d, axis=0), mean(e, axis=0)])",
    "concat([a, b, c, d, e])",
};

START_TEST(inputs_of_independent_sizes_stop_compiling) {
    const char *text =
        arena_printf(test_arena,
                     "def f(a: f32[A, 16], b: f32[B, 16], c: f32[C, 16], d: f32[D, 16], e: f32[E, 16]):\n"
                     "    return %s\n",
                     ragged_results[_i]);
    const Graph *graph = graph_from("%s", text);
    jit_program *program = compiled(parsed(new_engine(), text), options_of("threads=1 cache_dir="));
    Random random = {0};
    for (int turn = 0; turn < 200; turn++) {
        int64_t rows[5];
        for (int i = 0; i < COUNT_OF(rows); i++) rows[i] = 2 + random_below(&random, 30);
        ck_assert_str_eq(outcome_of(program, inputs_for(graph, &random, rows)).error.message, "");
    }
    ck_assert_int_le(jit_program_counter(program, "kernels_compiled"), 8);
    ck_assert_int_eq(jit_program_counter(program, "graphs_fused"), 1);
}
END_TEST

START_TEST(equal_layers_share_a_schedule_but_name_their_own_ops) {
    jit_program *program = program_of("def f(x: f32[4, 4], i: i64[2], j: i64[2], w: f32[4, 4]):\n"
                                      "    first = (x @ w)[:, i]\n"
                                      "    second = (w @ x)[:, j]\n"
                                      "    return first, second\n",
                                      "threads=1 fuse=off");
    const char *nests = dump_of(program, "nests:lower");
    int schedules = 0;
    for (; (nests = strstr(nests, "after lower")); nests++) schedules++;
    ck_assert_int_eq(schedules, 2);
    float out[2][8];
    REFUSED(JIT_ERR_INDEX, "test.jit:3:", run_on, program,
            TENSORS(F32(ramp(16), 4, 4), TENSOR(JIT_I64, INTS(0, 1), 2), TENSOR(JIT_I64, INTS(0, 9), 2),
                    F32(ramp(16), 4, 4), F32(out[0], 4, 2), F32(out[1], 4, 2)));
}
END_TEST

START_TEST(a_size_past_the_limit_is_refused_after_smaller_ones) {
    jit_program *program = program_of("def f(x: f32[N]):\n    return sum(x[:, None] * x)\n", "threads=1");
    jit_spec spec;
    MUST(jit_program_output_specs, program, &F32(NULL, 5), 1, &spec, 1);
    REFUSED(JIT_ERR_LIMIT, "overflows the limit", jit_program_output_specs, program, &F32(NULL, 1 << 29), 1, &spec, 1);
}
END_TEST

void add_tests(TCase *tests) {
    Seeds seeds = test_seeds(20);
    tcase_add_loop_test(tests, a_program_that_has_seen_other_sizes_agrees_with_a_fresh_one_and_the_reference, 0,
                        COUNT_OF(models));
    tcase_add_loop_test(tests, so_does_a_random_graph, seeds.first, seeds.end);
    tcase_add_test(tests, decoding_runs_the_passes_once);
    tcase_add_loop_test(tests, inputs_of_independent_sizes_stop_compiling, 0, COUNT_OF(ragged_results));
    tcase_add_test(tests, equal_layers_share_a_schedule_but_name_their_own_ops);
    tcase_add_test(tests, a_size_past_the_limit_is_refused_after_smaller_ones);
}
