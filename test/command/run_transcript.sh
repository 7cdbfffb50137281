#!/usr/bin/env bash
# Runs the examples of a Markdown file in a scratch folder, which starts with the files of test/data.
#
# A python block whose first line is "# NAME.jit" is saved under that name. In a console block, each line that starts
# with "$ " is run, and must print the lines below it, followed by "[STATUS]" if it fails. "..." matches any text.
set -euo pipefail
document=$(realpath "$1")
root=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$root"/test/data/*.* "$scratch"
ln -s "$root/bench" "$scratch"
cd "$scratch"

command='' expected='' count=0 failures=0
run_pending() {
    [[ $command ]] || return 0
    local actual pattern status=''
    actual=$(bash -o pipefail -c "$command" 2>&1 </dev/null) || status="[$?]" actual+=$'\n'$status
    pattern=$(sed 's/[][\\*?()|+@!]/\\&/g; s/\.\.\./*/g' <<<"$expected")
    # shellcheck disable=SC2053 # it is a pattern
    if [[ $actual != $pattern || $expected != *"$status"* ]]; then
        printf '$ %s\n--- expected\n%s--- got\n%s\n\n' "$command" "$expected" "$actual"
        ((++failures))
    fi
    command='' expected='' count=$((count + 1))
}

block='' file=''
while IFS= read -r line; do
    case $block:$line in
    :'```'*) block=${line#'```'} file='' ;;
    *:'```') run_pending && block='' ;;
    console:'$ '*) run_pending && command=${line#'$ '} ;;
    console:*) expected+=$line$'\n' ;;
    python:'# '*.jit) file=${line#'# '} && echo "$line" >"$file" ;;
    python:*) [[ -z $file ]] || echo "$line" >>"$file" ;;
    esac
done <"$document"
echo "$failures of $count commands failed"
((count && !failures))
