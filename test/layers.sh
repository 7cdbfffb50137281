#!/usr/bin/env bash
# Checks the layout of the source tree in $1: a folder includes only itself and those before it in the list, only
# codegen includes LLVM, the bindings and examples use only the public headers, and no type's name has two meanings.
set -euo pipefail
cd "$1"
order=(lib/base lib/graph lib/reference lib/formats codegen jit/passes jit/schedule/nest jit/schedule/cost
   jit/schedule/lower jit/schedule/transform jit/schedule jit/cache jit/plan jit/run jit/inspect jit/api tools)

# shellcheck disable=SC2016 # the programs are awk's
{
    grep -r --include='*.[ch]' '^#include "' lib codegen jit tools | awk -F '[:"]' -v order="${order[*]}" '
        function layer(path,  i) {
            for (i = 1; i <= count; i++) if (index(path, folders[i] "/") == 1) return i
        }
        BEGIN { count = split(order, folders, " ") }
        !layer($1) { print $1 " is in no layer" }
        layer($3) > layer($1) { print $1 " includes " $3 ", which comes after it" }'
    grep -rl '^#include <llvm' lib jit tools | sed 's/$/ includes LLVM/' || true
    grep -rlE '^#include "(lib|codegen|jit)/' bindings examples | sed 's/$/ includes a private header/' || true
    grep -rE --include='*.[ch]' '^(typedef .*|})[ *][A-Z][A-Za-z]+;$' lib codegen jit | grep -v ':typedef struct [A-Za-z]* ' |
        awk -F '[: *;]' '{ name = $(NF - 1) } name in seen { print name " is a type in " seen[name] " and in " $1 } { seen[name] = $1 }'
} | awk '{ print } END { exit NR > 0 }'
