# Cross-builds for AArch64 and runs the tests under qemu. CMAKE_SYSROOT holds Debian's arm64 libraries, which
# `./dev test --arm` unpacks.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)

# Installing a BLAS would link it into the usual folder. Unpacking does not.
set(CMAKE_LIBRARY_PATH /usr/lib/aarch64-linux-gnu/blas)

# A CPU with nothing beyond ARMv8.0, so that a later instruction fails the tests.
# Check's timeouts are there to end a hang, and emulation is many times slower.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu neoverse-n1 -L ${CMAKE_SYSROOT} -E CK_TIMEOUT_MULTIPLIER=10)
