// Reading .jit text: what it means, and what is said of bad text.
#include "lib/formats/jit.h"
#include "lib/formats/jit/spelling.h"
#include "lib/reference/interpreter.h"
#include "test/support/graph_text.h"
#include "test/support/test.h"

typedef struct {
    const char *text, *expected;
} Case;

// The values are those of Python and NumPy, with x = arange(6).reshape(2, 3) in i32.
static const Case meanings[] = {
    {"1 + 2 * 3 - 4", "i64 3"},
    {"-2**2", "i64 -4"},
    {"2**3**2", "i64 512"},
    {"2**-1", "f64 0.5"},
    {"10 - 3 - 2", "i64 5"},
    {"1 | 6 ^ 3 & 5 << 1", "i64 5"},
    {"1 + 1 == 2 & 3", "bool True"},
    {"f64([-7 // 2, -7 % 2, 7 % -2, 7 / 2, -7.5 // 2, -7.5 % 2])", "f64 [-4.0, 1.0, -1.0, 3.5, -4.0, 0.5]"},
    {"i64([0x1F, 0o17, 0b11, 1_000, ~5])", "i64 [31, 15, 3, 1000, -6]"},
    {"f32([1., .5, 1E-3, 1_0.0_1, -inf, nan, pi])", "f32 [1.0, 0.5, 0.001, 10.01, -inf, nan, 3.1415927]"},
    {"u64(2**63 + (2**63 - 1))", "u64 18446744073709551615"},
    {"i64(-9223372036854775808)", "i64 -9223372036854775808"},
    {"(x - 3) // 2", "i32 [[-2, -1, -1], [0, 0, 1]]"},
    {"(x - 3) % 2 << 1", "i32 [[2, 0, 2], [0, 2, 0]]"},
    {"~(x > 1) | (x == 5)", "bool [[True, True, False], [False, False, True]]"},
    {"f16(x[0]) / 2", "f16 [0.0, 0.5, 1.0]"},
    {"x @ x.T", "i32 [[5, 14], [14, 50]]"},
    {"x.mT[1]", "i32 [1, 4]"},
    {"x[-1, ::-1]", "i32 [5, 4, 3]"},
    {"x[..., 1:]", "i32 [[1, 2], [4, 5]]"},
    {"x[None, :, -9:1, None]", "i32 [[[[0]], [[3]]]]"},
    {"x[..., None, 2]", "i32 [[2], [5]]"},
    {"x[:, [2, 0]]", "i32 [[2, 0], [5, 3]]"},
    {"x[0, 2:0]", "i32 []"},
    {"x.sum(1, keepdims=True)", "i32 [[3], [12]]"},
    {"x.reshape([x.shape[1], -1]).astype(x.dtype)", "i32 [[0, 1], [2, 3], [4, 5]]"},
    {"where(x[0] > 0, x[1], -1)", "i32 [-1, 4, 5]"},
    {"concat([x[1], x[0]])", "i32 [3, 4, 5, 0, 1, 2]"},
    {"split(x, 3, axis=1)[-1]", "i32 [[2], [5]]"},
    {"frombytes(u16[2], \"0100fFff\")", "u16 [1, 65535]"},
    {"scaled(x[1], by=2)", "i32 [18, 24, 30]"},
};

START_TEST(an_expression_means_what_it_does_in_python) {
    Graph *graph = graph_from("def scaled(v: i32[N], by):\n"
                              "    v *= by\n"
                              "    return v * N\n"
                              "def f():\n"
                              "    x = i32([[0, 1, 2], [3, 4, 5]])\n"
                              "    return %s\n",
                              meanings[_i].text);
    Tensor result;
    jit_error error;
    ck_assert_int_eq(graph->results.count, 1);
    ASSERT_OK(reference_run(test_arena, graph, NULL, &result, NULL, &error), error);
    Text text = {.arena = test_arena};
    text_printf(&text, "%s ", dtype_name(result.type.dtype));
    spell_literal(&text, &result);
    ck_assert_str_eq(text.data, meanings[_i].expected);
}

