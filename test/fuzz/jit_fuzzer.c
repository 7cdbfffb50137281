#include "test/fuzz/exercise.h"

jit_status fuzz(Arena *arena, Bytes bytes) { return exercise_model(arena, "fuzzed.jit", bytes); }
