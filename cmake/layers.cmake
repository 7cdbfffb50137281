# One layer of the compiler: every C file of a folder.
function(jitfuse_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/without_llvm\\.c$")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${name} PRIVATE -fno-lto) # libraries.cmake edits the symbols of real objects
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

jitfuse_layer(jitfuse_lib lib PkgConfig::FFI ${NANOPB_LIBRARY} Threads::Threads m)
target_include_directories(jitfuse_lib SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_property(SOURCE lib/base/digest.c PROPERTY COMPILE_OPTIONS -funroll-loops)
jitfuse_layer(jitfuse_codegen codegen jitfuse_lib llvm_c PkgConfig::CPUINFO ${SLEEF_LIBRARY})
jitfuse_layer(jitfuse_jit jit jitfuse_codegen)

# The kernels that any other build has left on disk, or in a saved program, must be ignored.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS codegen/*.[ch] jit/*.[ch] lib/*.[ch] lib/*.def)
list(JOIN library_sources "\n" lines)
file(CONFIGURE OUTPUT library_sources.txt CONTENT "${lines}" @ONLY)
add_custom_command(
  OUTPUT generated/build_digest.h
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=generated/build_digest.h -DSOURCES=library_sources.txt
          -DLLVM_VERSION=${LLVM_version} -P ${PROJECT_SOURCE_DIR}/cmake/build_digest.cmake
  DEPENDS ${library_sources} ${LLVM_library} cmake/build_digest.cmake)
add_custom_target(build_digest DEPENDS generated/build_digest.h)
add_dependencies(jitfuse_jit build_digest)
target_include_directories(jitfuse_jit PRIVATE ${PROJECT_BINARY_DIR}/generated)
set_property(SOURCE jit/api/engine.c PROPERTY COMPILE_DEFINITIONS JITFUSE_VERSION="${PROJECT_VERSION}")
