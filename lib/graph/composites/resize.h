// What inference (resize.c) settles about a resize, for its definition (interpolation.c).
#pragma once

#include "lib/graph/composites/formula.h"

typedef struct {
    int64_t from, to;  // the sizes
    double scale;      // to / from, unless `to` was rounded
    double start, end; // of the region of interest, as fractions of the axis
} ResizedAxis;

// One entry for each axis of x, whose rank is known. No attribute is late.
jit_status read_resized_axes(const Node *node, ResizedAxis *axes);
static inline bool maps_by(const Node *node, const char *mode) { return attr_is(node, "coordinates", mode); }
