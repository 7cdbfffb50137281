// The scheduler's last step.
#pragma once

#include "jit/schedule/nest/scheduler.h"
#include "jit/schedule/schedule.h"

void describe_groups(Scheduler *s, Schedule *schedule);
