cmake_minimum_required(VERSION 3.22)
project(lockstep VERSION 0.1.0 LANGUAGES CXX)

option(LOCKSTEP_TESTS "Build the tests and benchmarks" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Sanitize.cmake)
include(cmake/Targets.cmake)
include(cmake/Cuda.cmake)
include(cmake/Embed.cmake)
include(cmake/Dependencies.cmake)

lockstep_find_dependencies(missing)
if(missing)
  message(FATAL_ERROR "${missing}")
endif()
include(cmake/XGrammarSource.cmake)

# From the bottom up: a folder may include only those before it. tools/layers.py reads this list.
set(LOCKSTEP_LAYERS
    base ops parallel text checkpoint grammar cache models sampling draft executor workers engine
    protocol service server library cli)
foreach(layer IN LISTS LOCKSTEP_LAYERS)
  add_subdirectory(src/${layer})
endforeach()
# The kernels are compiled as they are measured, and the GPU kit takes an object for each source.
set_target_properties(lockstep_ops lockstep_cuda_host lockstep_cuda PROPERTIES UNITY_BUILD OFF)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
  if(SKBUILD)
    include(packaging/Wheel.cmake)
  else()
    include(packaging/Debian.cmake)
  endif()
endif()

if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
