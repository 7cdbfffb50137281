// Temporary folders, which go when the test ends.
#pragma once

#include "lib/base/list.h"
#include "lib/base/text.h"

typedef LIST(const char *) Paths;

const char *temporary_folder(void);
Paths paths_matching(const char *folder, const char *pattern); // sorted
Text file_contents(const char *path);
// Writes folder/name, and makes the folders on the way.
void put_file(const char *folder, const char *name, const char *contents);
