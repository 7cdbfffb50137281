// A value held as data whose axes are in another order, and the views that lead from one such layout to another.
#pragma once

#include "lib/graph/graph.h"

// Axis i of the data is axis[i] of the value.
typedef struct {
    int rank;
    int axis[JIT_MAX_RANK];
} AxisOrder;

AxisOrder users_order(int rank);
AxisOrder inverse(const AxisOrder *order);
// The axes by rising key; those with equal keys keep the user's order.
AxisOrder sorted_by(const int *keys, int rank);
Type shape_in(const AxisOrder *order, const Type *type);

// `data` is NULL once the graph has failed, and what is built from it is NULL too.
typedef struct {
    Type shape; // in the user's order
    AxisOrder order;
    Value *data;
} DataLayout;

DataLayout plain_layout(Value *value);
// The data itself if it has this order, or else a view of it.
Value *in_order(const DataLayout *layout, const AxisOrder *order);
// The same elements as a value of another shape, which is not empty. The data keeps its order as far as it can.
DataLayout reshaped_layout(const DataLayout *layout, const Type *shape);
// The same, but where merging axes would move elements, the axes of `shape` stay split into parts.
DataLayout loosely_reshaped_layout(const DataLayout *layout, const Type *shape);
// For each axis of `parts`, the axis of `whole` that it is a part of.
void find_owners(const Type *parts, const Type *whole, int *owners);
