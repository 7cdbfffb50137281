# Writes OUTPUT, a header with LLVM_VERSION and a digest of the files listed in the file SOURCES.
file(STRINGS ${SOURCES} sources)
foreach(source ${sources})
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest ${digests})
file(WRITE ${OUTPUT} "#define BUILD_DIGEST \"${digest}\"\n#define BUILD_LLVM_VERSION \"${LLVM_VERSION}\"\n")
