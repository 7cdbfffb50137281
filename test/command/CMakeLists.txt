# Tests that run the jitfuse command: transcripts, FileCheck on dumps, and ONNX's own cases.
set(memory_cap 2097152)
if(JITFUSE_SANITIZE OR CMAKE_CROSSCOMPILING)
  set(memory_cap unlimited) # a sanitizer reserves terabytes of addresses, and an emulator needs its own
endif()

foreach(library jit runtime)
  add_executable(every_size_${library} every_size.c)
  set_target_properties(every_size_${library} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
target_link_libraries(every_size_jit jitfuse::jitfuse)
target_link_libraries(every_size_runtime jitfuse::runtime)
add_executable(reseal reseal.c)
set_target_properties(reseal PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(reseal jitfuse_lib)

# The tests find these programs on their path. In a cross build they find scripts that start them in the emulator.
set(command_folder ${PROJECT_BINARY_DIR})
if(CMAKE_CROSSCOMPILING)
  set(command_folder ${PROJECT_BINARY_DIR}/emulated)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  foreach(name jitfuse every_size_jit every_size_runtime reseal)
    file(GENERATE OUTPUT ${command_folder}/${name}
         CONTENT "#!/bin/sh\nexec '${emulator}' '${PROJECT_BINARY_DIR}/${name}' \"$@\"\n"
         FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endif()

function(command_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${LLVM_bindir}
                                                              PATH=path_list_prepend:${command_folder})
  set_property(TEST ${name} PROPERTY ENVIRONMENT MEMORY_CAP=${memory_cap} ONNX_CASES=${onnx_cases}
                                                 HOSTTYPE=${CMAKE_SYSTEM_PROCESSOR})
endfunction()

file(GLOB transcripts CONFIGURE_DEPENDS *.md ../../README.md ../../docs/architecture.md ../../docs/command.md ../../docs/text-format.md ../../docs/limits.md ../../docs/passes.md ../../docs/control-flow.md ../../docs/gradients.md ../../docs/random.md ../../docs/state.md ../../docs/weights.md ../../docs/onnx.md ../../docs/saved-programs.md)
foreach(file ${transcripts})
  get_filename_component(name ${file} NAME)
  command_test(${name} ${CMAKE_CURRENT_SOURCE_DIR}/run_transcript.sh ${file})
endforeach()

file(GLOB_RECURSE dumps CONFIGURE_DEPENDS ../dumps/*.jit ../jit/*.jit)
foreach(file ${dumps})
  get_filename_component(name ${file} NAME)
  command_test(${name} ${CMAKE_CURRENT_SOURCE_DIR}/run_lines.sh ${file})
endforeach()

command_test(onnx_node_cases ${command_folder}/jitfuse check --skip ${PROJECT_SOURCE_DIR}/test/onnx_exceptions.txt
             --min-passed 1948 ${onnx_cases}) # all but the kinds that onnx_cases_test lets be refused
set_property(TEST onnx_node_cases PROPERTY COST 100) # the longest test starts first
