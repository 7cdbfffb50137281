# What `pip` installs: the folder jitfuse/ of the wheel is also an installation prefix, with bin/, include/ and lib/.
# Its libjitfuse.so holds the command too, and the extension and the plugin link to it, so there is one copy of LLVM.

# A wheel cannot hold links, so each library has one name.
foreach(library jitfuse_shared jitfuse_runtime)
  set_property(TARGET ${library} PROPERTY VERSION)
  set_property(TARGET ${library} PROPERTY SOVERSION)
endforeach()
set_target_properties(jitfuse_static jitfuse_runtime_static PROPERTIES EXCLUDE_FROM_ALL ON)

install(TARGETS jitfuse_python DESTINATION .)
install(PROGRAMS bindings/python/scripts/jitfuse DESTINATION ${SKBUILD_SCRIPTS_DIR})

# Debian's record of each package has its licence, or names one of the common ones.
foreach(package ${JITFUSE_BUNDLED})
  file(REAL_PATH /usr/share/doc/${package}/copyright record)
  install(FILES ${record} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled RENAME ${package})
  file(READ ${record} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[-A-Za-z0-9.]*[A-Za-z0-9]" common "${text}")
  foreach(name ${common})
    file(REAL_PATH ${name} licence)
    cmake_path(GET name FILENAME name)
    install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/common-licenses RENAME ${name} OPTIONAL)
  endforeach()
endforeach()
