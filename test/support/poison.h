// An allocator whose memory starts out as NaNs, so that reading what nothing wrote shows in a result. Many of them are
// signalling NaNs, so even arithmetic whose result is thrown away shows, in the flag FE_INVALID.
#pragma once

#include <jitfuse/options.h>

extern const jit_allocator poisoning_allocator;
extern const jit_allocator zeroing_allocator; // to compare with
