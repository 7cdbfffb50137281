#!/usr/bin/env bash
# usage: wheel.sh WHEEL
# Installs the wheel in a new environment outside the checkout, and uses it from Python, the shell, C and ONNX Runtime.
set -euo pipefail
wheel=$(realpath "$1") here=$(cd "$(dirname "$0")" && pwd) root=$here/../..
(($(stat -c %s "$wheel") <= 25 << 20))
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH LD_LIBRARY_PATH
python3 -m venv venv
PATH=$work/venv/bin:$PATH
pip install --quiet --no-compile -c "$root/test/requirements.txt" "$wheel"
prefix=$(python -c 'import jitfuse; print(jitfuse.install_prefix())')

libraries=$(ldd "$prefix"/*.so "$prefix"/lib/*.so "$prefix/bin/jitfuse")
if grep ' => ' <<<"$libraries" | grep -vE "=> $work/|^\s*lib(c|m|dl|rt|pthread)\.so"; then
    echo "the wheel needs those libraries of the system" >&2
    exit 1
fi
grep -q LLVM "$prefix"-*.dist-info/licenses/bundled/libllvm*

# The README's Python blocks that need only NumPy, and its commands.
ln -s "$root/test" test
python - "$root/README.md" <<'END'
import re, sys
scope = {}
for block in re.findall(r"^```python\n(.*?)^```", open(sys.argv[1]).read(), re.DOTALL | re.MULTILINE):
    if not re.match(r"# \S+\.jit\n", block) and not re.search(r"\b(torch|onnxruntime)\b", block):
        exec(block, scope)
assert "jitfuse" in scope
END
"$root/test/command/run_transcript.sh" "$root/README.md"

cp "$here/CMakeLists.txt" "$root/examples/quickstart.c" "$root/test/command/every_size.c" .
cmake -B build -DCMAKE_PREFIX_PATH="$prefix" -DLANGUAGES=c -DLIBRARIES=jitfuse -DRUNTIMES=runtime --log-level=WARNING
cmake --build build
build/host_c_jitfuse
printf 'def f(x: f32[N]):\n    return sin(x)\n' >f.jit
jitfuse compile f.jit --dim N=9 -o f.jitfuse
build/every_size_runtime f.jitfuse 9 9

pip install --quiet --no-compile --no-deps -c "$root/test/requirements.txt" onnxruntime
python - <<'END'
import jitfuse, numpy as np, onnxruntime
for _ in range(2):
    session = onnxruntime.InferenceSession("test/data/gate.onnx", jitfuse.onnxruntime_options(fuse=True), enable_fallback=False)
    y = session.run(None, {"x": np.ones((2, 3, 4), np.float32), "bias": np.ones(4, np.float32)})[0]
    assert (y == 1).all() and session.get_providers()[0] == "JitfuseExecutionProvider"
assert jitfuse.counter("kernels_compiled") > 0
END
