// A weight's gradient, x' @ g, is one long sum over the batch. That gives it two troubles that other products lack.
//
// A small result has too few tiles for the threads. Its depth is cut into *segments*, each a product of its own, and
// another nest adds them up.
//
// A tile of its rows reads a thin *strip* down all of x. If x is wide, the lines of that strip compete for a few sets
// of the caches. The strip is then copied, by a nest that joins the product's kernel and so writes to scratch.
#pragma once

#include "jit/schedule/lower/method.h"

// Each returns NULL if it does not pay. Otherwise it changes `products`, and returns the nest that must follow it, or
// come before it.
Nest *cut_depth_for_threads(Scheduler *s, const Node *node, Nest *products, Method *method);
Nest *copy_strips(Scheduler *s, const Node *node, Nest *products, Method *method);
