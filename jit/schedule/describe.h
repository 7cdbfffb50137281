// The scheduler's last step, which turns each group into a kernel description and a launch.
#pragma once

#include "jit/schedule/nest/scheduler.h"
#include "jit/schedule/schedule.h"

void describe_groups(Scheduler *s, Schedule *schedule);
