// A profile as text.
#pragma once

#include "jit/run/profile.h"
#include "lib/base/text.h"

void print_profile_table(Text *text, const Profile *profile);
// The latest MAX_EVENTS steps, as JSON for Perfetto or chrome://tracing.
void print_chrome_trace(Text *text, const Profile *profile);
