cmake_minimum_required(VERSION 3.22)
project(jitfuse VERSION 0.1.0 LANGUAGES C)

option(JITFUSE_WERROR "Treat warnings as errors" OFF)
option(JITFUSE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
set(JITFUSE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions stay: they are cheap, and a wrong kernel is not
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
# The reference interpreter must round after every operation, as kernels do.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -ffp-contract=off)
if(JITFUSE_WERROR)
  add_compile_options(-Werror)
endif()
if(JITFUSE_SANITIZE)
  add_compile_options(-fsanitize=${JITFUSE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${JITFUSE_SANITIZE})
endif()

include(cmake/dependencies.cmake)

# One layer of the compiler: every C file of a folder.
function(jitfuse_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

jitfuse_layer(jitfuse_lib lib PkgConfig::FFI PkgConfig::XXHASH ${NANOPB_LIBRARY} m)
jitfuse_layer(jitfuse_codegen codegen jitfuse_lib llvm_c ${SLEEF_LIBRARY})
jitfuse_layer(jitfuse_jit jit jitfuse_codegen Threads::Threads)

# The disk cache must ignore the kernels of any other build.
file(GLOB_RECURSE generator_sources CONFIGURE_DEPENDS codegen/*.[ch] lib/graph/*.[ch] lib/graph/*.def)
list(JOIN generator_sources "\n" lines)
file(CONFIGURE OUTPUT generator_sources.txt CONTENT "${lines}" @ONLY)
add_custom_command(
  OUTPUT generated/build_digest.h
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=generated/build_digest.h -DSOURCES=generator_sources.txt
          -DLLVM_VERSION=${LLVM_version} -P ${PROJECT_SOURCE_DIR}/cmake/build_digest.cmake
  DEPENDS ${generator_sources} ${LLVM_library})
target_sources(jitfuse_jit PRIVATE generated/build_digest.h)
target_include_directories(jitfuse_jit PRIVATE ${PROJECT_BINARY_DIR}/generated)
set_property(SOURCE jit/runtime/engine.c PROPERTY COMPILE_DEFINITIONS JITFUSE_VERSION="${PROJECT_VERSION}")

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tools)
  add_subdirectory(bench/accuracy)
  add_subdirectory(bench/peers)
endif()

if(JITFUSE_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
