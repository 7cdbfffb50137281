foreach(name quickstart decode executors)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} jitfuse::jitfuse Threads::Threads m)
endforeach()
