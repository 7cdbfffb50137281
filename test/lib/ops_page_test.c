// docs/ops.md is written from the op table. Run this program with UPDATE_DOCS=1 to rewrite it.
#include "lib/base/arithmetic.h"
#include "lib/base/text.h"
#include "lib/graph/graph.h"
#include "test/support/test.h"

#include <stdio.h>
#include <stdlib.h>

static void put_dtypes(Text *page, DtypeSet set) {
    static const struct {
        DtypeSet set;
        const char *name;
    } groups[] = {{ALL_DTYPES, "all"},   {BOOLS, "bool"},       {INTEGERS, "integers"}, {FLOATS, "floats"},
                  {1 << JIT_I32, "i32"}, {1 << JIT_I64, "i64"}, {1 << JIT_F32, "f32"}};
    for (int i = 0; i < COUNT_OF(groups); i++) {
        if (groups[i].set & ~set) continue;
        set &= ~groups[i].set;
        text_printf(page, "%s%s", groups[i].name, set ? ", " : "");
    }
}

static void put_attr(Text *page, const AttrSpec *spec) {
    const Attr *fallback = &spec->fallback;
    text_printf(page, "`%s", spec->name);
    if (fallback->kind == ATTR_INT) text_printf(page, "=%d", (int)fallback->i);
    if (fallback->kind == ATTR_BOOL) text_put(page, fallback->i ? "=True" : "=False");
    if (fallback->kind == ATTR_FLOAT) text_printf(page, "=%g", fallback->f);
    if (fallback->kind == ATTR_DTYPE) text_printf(page, "=%s", dtype_name((jit_dtype)fallback->i));
    if (fallback->kind == ATTR_STRING) text_printf(page, "=\"%s\"", fallback->string);
    text_put(page, fallback->kind || spec->required ? "` " : "=None` ");
    if (!spec->choices) return;
    text_put(page, "(");
    for (const char *letter = spec->choices; *letter; letter++) text_append(page, *letter == '|' ? "/" : letter, 1);
    text_put(page, ") ");
}

static void put_table(Text *page, const char *title, uint64_t classes) {
    text_printf(page, "\n## %s\n\n| Op | Operands | Dtypes | Attributes | Result |\n|---|---|---|---|---|\n", title);
    for (const Op *op = ops; op < ops + OP_COUNT; op++) {
        if (!op_is_public(op) || !(classes & bit((int)op->fuses_as))) continue;
        text_printf(page, "| `%s` | %d%s", op->name, abs(op->arity), op->arity == VARIADIC ? " or more" : "");
        if (op->optional) text_printf(page, " to %d", op->arity + op->optional);
        text_put(page, " | ");
        put_dtypes(page, op->dtypes);
        text_put(page, " | ");
        for (int i = 0; i < op->attr_count; i++) put_attr(page, &op->attrs[i]);
        text_printf(page, "| %s |\n", op->doc);
    }
}

START_TEST(the_page_is_current) {
    const char *path = SOURCE_DIR "/docs/ops.md";
    Text page = {.arena = test_arena};
    text_put(
        &page,
        "# Ops\n\nGenerated from `lib/graph/ops.def` by `UPDATE_DOCS=1 build/test/ops_page_test`.\n\n"
        "Elementwise operands broadcast as in NumPy and share a dtype. A negative axis or index counts from the end.\n"
        "An attribute with no default is required. One that holds numbers may be given by a tensor, whose value\n"
        "then [decides a plan](control-flow.md#sizes-that-depend-on-data).\n");
    put_table(&page, "Elementwise primitives", bit(ELEMENTWISE));
    put_table(&page, "Other primitives", ~(bit(ELEMENTWISE) | bit(COMPOSITE)));
    put_table(&page, "Composites", bit(COMPOSITE));
    text_put(
        &page,
        "\n## Convolutions and pools\n\n"
        "x is `[batch, channels, spatial...]`, with 1 to 6 spatial axes. `kernel_shape`, `strides`, `dilations` and\n"
        "`pads` have one entry for each spatial axis, or one for all. `pads` may also list the widths before each\n"
        "axis and then those after. Strides and dilations default to 1, in pools too. `same_upper` and `same_lower`\n"
        "pad so that an axis has `ceil(size / stride)` positions, or `size * stride` in `conv_transpose`, with an odd\n"
        "one at the end or the start. `ceil_mode` adds a last, partial window unless it would start past the data,\n"
        "and has no effect with `auto_pad`. f16 and bf16 are summed in f32 and rounded once, after the bias.\n");
    if (getenv("UPDATE_DOCS")) {
        FILE *file = fopen(path, "w");
        ck_assert(file && fputs(page.data, file) >= 0 && !fclose(file));
    }
    Blob *saved;
    jit_error error;
    ASSERT_OK(blob_map(test_arena, path, SIZE_MAX, &saved, &error), error);
    ck_assert_msg(saved->size == page.size && !memcmp(saved->data, page.data, page.size), "docs/ops.md is stale");
}

void add_tests(TCase *tests) { tcase_add_test(tests, the_page_is_current); }
