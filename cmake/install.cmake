include(CMakePackageConfigHelpers)

set(libraries jitfuse_shared jitfuse_runtime)
if(NOT SKBUILD)
  list(APPEND libraries jitfuse_static jitfuse_runtime_static)
endif()
install(TARGETS ${libraries} EXPORT jitfuse INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/jitfuse TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/jitfuse)
write_basic_package_version_file(jitfuse-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT jitfuse NAMESPACE jitfuse:: FILE jitfuse-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/jitfuse-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the .pc file, since `cmake --install --prefix` may put it anywhere.
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pkg_config name description)
  if(NOT SKBUILD) # only a static library needs them
    list(JOIN ${name}_needs " " private_libraries)
  endif()
  configure_file(cmake/jitfuse.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(jitfuse "Compiles tensor graphs to fused, vectorized CPU kernels")
install_pkg_config(jitfuse_runtime "Runs the programs that jitfuse has saved, without LLVM")
