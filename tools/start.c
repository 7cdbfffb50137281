// The command's work is in a library, so that in the Python package it shares one copy of LLVM with everything else.
#include "tools/command.h"

int main(int argc, char **argv) { return jit_command_main(argc, argv); }
