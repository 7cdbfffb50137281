# A user's project, which the scripts here copy out of the checkout and build against the installed package.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES C CXX)
find_package(jitfuse 0.1 REQUIRED)

set(LANGUAGES c cpp CACHE STRING "")
set(LIBRARIES jitfuse static CACHE STRING "")
set(RUNTIMES runtime runtime_static CACHE STRING "")

foreach(language ${LANGUAGES})
  foreach(library ${LIBRARIES})
    add_executable(host_${language}_${library} quickstart.${language})
    target_link_libraries(host_${language}_${library} jitfuse::${library})
  endforeach()
endforeach()

foreach(library ${RUNTIMES})
  add_executable(every_size_${library} every_size.c)
  target_link_libraries(every_size_${library} jitfuse::${library})
endforeach()
