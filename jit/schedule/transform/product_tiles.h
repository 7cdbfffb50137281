// The chunks of a kernel that has a contracting stage. Each is a tile of the result: some rows by some columns.
#pragma once

#include "jit/schedule/nest/scheduler.h"

// Decides whether successive chunks go along the columns or down the rows.
void order_product_loops(const Scheduler *s, Group *group);
// Sets the tile size of each shared loop that a contraction runs itself. 0 stands for no tile.
void choose_product_tiles(const Target *target, const Group *group, int64_t *tiles);
