#!/usr/bin/env bash
# Prints the binary interface of the libraries in a build folder: the names that each exports, then every public
# signature, struct and constant, as GCC describes them for Go. CI holds this against abi.txt, which may only gain lines.
set -euo pipefail
export LC_ALL=C
nm --dynamic --defined-only --just-symbols "$1/libjitfuse.so" | sort | sed 's/^/export /'
diff <(nm --dynamic --defined-only --just-symbols "$1/libjitfuse.so" | sort) \
    <(nm --extern-only --defined-only --just-symbols "$1/libjitfuse.a" | sort)
gcc -I"$(dirname "$0")/../include" -fsigned-char -include jitfuse/jitfuse.h -xc /dev/null -S -o /dev/null -fdump-go-spec=/dev/stdout |
    grep -iE '^(// )?(const|func|type) _(sizeof_)?jit_' | sed 's/ __asm__.*//' | sort
