# Tests that run the jitfuse command: transcripts, FileCheck on dumps, and ONNX's own cases.
set(memory_cap 2097152)
if(JITFUSE_SANITIZE OR CMAKE_CROSSCOMPILING)
  set(memory_cap unlimited) # a sanitizer reserves terabytes of addresses, and an emulator needs its own
endif()

# The tests find the command on their path. In a cross build they find a script that starts it in the emulator.
set(command_folder ${PROJECT_BINARY_DIR})
if(CMAKE_CROSSCOMPILING)
  set(command_folder ${PROJECT_BINARY_DIR}/emulated)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT ${command_folder}/jitfuse
       CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:jitfuse_command>' \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()

function(command_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_property(TEST ${name} PROPERTY ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${LLVM_bindir}
                                                              PATH=path_list_prepend:${command_folder})
  set_property(TEST ${name} PROPERTY ENVIRONMENT MEMORY_CAP=${memory_cap} ONNX_CASES=${onnx_cases}
                                                 HOSTTYPE=${CMAKE_SYSTEM_PROCESSOR})
endfunction()

file(GLOB transcripts CONFIGURE_DEPENDS *.md ../../README.md ../../docs/architecture.md ../../docs/command.md ../../docs/text-format.md ../../docs/limits.md ../../docs/passes.md ../../docs/control-flow.md ../../docs/state.md ../../docs/weights.md)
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
