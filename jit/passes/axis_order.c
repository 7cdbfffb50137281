#include "jit/passes/axis_order.h"

#include "jit/passes/rule_parts.h"

AxisOrder users_order(int rank) {
    AxisOrder order = {.rank = rank};
    for (int i = 0; i < rank; i++) order.axis[i] = i;
    return order;
}

AxisOrder inverse(const AxisOrder *order) {
    AxisOrder places = {.rank = order->rank};
    for (int i = 0; i < order->rank; i++) places.axis[order->axis[i]] = i;
    return places;
}

AxisOrder sorted_by(const int *keys, int rank) {
    AxisOrder places = {.rank = rank};
    for (int a = 0; a < rank; a++)
        for (int b = 0; b < rank; b++) places.axis[a] += keys[b] < keys[a] || (keys[b] == keys[a] && b < a);
    return inverse(&places);
}

Type shape_in(const AxisOrder *order, const Type *type) {
    Type shape = *type;
    for (int i = 0; i < order->rank; i++) shape.dim[i] = type->dim[order->axis[i]];
    return shape;
}

DataLayout plain_layout(Value *value) { return (DataLayout){value->type, users_order(value->type.rank), value}; }

Value *in_order(const DataLayout *layout, const AxisOrder *order) {
    AxisOrder places = inverse(&layout->order);
    int64_t axes[JIT_MAX_RANK];
    bool moves = false;
    for (int i = 0; i < order->rank; i++) {
        axes[i] = places.axis[order->axis[i]];
        moves |= axes[i] != i;
    }
    if (!moves || !layout->data) return layout->data;
    return APPLY_WITH(layout->data->producer->graph, OP_PERMUTE_DIMS, VALUES(layout->data),
                      ATTRS(INTS_ATTR("axes", axes, order->rank)));
}

// A reshape turns runs of axes into other runs with as many elements. Each run takes the place that its first axis has
// in the data. So elements move only if a run's axes lie apart or out of order, as in a channel shuffle.
DataLayout reshaped_layout(const DataLayout *layout, const Type *shape) {
    const Type *from = &layout->shape;
    if (type_same_shape(from, shape)) return *layout;
    AxisOrder places = inverse(&layout->order);
    int from_keys[JIT_MAX_RANK] = {0}, keys[JIT_MAX_RANK] = {0}, key = -1;
    int64_t taken = 1, given = 1;
    for (int i = 0, j = 0; i < from->rank || j < shape->rank;) {
        if (j < shape->rank && (given < taken || size_at(shape, j) == 1)) {
            keys[j] = key;
            given *= size_at(shape, j++);
        } else {
            if (taken == given && size_at(from, i) > 1) key = places.axis[i];
            from_keys[i] = key;
            taken *= size_at(from, i++);
        }
    }
    AxisOrder before = sorted_by(from_keys, from->rank), after = sorted_by(keys, shape->rank);
    Type stored = shape_in(&after, shape);
    Value *data = in_order(layout, &before);
    return (DataLayout){*shape, after, viewed_as(OP_RESHAPE, data, &stored)};
}

// Splits the axes of `shape` wherever an axis of `other` ends inside one. Fails if the sizes do not divide.
static bool split_like(const Type *shape, const Type *other, Type *parts) {
    int64_t done = 1, end = 1, cut = 1; // counts of elements in leading axes
    for (int axis = 0, next = 0; axis < shape->rank; axis++) {
        end *= size_at(shape, axis);
        do {
            while (cut <= done && next < other->rank) cut *= size_at(other, next++);
            int64_t stop = cut < end ? cut : end;
            if (stop % done || parts->rank == JIT_MAX_RANK) return false;
            parts->dim[parts->rank++] = dim_of(stop / done);
            done = stop;
        } while (done < end);
    }
    return true;
}

DataLayout loosely_reshaped_layout(const DataLayout *layout, const Type *shape) {
    Type parts = {0};
    if (!split_like(shape, &layout->shape, &parts)) return reshaped_layout(layout, shape);
    DataLayout split = reshaped_layout(layout, &parts);
    AxisOrder places = inverse(&split.order);
    int owners[JIT_MAX_RANK] = {0};
    find_owners(&parts, shape, owners);
    for (int i = 1; i < parts.rank; i++)
        if (owners[i] == owners[i - 1] && places.axis[i] != places.axis[i - 1] + 1) return split;
    return reshaped_layout(layout, shape);
}

void find_owners(const Type *parts, const Type *whole, int *owners) {
    int64_t size = 1;
    for (int i = 0, axis = 0; i < parts->rank; i++) {
        owners[i] = axis;
        size *= size_at(parts, i);
        if (size < size_at(whole, axis)) continue;
        size = 1;
        axis++;
    }
}