static const char *const saved_forms[] = {
    "def f(größe: f32[2]):\n    y = -größe\n    return y\n",
    "def f(größe: f32[2]):\r\n    y = -größe\r\n\r\n    return y\r\n",
    "def f(größe: f32[2]):\r    y = -größe\r    return y\r",
    "\uFEFFdef f(größe: f32[2]):\n    y = -größe\n    return y\n",
    "def f(größe:\tf32[2]):\n\ty = -größe\t\n        return y\n",
    "def f(größe: f32[2]):\n    y = -größe\n    return y",
    "# Latin-1 in a comment: \xE9\n\n\ndef f(größe: f32[2]):  # é\n# y\n    y = -größe\n  \n    return y  # z",
    "def f(größe: f32[2]):\n\u00A0\u00A0y =\u00A0-größe\n\u00A0return y\n",
    "'''Doc\nstring.'''\ndef f(\n  größe: f32[2,],\n) -> f32[2]:\n  \"Doc.\"\n  y = \\\r\n-größe\n  return (y)\n",
    "def f(größe: f32[2]): y = -größe; return y",
};

START_TEST(any_way_of_saving_gives_the_same_graph) {
    Text text = {.arena = test_arena};
    print_jit(&text, graph_from("%s", saved_forms[_i]));
    ck_assert_str_eq(text.data, "def f(größe: f32[2]):\n    y = negative(größe)\n    return y\n");
}

#define RETURNING(expression) "def f(x: f32[2, 3], i: i32[3]):\n    return " expression "\n"

