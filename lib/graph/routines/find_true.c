// The positions of a mask's true elements, in row-major order. The mask is read 64 elements at a time, as the bits of
// one word, so the time goes to the positions that are written and not to mispredicted branches.
#include "lib/graph/routines/routine.h"

enum { WANTED, RANK, SHAPE }; // job->sizes
enum { WORD_BITS = 64 };

jit_status infer_find_true(Node *node) {
    Type *output = make_unknown_output(node, JIT_I64, 2);
    output->dim[0] = dim_of(input_type(node, 0)->rank);
    TRY(check_dtype(node, 0, node->op->dtypes));
    return read_size(node, "size", &output->dim[1]);
}

// Bit i says whether byte i is not 0. The sum sets each such byte's top bit, and the product gathers those bits.
static uint64_t bits_of_eight(const uint8_t *mask) {
    const uint64_t low_bits = 0x7F7F7F7F7F7F7F7F;
    uint64_t bytes;
    memcpy(&bytes, mask, sizeof bytes);
    return ((((bytes & low_bits) + low_bits) | bytes) & ~low_bits) * 0x0002040810204081 >> 56;
}

static uint64_t bits_of(const uint8_t *mask, int64_t count) {
    uint64_t bits = 0;
    int i = 0;
    for (; i + 8 <= count; i += 8) bits |= bits_of_eight(mask + i) << i;
    for (; i < count; i++) bits |= (uint64_t)(mask[i] != 0) << i;
    return bits;
}

static int64_t find_in_line(const uint8_t *line, int64_t length, int64_t *positions, int64_t room) {
    int64_t found = 0;
    for (int64_t start = 0; start < length && found < room; start += WORD_BITS)
        for (uint64_t bits = bits_of(line + start, min64(length - start, WORD_BITS)); bits && found < room;
             bits &= bits - 1)
            positions[found++] = start + __builtin_ctzll(bits);
    return found;
}

static void find_true(const RoutineJob *job, void *const *data, int64_t row, void *scratch) {
    (void)row, (void)scratch;
    const int64_t wanted = job->sizes[WANTED], last = job->sizes[RANK] - 1, *shape = &job->sizes[SHAPE];
    int64_t *positions = data[1], found = 0, elements = 1, index[JIT_MAX_RANK] = {0};
    for (int axis = 0; axis <= last; axis++) elements *= shape[axis];
    for (int64_t start = 0; start < elements && found < wanted; start += shape[last]) {
        int64_t count =
            find_in_line((uint8_t *)data[0] + start, shape[last], positions + last * wanted + found, wanted - found);
        for (int axis = 0; axis < last; axis++)
            for (int64_t i = 0; i < count; i++) positions[axis * wanted + found + i] = index[axis];
        found += count;
        for (int64_t axis = last - 1; axis >= 0 && ++index[axis] == shape[axis]; axis--) index[axis] = 0;
    }
    for (int axis = 0; axis <= last; axis++)
        memset(positions + axis * wanted + found, 0, (size_t)(wanted - found) * sizeof *positions);
}

RoutineJob find_true_job(const Node *node) {
    const Type *mask = input_type(node, 0), *output = &node->outputs->type;
    RoutineJob job = {find_true, .rows = !type_is_empty(output),
                      .nanoseconds = (double)type_elements(mask) / 8 + (double)type_elements(output),
                      .sizes = {[WANTED] = size_at(output, 1), [RANK] = mask->rank}};
    for (int axis = 0; axis < mask->rank; axis++) job.sizes[SHAPE + axis] = size_at(mask, axis);
    return job;
}
