pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

lockstep_library(cache lockstep_base PkgConfig::xxhash)