static const Case mistakes[] = {
    {"", "1:1: the text is empty"},
    {"# only a comment\n", "2:1: the text is empty"},
    {"import numpy\n", "1:1: expected 'def', not 'import'; ops need no import"},
    {"\xFF\xFE", "1:1: unexpected byte 0xFF: a .jit file is text, saved as UTF-8"},
    {"def f(x):\n    return x", "1:7: x needs a type"},
    {"def f(x: float[2]):\n    return x", "1:10: expected a type such as f32[N, 8]"},
    {"def f(x: f32[-1]):\n    return x", "1:14: a dim is a size of 0 or more, a name or None"},
    {"def f(x: f32[2], x: f32[2]):\n    return x", "1:18: x already names a parameter or a dim"},
    {"def f(x: f32[2])\n    return x", "1:17: expected ':', but the line ends"},
    {"def f(x: f32[2]):\nreturn x", "2:1: the body of f must be indented"},
    {"def f(x: f32[2]):\r\n    é = x\r\n", "3:1: f ends without a return"},
    {"def f(x: f32[2]):\r\n\té = x; return ü", "2:16: 'ü' is not defined"},
    {"def f(x: f32[2]):\n    for i in x:", "2:5: expected a value, not 'for'; a graph has no loops"},
    {"def f(x: f32[2]):\n    x[0] = 1\n    return x", "2:6: only a name can be assigned to"},
    {"def f(x: f32[2]):\n    a, b = x\n    return a", "2:5: 2 names cannot unpack 1 value"},
    {"def f(x: f32[2]):\n    y = x @ x[1:]\n    return y", "2:11: y = matmul: inner sizes differ: f32[2] and f32[1]"},
    {"def f(x: f32[2]) -> f32[3]:\n    return x", "2:12: the result of f is declared as f32[3], but is f32[2]"},
    {"@outputs('a')\ndef f():\n    return 1, 2", "1:2: @outputs needs 2 names"},
    {"@jit\ndef f():\n    return 1", "1:2: a function may have one @names(...) and one @outputs(...)"},
    {"def f():\n    return 1\ndef f():\n    return 2", "3:5: f is already defined on line 1"},
    {"def g(a):\n    return a\n" RETURNING("g(x, x)"), "4:12: g takes 1 argument, not 2"},
    {"def g(a):\n    return a\n" RETURNING("g(b=x)"), "4:12: g needs a"},
    {"def g(a: f32[N, N]):\n  return a\n" RETURNING("g(x)"), "4:14: a of g is declared as f32[2, 2], but is f32[2, 3]"},
    {RETURNING("x +"), "2:15: expected a value, but the line ends"},
    {RETURNING("x + * 2"), "2:16: expected a value, not '*'"},
    {RETURNING("(x"), "2:12: the text ends before this '(' is closed"},
    {RETURNING("x)"), "2:13: expected the end of the line, not ')'"},
    {RETURNING("x $ 2"), "2:14: unexpected character '$' (U+0024)"},
    {RETURNING("x − 1"), "2:14: unexpected character '−' (U+2212)"},
    {RETURNING("1e"), "2:12: '1e' is not a number"},
    {RETURNING("0x"), "2:12: '0x' is not a number"},
    {RETURNING("12abc"), "2:12: '12abc' is not a number"},
    {RETURNING("1e999"), "2:12: 1e999 is too large for any dtype"},
    {RETURNING("99999999999999999999"), "2:12: 99999999999999999999 does not fit in 64 bits"},
    {RETURNING("\"abc"), "2:12: this string is never closed"},
    {RETURNING("x if x else x"), "2:14: expected the end of the line, not 'if'; use where(condition, a, b)"},
    {RETURNING("x and x"), "2:14: expected the end of the line, not 'and'; use &, | and ~"},
    {RETURNING("x < x < x"), "2:18: comparisons cannot be chained; write (a < b) & (b < c)"},
    {RETURNING("sum(axis=0, x)"), "2:24: an argument without a name cannot follow a named one"},
    {RETURNING("x[]"), "2:13: empty brackets; a type of rank 0 is written as f32[()]"},
    {RETURNING("(x + x)(1)"), "2:19: only an op or a function can be called"},
    {RETURNING("y"), "2:12: 'y' is not defined"},
    {RETURNING("exp2x(x)"), "2:12: unknown op 'exp2x'; the nearest is exp2"},
    {RETURNING("gelu(x, x)"), "2:12: gelu: takes 1 operand, not 2"},
    {RETURNING("sum(x, axes=0)"), "2:12: sum: unknown attribute 'axes'; it takes axis, keepdims"},
    {RETURNING("sum(x, 0, True, 1)"), "2:12: sum takes at most 3 arguments, not 4"},
    {RETURNING("sum(x, axis=2)"), "2:12: sum: axis 2 is out of range for rank 2"},
    {RETURNING("sum(x, axis=1.5)"), "2:12: sum: axis must be a list of integers"},
    {RETURNING("reshape(x, [4, 2])"), "2:12: reshape: the 6 elements of f32[2, 3] do not fit f32[4, 2]"},
    {RETURNING("reshape(x)"), "2:12: reshape: needs shape, a list of integers"},
    {RETURNING("pad(x, pads=[1, 1, 1, 1], mode=\"mirror\")"),
     "2:12: pad: mode must be one of constant|edge|reflect|symmetric|wrap, not 'mirror'"},
    {RETURNING("broadcast_to(x, [2**40, 2**40, 2, 3])"),
     "2:12: broadcast_to: the size of f32[1099511627776, 1099511627776, 2, 3] overflows the limit of 2^56 elements"},
    {RETURNING("x + i"), "2:14: add: dtypes differ: f32[2, 3] and i32[3]; convert one with astype"},
    {RETURNING("x + x.T"), "2:14: add: shapes do not broadcast: f32[2, 3] and f32[3, 2]"},
    {RETURNING("x @ x"), "2:14: matmul: inner sizes differ: f32[2, 3] and f32[2, 3]"},
    {RETURNING("exp(i)"), "2:12: exp: operand 1 is i32[3], but it takes f16, bf16, f32, f64"},
    {RETURNING("i / 2"), "2:14: '/' does not divide i32; use //, trunc_divide or astype"},
    {RETURNING("i * 0.5"),
     "2:16: the float 0.5 does not fit i32; write an integer, or use astype on the other operand"},
    {RETURNING("i + 2**31"), "2:17: 2147483648 does not fit i32"},
    {RETURNING("u8(-1)"), "2:15: -1 does not fit u8"},
    {RETURNING("f16(70000)"), "2:16: 70000 does not fit f16"},
    {RETURNING("f32([[1, 2], [3]])"), "2:25: the rows of this list differ in length"},
    {RETURNING("f32([x])"), "2:17: expected a literal, not a tensor"},
    {RETURNING("2**64"), "2:13: the result of '**' does not fit in 64 bits"},
    {RETURNING("1.5 & 1"), "2:16: '&' does not take these numbers"},
    {RETURNING("\"a\" + 1"), "2:16: '+' cannot combine a string and an integer"},
    {RETURNING("x[2]"), "2:14: the index is out of range for axis 0 of f32[2, 3]"},
    {RETURNING("x[0, 0, 0]"), "2:13: 3 indices are too many for f32[2, 3]"},
    {RETURNING("x[..., ...]"), "2:19: an index may hold only one '...'"},
    {RETURNING("x[i, 0]"), "2:14: a tensor of indices mixes only with ranges; use gather"},
    {RETURNING("x[::0]"), "2:13: slice: a step cannot be 0"},
    {RETURNING("x[True]"), "2:14: an index holds integers, not bool; use where"},
    {RETURNING("x[1.5]"), "2:14: an index holds integers, not f64"},
    {RETURNING("x.shape[2]"), "2:19: this list takes one integer index, from -2 to 1"},
    {RETURNING("x.size"), "2:14: a tensor has .T, .mT, .shape and .dtype, but no .size"},
    {RETURNING("f32[2]"), "2:15: a dtype cannot be indexed"},
    {RETURNING("..."), "2:12: '...' and ':' belong in a tensor's index"},
    {RETURNING("None"), "2:12: expected a tensor or a number, not None"},
    {RETURNING("f(x)"), "2:12: f can only be called by a later function"},
    {RETURNING("executor(x)"), "2:12: executor takes an earlier function, and then its inputs"},
    {RETURNING("frombytes(f32[2], \"00\")"), "2:12: f32[2] needs 16 hexadecimal digits"},
    {RETURNING("load(f32[2], \"a.npy\")"), "2:12: a.npy: only a model with a folder can load files"},
    {RETURNING("elided(f32[2])"), "2:12: this constant was left out; jitfuse dump -o keeps it"},
    {RETURNING("f32(1, 2)"), "2:12: f32 takes one argument"},
    {RETURNING("split(x, 2) + 1"), "2:24: '+' cannot combine a list and an integer"},
};

