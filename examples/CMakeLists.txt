foreach(name quickstart decode executors small_weights)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} jitfuse::jitfuse Threads::Threads m)
endforeach()
