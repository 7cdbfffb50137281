cmake_minimum_required(VERSION 3.22)
project(jitfuse VERSION 0.1.0 LANGUAGES C)

option(JITFUSE_WERROR "Treat warnings as errors" OFF)
option(JITFUSE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(JITFUSE_PYTHON "Build the Python extension" OFF)
option(JITFUSE_STATIC_LLVM "Link LLVM and its C++ library in, as the wheel does" OFF)
set(JITFUSE_BUNDLED "" CACHE STRING "The Debian packages whose licences go into the wheel")
set(JITFUSE_ONNXRUNTIME "" CACHE PATH "A prefix with ONNX Runtime's headers, to build its plugin")
set(JITFUSE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2") # assertions stay: they are cheap, and a wrong kernel is not
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # LLVM is often outside the loader's path

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
  set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
endif()

add_compile_definitions(_GNU_SOURCE)
# The reference interpreter must round after every operation, as kernels do.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -ffp-contract=off)
if(JITFUSE_WERROR)
  add_compile_options(-Werror)
endif()
if(JITFUSE_SANITIZE)
  add_compile_options(-fsanitize=${JITFUSE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  # Clang's check of indirect calls reads the bytes before a function, and a kernel may start a mapping.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=function>)
  add_link_options(-fsanitize=${JITFUSE_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
include(cmake/libraries.cmake)

enable_testing()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
  add_subdirectory(tools)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(examples)
  add_subdirectory(bench/accuracy)
  add_subdirectory(bench/peers)
endif()

if(JITFUSE_PYTHON)
  add_subdirectory(bindings/python)
endif()

if(JITFUSE_ONNXRUNTIME)
  add_subdirectory(bindings/onnxruntime)
endif()

if(SKBUILD)
  include(cmake/wheel.cmake)
endif()

if(JITFUSE_TESTS)
  add_subdirectory(test)
endif()
