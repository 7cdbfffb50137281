// An engine's rewrite rules. Like the registry of ops, the book only grows and takes no lock.
#pragma once

#include "lib/graph/rewrite.h"

#include <jitfuse/rules.h>

typedef struct RuleBook RuleBook;

RuleBook *rule_book_create(Arena *owner);
jit_status rule_book_add(Arena *scratch, RuleBook *book, const jit_rule *rule, const Registry *registry,
                         jit_error *error);
// The rules so far, oldest first. They point into the book.
RuleSet rule_book_copy(Arena *arena, const RuleBook *book);
