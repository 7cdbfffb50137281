# One self-contained file, which takes its API from the ONNX Runtime that loads it and so links none.
# In a wheel, it shares the library beside it.
find_path(headers onnxruntime_ep_c_api.h PATHS ${JITFUSE_ONNXRUNTIME} NO_DEFAULT_PATH NO_CACHE REQUIRED
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session)

add_library(jitfuse_onnxruntime MODULE claim.c convert.c model.c provider.c region.c scope.c)
set_target_properties(jitfuse_onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(jitfuse_onnxruntime SYSTEM PRIVATE ${headers})
target_link_libraries(jitfuse_onnxruntime PRIVATE jitfuse::$<IF:$<BOOL:${SKBUILD}>,jitfuse,static>)
# jitfuse's fork handlers outlive a dlclose.
target_link_options(jitfuse_onnxruntime PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
install(TARGETS jitfuse_onnxruntime DESTINATION ${CMAKE_INSTALL_LIBDIR})
