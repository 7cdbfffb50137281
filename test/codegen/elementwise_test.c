// Every elementwise op and cast, on every dtype, against the interpreter's scalar functions.
#include "lib/base/arithmetic.h"
#include "test/support/op_loop.h"
#include "test/support/test.h"
#include "test/support/ulp.h"

#include <inttypes.h>

enum { ELEMENTS = 8192 };

static const char *const target_names[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"};

static const Target *named_target(const char *name) {
    const Target *target = NULL;
    jit_error error;
    ASSERT_OK(target_named(name, &target, &error), error);
    return target;
}

// Each op on each dtype that it takes, with astype to each dtype.
typedef LIST(OpLoop) Loops;

static Loops all_loops(void) {
    Loops loops = {0};
    for (OpCode code = 0; code < OP_COUNT; code++) {
        if (ops[code].fuses_as != ELEMENTWISE || code == OP_USER || code == OP_REINTERPRET) continue;
        bool is_predicate = ops[code].infer == ops[OP_EQUAL].infer;
        EACH_BIT (from, ops[code].dtypes) {
            jit_dtype dtype = (jit_dtype)from;
            EACH_BIT (to, code == OP_ASTYPE ? ALL_DTYPES : 1U << (is_predicate ? JIT_BOOL : dtype))
                PUSH(test_arena, &loops,
                     {.code = code, .operands = {code == OP_WHERE ? JIT_BOOL : dtype, dtype, dtype}, .result = to});
        }
    }
    return loops;
}

static Scalar special_value(jit_dtype dtype, int index) {
    if (!dtype_in(dtype, FLOATS)) {
        int width = 8 * dtype_size(dtype);
        // The last two are ties in f32 and bf16, but for a bit that an f64 or an f32 on the way would drop.
        uint64_t values[] = {0,
                             1,
                             2,
                             3,
                             7,
                             -1,
                             -2,
                             -7,
                             width - 1,
                             width,
                             bit(width - 1),
                             bit(width - 1) - 1,
                             bit(width - 1) + 1,
                             65520,
                             bit(62) + bit(38) + 1,
                             bit(30) + bit(22) + 1};
        return scalar_convert((Scalar){.u = values[index % COUNT_OF(values)]}, JIT_U64, dtype);
    }
    FloatFormat format = float_format(dtype);
    double values[] = {0,
                       1,
                       0.5,
                       2,
                       2.5,
                       3,
                       0.1,
                       INFINITY,
                       NAN,
                       format.largest,
                       format.smallest_normal,
                       ldexp(format.smallest_normal, -format.fraction_bits),
                       88.7,
                       103,
                       709.7,
                       710.4,
                       744,
                       255.5,
                       65520,
                       0x1p31,
                       0x1p32,
                       0x1p63,
                       0x1p64,
                       1 + 0x1p-11 + 0x1p-40,
                       1 + 0x1p-8 + 0x1p-40,
                       0x1p-25};
    double value = values[index / 2 % COUNT_OF(values)];
    return scalar_convert((Scalar){.f = index % 2 ? -value : value}, JIT_F64, dtype);
}

// All pairs of special values come first.
static Scalar input_value(jit_dtype dtype, int operand, int index, Random *random) {
    enum { SPECIALS = 52 };
    if (index < SPECIALS * SPECIALS) return special_value(dtype, operand == 1 ? index / SPECIALS : index % SPECIALS);
    if (dtype_in(dtype, FLOATS)) return probe_float(dtype, random);
    Scalar bits = {.u = random_bits(random)};
    bits.i >>= random_below(random, 64);
    return dtype == JIT_BOOL ? (Scalar){.u = bits.u & 1} : scalar_convert(bits, JIT_I64, dtype);
}

static char *element(char *buffer, jit_dtype dtype, int index) { return buffer + (ptrdiff_t)index * dtype_size(dtype); }

static char *input_buffer(jit_dtype dtype, int operand) {
    static Scalar buffers[LAST_DTYPE + 1][MAX_VEC_OPERANDS][ELEMENTS];
    static bool filled[LAST_DTYPE + 1][MAX_VEC_OPERANDS];
    char *buffer = (char *)buffers[dtype][operand];
    if (filled[dtype][operand]) return buffer;
    filled[dtype][operand] = true;
    Random random = {(uint64_t)operand};
    for (int i = 0; i < ELEMENTS; i++)
        scalar_store(dtype, element(buffer, dtype, i), input_value(dtype, operand, i, &random));
    return buffer;
}

static bool agrees(const OpLoop *loop, const Scalar *x, Scalar actual) {
    jit_dtype dtype = loop->operands[1];
    Scalar exact =
        loop->code == OP_ASTYPE ? scalar_convert(x[0], dtype, loop->result) : ops[loop->code].reference(x, dtype);
    Scalar expected = {0};
    scalar_store(loop->result, &expected, exact);
    expected = scalar_load(loop->result, &expected);
    if (actual.u == expected.u || !dtype_in(loop->result, FLOATS)) return actual.u == expected.u;
    if (isnan(actual.f) && isnan(expected.f)) return true;
    double bound = ulp_bound(loop->code);
    if (bound > 0 && dtype_in(dtype, HALVES)) bound = 0.51;
    if (loop->code == OP_FLOOR_DIVIDE && fabs(exact.f) >= LEAST_ROUNDED_QUOTIENT) bound = 2;
    return bound > 0 && ulp_error(loop->code, dtype, x[0].f, actual.f, exact.f) <= bound;
}

static void check_results(const OpLoop *loop, char **buffers) {
    for (int i = 0; i < ELEMENTS; i++) {
        Scalar x[MAX_VEC_OPERANDS];
        for (int k = 0; k < MAX_VEC_OPERANDS; k++)
            x[k] = scalar_load(loop->operands[k], element(buffers[1 + k], loop->operands[k], i));
        if (loop->constant) x[1] = *loop->constant;
        Scalar actual = scalar_load(loop->result, element(buffers[0], loop->result, i));
        if (agrees(loop, x, actual)) continue;
        ck_abort_msg("%s of %s %a (%" PRId64 ") and %a (%" PRId64 ") gave %s %a (%" PRId64 ") at %d x %d lanes",
                     ops[loop->code].name, dtype_name(loop->operands[1]), x[0].f, x[0].i, x[1].f, x[1].i,
                     dtype_name(loop->result), actual.f, actual.i, loop->parts, loop->lanes);
    }
}

static void run(const Target *target, const OpLoop *loop, char **buffers, int count) {
    Arena *arena = arena_create(test_arena);
    LoadedKernel kernel;
    jit_error error;
    ASSERT_OK(loop_load_kernel(arena, target, loop, "loop", &kernel, &error), error);
    loop_run(&kernel, (void **)buffers, 1 + loop_arity(loop), count);
    loader_unload(&kernel);
    arena_release(arena);
}

static void check_against_reference(const Target *target, const OpLoop *loop) {
    static Scalar results[ELEMENTS];
    char *buffers[1 + MAX_VEC_OPERANDS] = {(char *)results};
    for (int k = 0; k < MAX_VEC_OPERANDS; k++) buffers[1 + k] = input_buffer(loop->operands[k], k);
    run(target, loop, buffers, ELEMENTS);
    check_results(loop, buffers);
}

// The loops take turns at being narrower than a register, as wide and wider, and at having several parts.
static void choose_size(OpLoop *loop, const Target *target, int turn) {
    loop->lanes = (int)max64(2, target->vector_bytes / 8 << turn % 3);
    loop->parts = turn % 7 == 0 ? 2 : 1;
}

// Only these may call out, apart from the rare paths of sin, cos and the float divisions.
static bool may_call(const OpLoop *loop, const Target *target) {
    static const OpCode callers[] = {OP_SIN, OP_COS, OP_TAN, OP_FMOD, OP_REMAINDER, OP_FLOOR_DIVIDE};
    for (int i = 0; i < COUNT_OF(callers); i++)
        if (loop->code == callers[i]) return dtype_in(loop->result, FLOATS);
    return loop->code == OP_FMA && !target->has_fma;
}

static const char *assembly(Arena *arena, const Target *target, const OpLoop *loop) {
    Text text = {.arena = arena};
    jit_error error;
    ASSERT_OK(module_emit(loop_build(arena, target, loop, "loop"), CODE_ASSEMBLY, &text, &error), error);
    return text.data;
}

static void check_assembly(const Target *target, const OpLoop *loop) {
    Arena *arena = arena_create(test_arena);
    bool calls = strstr(assembly(arena, target, loop), target->isa == ISA_NEON ? "\tbl\t" : "\tcall") != NULL;
    ck_assert_msg(calls == may_call(loop, target), "%s from %s to %s on %s %s", ops[loop->code].name,
                  dtype_name(loop->operands[1]), dtype_name(loop->result), target->name, calls ? "calls" : "is inline");
    arena_release(arena);
}

// A target that this host cannot run must at least compile, and need no function that the loader lacks.
START_TEST(every_op_agrees_with_the_reference) {
    const Target *target = named_target(target_names[_i]);
    Loops loops = all_loops();
    for (int i = 0; i < loops.count; i++) {
        OpLoop *loop = &loops.items[i];
        choose_size(loop, target, i);
        (target->runs_here ? check_against_reference : check_assembly)(target, loop);
    }
}
END_TEST

// These have shorter code when the second operand is known.
START_TEST(constant_operands_give_the_same_results) {
    static const OpCode codes[] = {OP_MAXIMUM, OP_MINIMUM, OP_FLOOR_DIVIDE, OP_REMAINDER};
    static const jit_dtype dtypes[] = {JIT_F32, JIT_F32, JIT_I32, JIT_U8};
    jit_dtype dtype = dtypes[_i];
    for (int i = 0; i < 18; i++) { // through the zeros, the infinities and NaN, or the integers' limits
        Scalar constant = special_value(dtype, i);
        OpLoop loop = {codes[_i], {dtype, dtype, dtype}, dtype, 8, 1, NULL, &constant};
        check_against_reference(named_target("host"), &loop);
    }
}
END_TEST

START_TEST(hot_functions_use_whole_registers_and_no_call) {
    static const OpCode hot[] = {OP_EXP, OP_EXPM1, OP_LOG, OP_LOG1P, OP_TANH, OP_ERF, OP_GELU, OP_SOFTPLUS, OP_SIGMOID};
    static const char *const widest[ISA_COUNT] = {"%xmm", "%ymm", "%zmm", ".4s"};
    const Target *target = named_target(target_names[_i]);
    for (int i = 0; i < COUNT_OF(hot); i++) {
        OpLoop loop = {hot[i], {JIT_F32, JIT_F32}, JIT_F32, target->vector_bytes / 4, 1, NULL, NULL};
        check_assembly(target, &loop);
        ASSERT_CONTAINS(assembly(test_arena, target, &loop), widest[target->isa]);
    }
}
END_TEST

// The second run has other lanes and parts, and starts one element later, so each lane gets other neighbours.
START_TEST(results_do_not_depend_on_neighbours) {
    const Target *target = named_target("host");
    Loops loops = all_loops();
    EACH (loop, loops) {
        jit_dtype dtype = loop->result;
        if (ulp_bound(loop->code) == 0 || !dtype_in(dtype, FLOATS & ~HALVES)) continue;
        char *first = NEW(test_arena, char, sizeof(Scalar) * ELEMENTS);
        char *second = NEW(test_arena, char, sizeof(Scalar) * ELEMENTS);
        char *x = input_buffer(dtype, 0), *y = input_buffer(dtype, 1);
        loop->lanes = 8, loop->parts = 2;
        run(target, loop, (char *[]){first, x, y}, ELEMENTS);
        loop->lanes = 2, loop->parts = 1;
        run(target, loop, (char *[]){second, element(x, dtype, 1), element(y, dtype, 1)}, ELEMENTS - 2);
        int differences = 0;
        for (int i = 0; i < ELEMENTS - 2; i++) {
            Scalar a = scalar_load(dtype, element(first, dtype, i + 1)),
                   b = scalar_load(dtype, element(second, dtype, i));
            differences += a.u != b.u && !(isnan(a.f) && isnan(b.f));
        }
        ck_assert_msg(differences == 0, "%s differs in %s", ops[loop->code].name, dtype_name(dtype));
    }
}
END_TEST

static int user_calls;

static int16_t user_function(int8_t small, double real, bool flag, uint16_t large) {
    user_calls++;
    return (int16_t)(flag ? small + (int)real : large / 2);
}

START_TEST(a_user_function_sees_only_live_lanes) {
    const Target *target = named_target("host");
    ScalarFunction function = {(void (*)(void))user_function, JIT_I16, {JIT_I8, JIT_F64, JIT_BOOL, JIT_U16}, 4};
    OpLoop loop = {OP_USER, {JIT_I8, JIT_F64, JIT_BOOL, JIT_U16}, JIT_I16, 2, 2, &function, NULL};
    int8_t small[8] = {-128, 127, -1, 0, -5, 9, 9, 9};
    double real[8] = {1, 2, 3, 4, 1000, 9, 9, 9};
    uint8_t flag[8] = {1, 1, 0, 0, 1, 1, 1, 1};
    uint16_t large[8] = {0, 0, 65534, 8, 0, 9, 9, 9};
    int16_t results[8], expected[8] = {-127, 129, 32767, 4, 995};
    run(target, &loop, (char *[]){(char *)results, (char *)small, (char *)real, (char *)flag, (char *)large}, 5);
    ck_assert_mem_eq(results, expected, sizeof(expected));
    ck_assert_int_eq(user_calls, 5);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_op_agrees_with_the_reference, 0, COUNT_OF(target_names));
    tcase_add_loop_test(tests, hot_functions_use_whole_registers_and_no_call, 0, COUNT_OF(target_names));
    tcase_add_loop_test(tests, constant_operands_give_the_same_results, 0, 4);
    tcase_add_test(tests, results_do_not_depend_on_neighbours);
    tcase_add_test(tests, a_user_function_sees_only_live_lanes);
}
