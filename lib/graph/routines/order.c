// The positions of the smallest keys of each row, in order. Equal keys keep their order.
//
// A key and its position are packed into one word, the position in the low bits. Words are distinct, so any way of
// sorting them is stable. A key that is too wide for its word leaves its low bits out, and each run of words that agree
// on the rest is then packed and sorted again. Words are sorted by radix, from the top, so the time is linear in their
// number, whatever their order.
#include "lib/graph/routines/routine.h"

enum { LENGTH, WANTED, KEY_BYTES }; // job->sizes
enum {
    FEW_WORDS = 24,      // up to here, comparing all pairs is quicker than a pass over buckets
    SMALL_BUCKET = 6,    // up to here, a bucket is left to one pass of insertion over all of them
    MAX_DIGIT_BITS = 11, // more buckets would not fit the first-level cache
    MIN_SPARE_CANDIDATES = 16,
    SCAN_BLOCK = 32,
    MAX_SIFTED = 16,
};

jit_status check_sorted_axis(const Node *node, int axis, Dim wanted) {
    const Type *x = input_type(node, 0);
    if (dim_less(INT32_MAX, x->dim[axis]))
        return fail_at(node, JIT_ERR_LIMIT, "axis %d of %s is past the limit of 2^31 - 1", axis, show(x).text);
    if (!dim_is_known(x->dim[axis]) || !dim_less(x->dim[axis], wanted)) return JIT_OK;
    return fail_at(node, JIT_ERR_SHAPE, "axis %d of %s has fewer than %" PRId64 " elements", axis, show(x).text,
                   wanted.hint);
}

jit_status infer_order(Node *node) {
    const Type *keys = input_type(node, 0);
    Type *output = make_output(node, keys);
    output->dtype = JIT_I64;
    TRY(check_dtype(node, 0, node->op->dtypes));
    if (!keys->rank) return fail_at(node, JIT_ERR_SHAPE, "needs an axis, which %s does not have", show(keys).text);
    if (keys->rank < 0) return JIT_OK;
    TRY(read_size(node, "count", &output->dim[keys->rank - 1]));
    return check_sorted_axis(node, keys->rank - 1, output->dim[keys->rank - 1]);
}

static int bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// ---- Sorting distinct words

// A word's place is the number of smaller ones. No branch depends on the data.
static void place_by_counting(const uint64_t *words, uint64_t *sorted, int64_t count) {
    for (int64_t i = 0; i < count; i += 2) {
        uint64_t a = words[i], b = words[i + (i + 1 < count)], below_a = 0, below_b = 0;
        for (int64_t j = 0; j < count; j++) below_a += words[j] < a, below_b += words[j] < b;
        sorted[below_a] = a, sorted[below_b] = b;
    }
}

// For words that are nearly in order. Most belong in one of the last two places, which takes no branch.
static void insert_each(const uint64_t *words, uint64_t *sorted, int64_t count) {
    uint64_t largest = words[0];
    for (int64_t i = 1; i < count; i++) {
        uint64_t word = words[i] < largest ? words[i] : largest;
        largest = words[i] < largest ? largest : words[i];
        int64_t at = i - 1;
        for (; at && sorted[at - 1] > word; at--) sorted[at] = sorted[at - 1];
        sorted[at] = word;
    }
    sorted[count - 1] = largest;
}

// Word w goes to bucket (w - low) >> shift.
typedef struct {
    uint64_t low;
    int shift;
} Buckets;

static inline uint64_t bucket_of(Buckets buckets, uint64_t word) { return (word - buckets.low) >> buckets.shift; }

