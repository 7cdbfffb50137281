add_executable(accuracy accuracy.c exact.c ${PROJECT_SOURCE_DIR}/test/support/random.c)
target_link_libraries(accuracy jitfuse_codegen)
target_compile_options(accuracy PRIVATE -O3) # the sweep's loops over a block must be vectorized
if(JITFUSE_TESTS)
  add_test(NAME accuracy_sample COMMAND accuracy --samples 20000)
endif()
