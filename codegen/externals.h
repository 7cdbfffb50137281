// The functions outside a kernel that its code may call.
#pragma once

typedef void (*ExternalFunction)(void);

// NULL for an unknown name. They come from a table, because a symbol look-up finds nothing when a host such as Python
// loads us with RTLD_LOCAL.
ExternalFunction external_named(const char *name);
