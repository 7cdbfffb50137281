# A user's project, which run.sh copies out of the checkout and builds against the installed package.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES C CXX)
find_package(jitfuse 0.1 REQUIRED)

foreach(language c cpp)
  foreach(library jitfuse static)
    add_executable(host_${language}_${library} quickstart.${language})
    target_link_libraries(host_${language}_${library} jitfuse::${library})
  endforeach()
endforeach()
