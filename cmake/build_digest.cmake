# Writes OUTPUT, a header with a digest of LLVM_VERSION and of the files listed in the file SOURCES.
file(STRINGS ${SOURCES} sources)
set(digests ${LLVM_VERSION})
foreach(source ${sources})
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest ${digests})
file(WRITE ${OUTPUT} "#define BUILD_DIGEST \"${digest}\"\n")
