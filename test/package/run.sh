#!/usr/bin/env bash
# usage: run.sh BUILD_FOLDER LIBDIR QUICKSTART_OUTPUT CBLAS_LIBRARY
# Installs the build, and uses it from outside as C and C++, by CMake and by pkg-config. Then runs the manual's examples.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) root=$here/../..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$1" --prefix "$work/prefix" >/dev/null
cd "$work"
prefix/bin/jitfuse --version
cp "$here/CMakeLists.txt" "$root/examples/quickstart.c" "$root/test/command/every_size.c" .
cp quickstart.c quickstart.cpp

cmake -B build -DCMAKE_PREFIX_PATH="$work/prefix" --log-level=WARNING
cmake --build build

export PKG_CONFIG_PATH=$work/prefix/$2/pkgconfig LD_LIBRARY_PATH=$work/prefix/$2
read -ra shared <<<"$(pkg-config --cflags --libs jitfuse)"
read -ra static <<<"$(pkg-config --cflags --libs --static jitfuse)"
strict=(-Wall -Wextra -Wpedantic -Werror)
cc -std=c99 "${strict[@]}" quickstart.c "${shared[@]}" -o build/host_c_pkgconfig
c++ -std=c++11 "${strict[@]}" quickstart.cpp "${shared[@]}" -o build/host_cpp_pkgconfig
cc quickstart.c "${static[@]/#-ljitfuse/-l:libjitfuse.a}" -o build/host_c_static_pkgconfig
for host in build/host_*; do
    diff <("$host") - <<<"$3"
done

read -ra runtime <<<"$(pkg-config --cflags --libs jitfuse_runtime)"
cc every_size.c "${runtime[@]}" -o build/every_size_pkgconfig
(($(stat -L -c %s "prefix/$2/libjitfuse_runtime.so") < 2 << 20))
printf 'def f(x: f32[N]):\n    return sin(x)\n' >f.jit
prefix/bin/jitfuse compile f.jit --dim N=9 -o f.jitfuse
for host in build/every_size_*; do
    [[ $(ldd "$host") != *LLVM* ]]
    "$host" f.jitfuse 9 9
done

# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```c$/,/^```$/{/^```/!p}' "$root/docs/embedding.md" >blocks.inc
sed -n '/^static .*{$/,/^}$/p' blocks.inc >functions.inc
sed '/^static .*{$/,/^}$/d' blocks.inc >manual.inc
cc "${strict[@]}" -I. -DFUNCTIONS='"functions.inc"' -DMANUAL='"manual.inc"' "$here/manual.c" "${shared[@]}" "$4" -lm -o manual
./manual

# shellcheck disable=SC2016
sed -n '/^```c$/,/^```$/{/^```/!p}' "$root/docs/saved-programs.md" >saved.c
cc -std=c99 "${strict[@]}" saved.c "${runtime[@]}" -o saved
printf 'def rows(x: f32[2, N]):\n    return softmax(x, axis=1)\n' >rows.jit
prefix/bin/jitfuse compile rows.jit --dim N=4 -o rows.jitfuse
diff <(./saved) - <<<0.25
