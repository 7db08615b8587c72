lockstep_library(cache lockstep_base PkgConfig::lockstep_xxhash)