START_TEST(an_error_gives_the_place_and_the_cause) {
    const Case *mistake = &mistakes[_i];
    Graph *graph;
    jit_error error;
    ck_assert_msg(parse_jit(test_arena, "bad.jit", mistake->text, strlen(mistake->text), NULL, &graph, &error), "%s",
                  mistake->text);
    ASSERT_CONTAINS(error.message, arena_printf(test_arena, "bad.jit:%s", mistake->expected));
}

// The copies have no NUL after them, so a sanitizer sees a read past the end.
START_TEST(text_cut_off_anywhere_is_refused) {
    static const char text[] = "@names('a\\x41', é=\"b\")\n"
                               "def f(é: f32[N, 0x2]) -> tuple[f32[N, 2], f32[2]]:\n"
                               "    y = -é[..., ::1].T.mT ** 2.5e-1\n"
                               "    y += [1_0, +2]\n"
                               "    return (y, sum(y, axis=0))";
    for (size_t size = 0; size < sizeof text; size++) {
        Graph *graph;
        jit_status status =
            parse_jit(test_arena, "cut.jit", COPY(test_arena, char, text, size), size, NULL, &graph, NULL);
        ck_assert_int_eq(status, size == strlen(text) ? JIT_OK : JIT_ERR_FORMAT);
    }
}

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, an_expression_means_what_it_does_in_python, 0, COUNT_OF(meanings));
    tcase_add_loop_test(tests, any_way_of_saving_gives_the_same_graph, 0, COUNT_OF(saved_forms));
    tcase_add_loop_test(tests, an_error_gives_the_place_and_the_cause, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, text_cut_off_anywhere_is_refused);
}
