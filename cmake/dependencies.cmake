find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(FFI REQUIRED IMPORTED_TARGET libffi)
pkg_check_modules(CPUINFO REQUIRED IMPORTED_TARGET libcpuinfo)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)
find_library(SLEEF_LIBRARY sleef REQUIRED)

# LLVM's own CMake package needs a C++ compiler, so ask llvm-config.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config REQUIRED)
foreach(question version includedir libdir bindir)
  execute_process(COMMAND ${LLVM_CONFIG} --${question} OUTPUT_VARIABLE LLVM_${question}
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
if(LLVM_version VERSION_LESS 19)
  message(FATAL_ERROR "${LLVM_CONFIG} is LLVM ${LLVM_version}; jitfuse needs 19 to 22. Set LLVM_CONFIG to choose one.")
endif()
if(JITFUSE_STATIC_LLVM)
  execute_process(COMMAND ${LLVM_CONFIG} --link-static --libfiles x86codegen aarch64codegen orctargetprocess
                  OUTPUT_VARIABLE LLVM_library OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(LLVM_library)
  # Nothing but a weak reference in codegen/announce.c asks for gdb's list.
  set(LLVM_needs -l:libstdc++.a -l:libz.a -l:libzstd.a -static-libgcc -Wl,--gc-sections,-u,__jit_debug_descriptor)
else()
  execute_process(COMMAND ${LLVM_CONFIG} --link-shared --libfiles OUTPUT_VARIABLE LLVM_library
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
if(CMAKE_CROSSCOMPILING) # llvm-config speaks for the host, whose headers and tools serve but whose library cannot
  get_filename_component(name ${LLVM_library} NAME)
  find_library(CROSS_LLVM_LIBRARY ${name} REQUIRED)
  set(LLVM_library ${CROSS_LLVM_LIBRARY})
endif()
add_library(llvm_c INTERFACE IMPORTED)
target_include_directories(llvm_c INTERFACE ${LLVM_includedir})
target_link_libraries(llvm_c INTERFACE ${LLVM_library} ${LLVM_needs})
