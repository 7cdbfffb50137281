pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC jitfuse_lib PkgConfig::CHECK)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Each FOLDER/NAME_test.c is one program, linked with that layer alone: the tests of lib run without LLVM.
foreach(layer lib codegen jit tools)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*_test.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} test_support jitfuse_${layer})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endforeach()

if(CMAKE_CROSSCOMPILING)
  target_compile_definitions(test_support PUBLIC UNDER_QEMU)
  # qemu translates LLVM anew in each process, so the many cases of these programs share one.
  set_property(TEST pitfalls_test random_graph_test run_test schedule_test small_weights_test workloads_test PROPERTY ENVIRONMENT CK_FORK=no)
endif()

set(onnx_cases ${PROJECT_BINARY_DIR}/onnx-cases) # written by `./dev onnx-cases`, which `./dev test` runs
target_compile_definitions(onnx_cases_test PRIVATE ONNX_CASES="${onnx_cases}")

target_include_directories(saved_test PRIVATE ${PROJECT_BINARY_DIR}/generated)

target_compile_definitions(locale_test PRIVATE LOCALE_DIR="${CMAKE_CURRENT_BINARY_DIR}")
add_test(NAME make_locale COMMAND localedef -i de_DE -f ISO-8859-15 ${CMAKE_CURRENT_BINARY_DIR}/de_DE)
set_property(TEST make_locale PROPERTY FIXTURES_SETUP locale)
set_property(TEST locale_test PROPERTY FIXTURES_REQUIRED locale)

add_test(NAME layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers.sh ${PROJECT_SOURCE_DIR})

add_subdirectory(command)
add_subdirectory(fuzz)

find_library(CBLAS_LIBRARY NAMES cblas blas REQUIRED)
target_link_libraries(host_op_test ${CBLAS_LIBRARY})

# The examples' expected values are NumPy's.
set(quickstart_output "-0.0155 -0.1587 0.3457 0.3457 1.9545 3.4992")
add_test(NAME quickstart COMMAND quickstart)
add_test(NAME decode COMMAND decode)
add_test(NAME executors COMMAND executors)
add_test(NAME small_weights COMMAND small_weights)
set_tests_properties(quickstart PROPERTIES PASS_REGULAR_EXPRESSION "^${quickstart_output}\n$")
set_tests_properties(decode PROPERTIES PASS_REGULAR_EXPRESSION "gives -2.49 2.77 1.31 .*, 0 while decoding\n$")
set_tests_properties(small_weights PROPERTIES PASS_REGULAR_EXPRESSION
                     "^Q8_0 -58.00 198.00 342.00 853.50\nQ8_0 -58.00 198.00 342.00 853.50\nQ4_0 40.00 20.50 -110.50 -16.50\nQ4_0 40.00 20.50 -110.50 -16.50\nNF4 -1.82 2.02 -2.36 -0.46\nNF4 -1.82 2.02 -2.36 -0.46\n$")
set_tests_properties(executors PROPERTIES PASS_REGULAR_EXPRESSION
                     "reads x bias\n  writes hidden\n  computes add gelu_tanh\n  calls add_gelu_for_hidden_.*writes scores.*LLVM IR\n$")
if(NOT JITFUSE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/run.sh ${PROJECT_BINARY_DIR}
                                ${CMAKE_INSTALL_LIBDIR} ${quickstart_output} ${CBLAS_LIBRARY})
endif()
