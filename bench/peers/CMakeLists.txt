add_library(machine_limits MODULE EXCLUDE_FROM_ALL machine_limits.c)
set_target_properties(machine_limits PROPERTIES C_VISIBILITY_PRESET default)
target_compile_options(machine_limits PRIVATE -march=native -ffp-contract=fast -fopenmp)
target_link_options(machine_limits PRIVATE -fopenmp)
