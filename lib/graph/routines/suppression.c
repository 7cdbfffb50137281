// Greedy non-maximum suppression, with a row for each image and class. Boxes are tried from the best score down, and
// one is kept unless it overlaps a box that was kept before it.
#include "lib/graph/routines/routine.h"

#include <math.h>

enum { CLASSES, BOXES, LIMIT, IS_CENTRED, HAS_LEAST_SCORE }; // job->sizes
enum { GROUP = 8 };

typedef struct {
    float low[2], high[2], area;
} Detection;

// Kept boxes lie side by side, so that the C compiler can compare a group at once. An unused place overlaps nothing.
typedef struct {
    float low[2][GROUP], high[2][GROUP], area[GROUP];
} BoxGroup;

jit_status infer_non_max_suppression(Node *node) {
    const Type *boxes = input_type(node, 0), *scores = input_type(node, 1);
    Type *output = make_unknown_output(node, JIT_I64, 3);
    TRY(check_same_dtypes(node, 0, node->operand_count));
    for (int i = 2; i < node->operand_count; i++)
        if (!may_be_one_number(input_type(node, i)))
            return fail_at(node, JIT_ERR_SHAPE, "a threshold must be one number, not %s",
                           show(input_type(node, i)).text);
    if (shape_must_wait(node)) return JIT_OK;
    if (boxes->rank != 3 || scores->rank != 3 || !may_be_equal(boxes->dim[2], dim_of(4)) ||
        !may_be_equal(boxes->dim[0], scores->dim[0]) || !may_be_equal(boxes->dim[1], scores->dim[2]))
        return fail_on_shapes(node, "needs [images, boxes, 4] and [images, classes, boxes]", boxes, scores);
    Dim limit = dim_max(attr_dim(node_attr(node, "limit"), 0), dim_of(0));
    output->dim[0] = scores->dim[0], output->dim[1] = scores->dim[1];
    if (dim_is_known(scores->dim[2])) output->dim[2] = dim_min(scores->dim[2], limit);
    return JIT_OK;
}

static inline float lesser(float a, float b) { return b < a ? b : a; }
static inline float greater(float a, float b) { return a < b ? b : a; }

static Detection read_box(const float *numbers, bool is_centred) {
    Detection box;
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis], b = numbers[2 + axis];
        box.low[axis] = is_centred ? a - b / 2 : lesser(a, b);
        box.high[axis] = is_centred ? a + b / 2 : greater(a, b);
    }
    box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
    return box;
}

static bool overlaps_any(const Detection *box, const BoxGroup *group, float threshold) {
    int32_t overlaps = 0;
    for (int i = 0; i < GROUP; i++) {
        float height = lesser(box->high[0], group->high[0][i]) - greater(box->low[0], group->low[0][i]);
        float width = lesser(box->high[1], group->high[1][i]) - greater(box->low[1], group->low[1][i]);
        float shared = height * width;
        overlaps |= (height > 0) & (width > 0) & (shared / (box->area + group->area[i] - shared) > threshold);
    }
    return overlaps;
}

static void keep(const Detection *box, BoxGroup *groups, int64_t place) {
    BoxGroup *group = &groups[place / GROUP];
    if (place % GROUP == 0) *group = (BoxGroup){0};
    for (int axis = 0; axis < 2; axis++)
        group->low[axis][place % GROUP] = box->low[axis], group->high[axis][place % GROUP] = box->high[axis];
    group->area[place % GROUP] = box->area;
}

// The smaller, the better the score. A float's bits are a sign and a magnitude.
static int32_t key_of(float score) {
    int32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits < 0 ? bits & INT32_MAX : -bits;
}

static void suppress(const RoutineJob *job, void *const *data, int64_t row, void *scratch) {
    int64_t length = job->sizes[BOXES], limit = job->sizes[LIMIT], count = 0, kept = 0;
    bool has_least = job->sizes[HAS_LEAST_SCORE];
    const float *boxes = (float *)data[0] + row / job->sizes[CLASSES] * length * 4;
    const float *scores = (float *)data[1] + row * length;
    float threshold = *(float *)data[2], least = has_least ? *(float *)data[3] : NAN;
    int64_t *chosen = (int64_t *)data[3 + has_least] + row * limit;
    uint64_t *candidates = scratch, *spare = candidates + length;
    int32_t *keys = (int32_t *)(spare + length);
    BoxGroup *groups = (BoxGroup *)(keys + length);

    for (int64_t i = 0; i < length; i++) {
        candidates[count] = (uint64_t)i;
        count += !has_least | (scores[i] > least);
    }
    for (int64_t i = 0; i < count; i++) keys[candidates[i]] = key_of(scores[candidates[i]]);
    sort_positions(keys_of_row(keys, sizeof *keys, length), candidates, spare, count);
    for (int64_t i = 0; i < count && kept < limit; i++) {
        Detection box = read_box(boxes + 4 * candidates[i], job->sizes[IS_CENTRED]);
        int64_t place = 0;
        while (place < kept && !overlaps_any(&box, &groups[place / GROUP], threshold)) place += GROUP;
        if (place < kept) continue;
        keep(&box, groups, kept);
        chosen[kept++] = (int64_t)candidates[i];
    }
    while (kept < limit) chosen[kept++] = -1;
}

RoutineJob non_max_suppression_job(const Node *node) {
    const Type *output = &node->outputs->type;
    int64_t length = size_at(input_type(node, 0), 1), limit = size_at(output, 2);
    int64_t rows = limit ? type_elements(output) / limit : 0;
    int64_t scratch_bytes =
        length * (int64_t)(2 * sizeof(uint64_t) + sizeof(int32_t)) + (limit / GROUP + 1) * (int64_t)sizeof(BoxGroup);
    return (RoutineJob){suppress,
                        rows,
                        scratch_bytes,
                        (double)rows * (double)length * (4 + (double)limit / GROUP),
                        {[CLASSES] = size_at(output, 1),
                         [BOXES] = length,
                         [LIMIT] = limit,
                         [IS_CENTRED] = node_attr(node, "centered")->i,
                         [HAS_LEAST_SCORE] = node->operand_count > 3}};
}
