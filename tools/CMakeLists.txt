# All but main, so that tests can call it.
file(GLOB sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/bench/*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(jitfuse_tools STATIC ${sources})
target_link_libraries(jitfuse_tools PUBLIC jitfuse_jit)

add_executable(jitfuse_command main.c)
target_link_libraries(jitfuse_command jitfuse_tools)
set_target_properties(jitfuse_command PROPERTIES OUTPUT_NAME jitfuse RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS jitfuse_command)
