# All but main, so that tests can call it.
file(GLOB sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/bench/*.c)
list(FILTER sources EXCLUDE REGEX "/start\\.c$")
add_library(jitfuse_tools STATIC ${sources})
target_link_libraries(jitfuse_tools PUBLIC jitfuse_jit)
target_compile_options(jitfuse_tools PRIVATE -fno-lto) # as in layers.cmake

add_executable(jitfuse_command start.c)
target_include_directories(jitfuse_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(jitfuse_command $<IF:$<BOOL:${SKBUILD}>,jitfuse::jitfuse,jitfuse_tools>)
set_target_properties(jitfuse_command PROPERTIES OUTPUT_NAME jitfuse RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS jitfuse_command)
