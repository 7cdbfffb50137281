#include "jit/passes/rule_book.h"

#include "jit/passes/text_rules.h"
#include "lib/base/arguments.h"

#include <stdatomic.h>

typedef struct Page {
    Arena *storage;
    jit_rule definition; // only its callback and context outlive the call that adds it
    RuleList rules;
    const struct Page *older;
} Page;

struct RuleBook {
    _Atomic(const Page *) newest;
};

static void release_pages(void *resource) {
    RuleBook *book = resource;
    for (const Page *page = book->newest, *older; page; page = older) {
        older = page->older;
        arena_release(page->storage);
    }
}

RuleBook *rule_book_create(Arena *owner) {
    RuleBook *book = NEW(owner, RuleBook, 1);
    arena_defer(owner, release_pages, book);
    return book;
}

// Weights in a mapped file may be misaligned, which a C callback could not read.
static void *aligned_elements(Arena *scratch, const Tensor *constant) {
    if ((uintptr_t)constant->data % dtype_size(constant->type.dtype) == 0) return constant->data;
    return COPY(scratch, char, constant->data, type_bytes(&constant->type));
}

static Verdict ask_user(void *state, Arena *scratch, Value *const *arguments, int count) {
    const jit_rule *definition = state;
    jit_tensor *tensors = NEW(scratch, jit_tensor, count);
    for (int i = 0; i < count; i++) {
        const Type *type = &arguments[i]->type;
        const Tensor *constant = ask_for_elements(arguments[i]);
        tensors[i] = (jit_tensor){constant ? aligned_elements(scratch, constant) : NULL, copy_sizes(scratch, type),
                                  NULL, type->rank, type->dtype};
    }
    return (Verdict){definition->verify(definition->context, tensors, (size_t)count)};
}

jit_status rule_book_add(Arena *scratch, RuleBook *book, const jit_rule *rule, const Registry *registry,
                         jit_error *error) {
    Arena *storage = arena_create(scratch);
    Page *page = NEW(storage, Page, 1);
    page->storage = storage;
    TRY(copy_sized("rule", rule, &page->definition, sizeof page->definition, error));
    rule = &page->definition;
    REQUIRE(rule->name, error);
    REQUIRE(rule->pattern, error);
    REQUIRE(rule->replacement, error);
    TextRule text = {rule->name, rule->pattern, rule->replacement, rule->verify ? ask_user : NULL, &page->definition};
    TRY(compile_text_rule(storage, &text, registry, &page->rules, error));
    arena_detach(storage);
    while (!atomic_compare_exchange_weak(&book->newest, &page->older, page)) continue;
    return JIT_OK;
}

RuleSet rule_book_copy(Arena *arena, const RuleBook *book) {
    const Page *newest = atomic_load(&book->newest);
    int count = 0;
    for (const Page *page = newest; page; page = page->older) count += page->rules.count;
    Rule *rules = NEW(arena, Rule, count) + count;
    for (const Page *page = newest; page; page = page->older) {
        rules -= page->rules.count;
        memcpy(rules, page->rules.items, (size_t)page->rules.count * sizeof *rules);
    }
    return (RuleSet){rules, count};
}
