#!/usr/bin/env bash
# Prints a .jit graph of about COUNT operators: large_graph.sh chain | wide | diamonds COUNT
set -euo pipefail
awk -v shape="$1" -v count="$2" 'BEGIN {
    if (shape == "wide") { # an input for every two operators, all live at once
        printf "def wide(x: i32[64]"
        for (i = 0; i < count / 2; i++) printf ", x%d: i32[64]", i
        print "):"
        for (i = 0; i < count / 2; i++) printf "    y%d = x%d * x\n", i, i
        for (i = 0; i < count / 2; i++) printf "    x = x + y%d\n", i
    } else {
        printf "def %s(x: i32[64], y: i32[64]):\n", shape
        if (shape == "chain") for (i = 0; i < count; i += 2) print "    x = abs(x - y)"
        else for (i = 0; i < count; i += 3) print "    x = (x + y) ^ (x * y)"
    }
    print "    return x"
}'
