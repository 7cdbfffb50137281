# The libraries: libjitfuse, shared (jitfuse::jitfuse) and static (jitfuse::static), and libjitfuse_runtime
# (jitfuse::runtime and jitfuse::runtime_static). Each holds one object: the layers and nanopb, linked together, with
# every name but the API's made local so that none can clash with a host's.

# Takes all of the targets in the remaining arguments, and of codegen only the files that those need.
function(jitfuse_object name)
  set(object ${PROJECT_BINARY_DIR}/${name}.o)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_LINKER} -r -o ${object} --whole-archive ${archives} --no-whole-archive
            $<TARGET_FILE:jitfuse_codegen> ${NANOPB_LIBRARY}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=jit_* ${object}
    DEPENDS ${ARGN} jitfuse_codegen
    VERBATIM)
  add_custom_target(${name}_object DEPENDS ${object}) # or two libraries would race to make it
endfunction()

# It answers the one call into the code generator, so the linker takes none of the files that use LLVM.
add_library(jitfuse_without_llvm STATIC codegen/without_llvm.c)
target_link_libraries(jitfuse_without_llvm PRIVATE jitfuse_lib)
target_compile_options(jitfuse_without_llvm PRIVATE -fno-lto)

if(SKBUILD) # see wheel.cmake
  set(command jitfuse_tools)
endif()
jitfuse_object(jitfuse jitfuse_jit jitfuse_lib ${command})
jitfuse_object(jitfuse_runtime jitfuse_jit jitfuse_lib jitfuse_without_llvm)

set(jitfuse_runtime_needs ${SLEEF_LIBRARY} ${FFI_LINK_LIBRARIES} ${CPUINFO_LINK_LIBRARIES} -lm -pthread)
set(jitfuse_needs ${LLVM_library} ${LLVM_needs} ${jitfuse_runtime_needs})

function(jitfuse_library target name kind public_name)
  add_library(${target} ${kind} ${PROJECT_BINARY_DIR}/${name}.o)
  add_library(jitfuse::${public_name} ALIAS ${target})
  add_dependencies(${target} ${name}_object)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${public_name} LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${${name}_needs})
  if(kind STREQUAL SHARED)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
    # The default engine's threads and the fork handlers outlive a dlclose.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
    # The linker would add names of its own, such as _end.
    target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()
endfunction()

jitfuse_library(jitfuse_shared jitfuse SHARED jitfuse)
jitfuse_library(jitfuse_static jitfuse STATIC static)
jitfuse_library(jitfuse_runtime jitfuse_runtime SHARED runtime)
jitfuse_library(jitfuse_runtime_static jitfuse_runtime STATIC runtime_static)