// Deals the words into about as many buckets, evenly over their range. It is not inlined, so that the counts take no
// stack while its caller recurses.
__attribute__((noinline)) static Buckets deal(const uint64_t *words, uint64_t *dealt, int64_t count) {
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t i = 0; i < count; i++) low = words[i] < low ? words[i] : low, high = words[i] > high ? words[i] : high;
    int digit_bits = (int)min64(bit_width((uint64_t)count) + 1, MAX_DIGIT_BITS);
    Buckets buckets = {low, (int)max64(bit_width(high - low) - digit_bits, 0)};
    uint32_t places[1 << MAX_DIGIT_BITS], total = 0, used = (uint32_t)bucket_of(buckets, high) + 1;
    memset(places, 0, used * sizeof *places);
    for (int64_t i = 0; i < count; i++) places[bucket_of(buckets, words[i])]++;
    for (uint32_t bucket = 0; bucket < used; bucket++) {
        uint32_t size = places[bucket];
        places[bucket] = total;
        total += size;
    }
    for (int64_t i = 0; i < count; i++) dealt[places[bucket_of(buckets, words[i])]++] = words[i];
    return buckets;
}

// Each level takes at least five bits off the range, which bounds the recursion.
static void sort_words(uint64_t *words, uint64_t *spare, int64_t count) {
    if (count <= FEW_WORDS) {
        place_by_counting(memcpy(spare, words, (size_t)count * sizeof *words), words, count);
        return;
    }
    Buckets buckets = deal(words, spare, count);
    for (int64_t start = 0; start + SMALL_BUCKET < count; start++) {
        uint64_t bucket = bucket_of(buckets, spare[start]);
        int64_t end = start + SMALL_BUCKET;
        if (bucket_of(buckets, spare[end]) != bucket) continue;
        while (end < count && bucket_of(buckets, spare[end]) == bucket) end++;
        sort_words(spare + start, words + start, end - start);
        start = end - 1;
    }
    insert_each(spare, words, count);
}

// ---- Sorting positions by their keys

Keys keys_of_row(const void *keys, int64_t key_bytes, int64_t length) {
    return (Keys){keys, key_bytes == sizeof(int64_t), bit_width((uint64_t)length)};
}

static inline int64_t key_at(Keys keys, uint64_t position) {
    return keys.is_wide ? ((const int64_t *)keys.keys)[position] : ((const int32_t *)keys.keys)[position];
}

void sort_positions(Keys keys, uint64_t *positions, uint64_t *spare, int64_t count) {
    int64_t low = keys.is_wide ? INT64_MAX : INT32_MIN, high = keys.is_wide ? INT64_MIN : INT32_MAX;
    for (int64_t i = 0; keys.is_wide && i < count; i++)
        low = min64(low, key_at(keys, positions[i])), high = max64(high, key_at(keys, positions[i]));
    int bits = keys.position_bits, left_out = (int)max64(bit_width((uint64_t)high - (uint64_t)low) + bits - 64, 0);
    for (int64_t i = 0; i < count; i++)
        positions[i] |= ((uint64_t)key_at(keys, positions[i]) - (uint64_t)low) >> left_out << bits;
    sort_words(positions, spare, count);
    for (int64_t start = 0, end; start < count; start = end) {
        uint64_t key = positions[start] >> bits;
        positions[start] &= bit(bits) - 1;
        for (end = start + 1; left_out && end < count && positions[end] >> bits == key; end++)
            positions[end] &= bit(bits) - 1;
        if (end - start > 1) sort_positions(keys, positions + start, spare, end - start);
    }
}

// ---- Selecting the first few

static int64_t candidate_room(int64_t length, int64_t wanted) {
    return min64(length, wanted + max64(wanted, MIN_SPARE_CANDIDATES));
}

// The C compiler turns these loops into vector instructions.
static bool block_has_key_below(Keys keys, int64_t start, int64_t bound) {
    int32_t found = 0;
    if (keys.is_wide)
        for (int i = 0; i < SCAN_BLOCK; i++) found |= ((const int64_t *)keys.keys)[start + i] < bound;
    else
        for (int i = 0; i < SCAN_BLOCK; i++) found |= -(((const int32_t *)keys.keys)[start + i] < (int32_t)bound);
    return found;
}

