# Tests that run the jitfuse command: transcripts, FileCheck on dumps, and ONNX's own cases.
set(memory_cap 2097152)
if(JITFUSE_SANITIZE)
  set(memory_cap unlimited) # a sanitizer reserves terabytes of addresses
endif()

function(command_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${LLVM_bindir}
                                                              PATH=path_list_prepend:${PROJECT_BINARY_DIR})
  set_property(TEST ${name} PROPERTY ENVIRONMENT MEMORY_CAP=${memory_cap} ONNX_CASES=${onnx_cases})
endfunction()

file(GLOB transcripts CONFIGURE_DEPENDS *.md ../../README.md ../../docs/command.md ../../docs/text-format.md ../../docs/limits.md)
foreach(file ${transcripts})
  get_filename_component(name ${file} NAME)
  command_test(${name} ${CMAKE_CURRENT_SOURCE_DIR}/run_transcript.sh ${file})
endforeach()

file(GLOB dumps CONFIGURE_DEPENDS ../dumps/*.jit)
foreach(file ${dumps})
  get_filename_component(name ${file} NAME)
  command_test(${name} ${CMAKE_CURRENT_SOURCE_DIR}/run_lines.sh ${file})
endforeach()

command_test(onnx_node_cases $<TARGET_FILE:jitfuse_command> check --skip ${PROJECT_SOURCE_DIR}/test/onnx_exceptions.txt
             --min-passed 1266 ${onnx_cases})
set_property(TEST onnx_node_cases PROPERTY COST 100) # the longest test starts first
