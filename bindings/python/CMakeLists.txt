# In a build folder the extension holds the whole compiler. In a wheel it links to the library beside it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(jitfuse_python MODULE ${sources})
target_compile_definitions(jitfuse_python PRIVATE Py_LIMITED_API=0x030B0000)
target_compile_options(jitfuse_python PRIVATE -fno-plt) # a small call is mostly calls into Python's API
target_include_directories(jitfuse_python SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_link_libraries(jitfuse_python PRIVATE $<IF:$<BOOL:${SKBUILD}>,jitfuse::jitfuse,jitfuse_jit>)
# Another copy of jitfuse in the process, such as the ONNX Runtime plugin's, must not meet this one.
target_link_options(jitfuse_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(jitfuse_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so INSTALL_RPATH $ORIGIN/lib)

# The package as it is in the sources, with this extension, for PYTHONPATH=build/python.
file(GLOB modules CONFIGURE_DEPENDS jitfuse/__init__.py jitfuse/_[a-z]* jitfuse/torch)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/jitfuse)
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${PROJECT_BINARY_DIR}/python/jitfuse/${name} SYMBOLIC)
endforeach()
set_target_properties(jitfuse_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/jitfuse)

# PyTorch finds the backend through the metadata of an installed package.
set(metadata ${PROJECT_BINARY_DIR}/python/jitfuse-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: jitfuse\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\njitfuse = jitfuse.torch:backend\n")