// Only a key below the last of the best so far is a candidate. Whenever the room is full, sorting drops half of them.
static void select_positions(Keys keys, int64_t length, int64_t wanted, uint64_t *candidates) {
    int64_t room = candidate_room(length, wanted), count = room;
    for (int64_t i = 0; i < room; i++) candidates[i] = (uint64_t)i;
    for (int64_t next = room; count > wanted;) {
        sort_positions(keys, candidates, candidates + room, count);
        int64_t bound = key_at(keys, candidates[wanted - 1]);
        for (count = wanted; next < length && count < room;) {
            int64_t end = min64(next + SCAN_BLOCK, length);
            if (end - next == SCAN_BLOCK && !block_has_key_below(keys, next, bound)) next = end;
            for (; next < end && count < room; next++) {
                candidates[count] = (uint64_t)next;
                count += key_at(keys, (uint64_t)next) < bound;
            }
        }
    }
}

// The same for very few narrow keys: each candidate sinks through the best so far, with no branch to mispredict.
static void sift_positions(Keys keys, int64_t length, int64_t wanted, int64_t *positions) {
    const int32_t *row = keys.keys;
    int64_t best[MAX_SIFTED], candidates[SCAN_BLOCK];
    for (int i = 0; i < MAX_SIFTED; i++) best[i] = INT64_MAX;
    for (int64_t start = 0, end; start < length; start = end) {
        // Blocks are short at first, while the bound is loose.
        end = min64(start + min64(max64(start, wanted), SCAN_BLOCK), length);
        int64_t bound = best[wanted - 1], count = 0;
        if (start && end - start == SCAN_BLOCK && !block_has_key_below(keys, start, bound >> 32)) continue;
        for (int64_t i = start; i < end; i++) {
            candidates[count] = row[i] * ((int64_t)1 << 32) + i;
            count += candidates[count] < bound;
        }
        for (int64_t i = 0; i < count; i++)
            for (int64_t place = 0, word = candidates[i]; place < wanted; place++) {
                int64_t held = best[place];
                best[place] = min64(held, word);
                word ^= held ^ best[place];
            }
    }
    for (int64_t i = 0; i < wanted; i++) positions[i] = best[i] & UINT32_MAX;
}

static void order_row(const RoutineJob *job, void *const *data, int64_t row, void *scratch) {
    int64_t length = job->sizes[LENGTH], wanted = job->sizes[WANTED], key_bytes = job->sizes[KEY_BYTES];
    Keys keys = keys_of_row((char *)data[0] + row * length * key_bytes, key_bytes, length);
    uint64_t *positions = (uint64_t *)data[1] + row * wanted;
    if (wanted == length) {
        for (int64_t i = 0; i < length; i++) positions[i] = (uint64_t)i;
        sort_positions(keys, positions, scratch, length);
    } else if (wanted <= MAX_SIFTED && !keys.is_wide) {
        sift_positions(keys, length, wanted, (int64_t *)positions);
    } else {
        select_positions(keys, length, wanted, scratch);
        memcpy(positions, scratch, (size_t)wanted * sizeof *positions);
    }
}

RoutineJob order_job(const Node *node) {
    const Type *keys = input_type(node, 0), *output = &node->outputs->type;
    int64_t length = size_at(keys, keys->rank - 1), wanted = size_at(output, output->rank - 1);
    int64_t rows = wanted ? type_elements(output) / wanted : 0, room = candidate_room(length, wanted);
    return (RoutineJob){order_row,
                        rows,
                        (wanted < length ? 2 : 1) * room * (int64_t)sizeof(uint64_t),
                        (double)rows * ((double)length / 4 + 10 * (double)room),
                        {[LENGTH] = length, [WANTED] = wanted, [KEY_BYTES] = dtype_size(keys->dtype)}};
}
