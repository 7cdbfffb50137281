// Changing bytes rarely leaves a valid graph, so many mutations swap a word for another of its kind.
#include "lib/graph/op.h"
#include "test/fuzz/exercise.h"
#include "test/support/random.h"

#include <ctype.h>

jit_status fuzz(Arena *arena, Bytes bytes) { return exercise_model(arena, "fuzzed.jit", bytes); }

__attribute__((visibility("default"))) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity,
                                                                      unsigned seed);
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity); // only libFuzzer has it

static bool is_in_word(uint8_t c) { return isalnum(c) || c == '_'; }

static const char *word_like(Random *random, uint8_t first, uint8_t following) {
    static const char *const numbers[] = {"0", "1", "2", "3", "4", "5", "16", "33", "-1", "-2", "N", "2**31", "2**62"};
    static const char *const values[] = {"a", "b", "c", "d", "e", "x", "n", "x.T", "x[::-1]", "x[1:]", "(x + x)"};
    if (isdigit(first)) return PICK(random, numbers);
    if (following == '(') return PICK(random, ops).name;
    return following == '[' ? dtype_name(random_dtype(random, ALL_DTYPES)) : PICK(random, values);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    Random random = {seed};
    size_t start = random_bits(&random) % (size + 1), end = start;
    while (start && is_in_word(data[start - 1])) start--;
    while (end < size && is_in_word(data[end])) end++;
    if (start == end || end == size || one_in(&random, 4)) return LLVMFuzzerMutate(data, size, capacity);
    const char *word = word_like(&random, data[start], data[end]);
    size_t length = strlen(word), new_size = size - (end - start) + length;
    if (new_size > capacity) return size;
    memmove(data + start + length, data + end, size - end);
    memcpy(data + start, word, length); // NOLINT(bugprone-not-null-terminated-result): it goes within a text
    return new_size;
}
