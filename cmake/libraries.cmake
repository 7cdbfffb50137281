# libjitfuse, shared (jitfuse::jitfuse) and static (jitfuse::static). Both hold one object: all layers and nanopb,
# linked together, with every name but the API's made local so that none can clash with a host's.
set(object ${PROJECT_BINARY_DIR}/jitfuse.o)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CMAKE_LINKER} -r -o ${object} --whole-archive $<TARGET_FILE:jitfuse_jit> $<TARGET_FILE:jitfuse_codegen>
          $<TARGET_FILE:jitfuse_lib> --no-whole-archive ${NANOPB_LIBRARY}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=jit_* ${object}
  DEPENDS jitfuse_jit jitfuse_codegen jitfuse_lib
  VERBATIM)
add_custom_target(jitfuse_object DEPENDS ${object}) # or the two libraries would race to make it

set(system_libraries ${LLVM_library} ${SLEEF_LIBRARY} ${FFI_LINK_LIBRARIES} ${XXHASH_LINK_LIBRARIES}
                     ${CPUINFO_LINK_LIBRARIES} -lm -pthread)

function(jitfuse_library target kind public_name)
  add_library(${target} ${kind} ${object})
  add_library(jitfuse::${public_name} ALIAS ${target})
  add_dependencies(${target} jitfuse_object)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME jitfuse EXPORT_NAME ${public_name} LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${system_libraries})
endfunction()

jitfuse_library(jitfuse_shared SHARED jitfuse)
jitfuse_library(jitfuse_static STATIC static)
set_target_properties(jitfuse_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
# The default engine's threads and the fork handlers outlive a dlclose.
target_link_options(jitfuse_shared PRIVATE LINKER:-z,nodelete)
# The linker would add names of its own, such as _end.
target_link_options(jitfuse_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
