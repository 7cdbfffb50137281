#!/usr/bin/env bash
# Runs each "# RUN:" line of a file, with the file for %s, as LLVM's lit does.
set -euo pipefail
export JITFUSE_VERIFY=1
grep '^# RUN:' "$1" | while IFS= read -r line; do
    command=${line#'# RUN:'}
    bash -o pipefail -c "${command//%s/\"\$0\"}" "$1" </dev/null || { echo "failed:$command" && exit 1; }
done
