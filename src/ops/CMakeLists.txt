lockstep_library(ops lockstep_base)

# The CUDA back end is a library of its own.
get_target_property(sources lockstep_ops SOURCES)
list(FILTER sources EXCLUDE REGEX /src/ops/cuda/)
set_property(TARGET lockstep_ops PROPERTY SOURCES ${sources})
add_subdirectory(cuda)

# Narrowing keys and values is left to the vectoriser.
set_property(SOURCE cpu/tiled_cache.cc APPEND PROPERTY COMPILE_OPTIONS -O3)

# A source named *_ISA.cc is compiled for that instruction set, and only on its architecture.
set(avx2 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
set(avx512vnni ${avx512} -mavx512vnni)
set(avx512bf16 ${avx512vnni} -mavx512bf16)
set(neon -march=armv8-a)
set(neondot -march=armv8.2-a+dotprod)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(native neon neondot)
else()
  set(native avx2 avx512 avx512vnni avx512bf16)
endif()

foreach(isa avx2 avx512 avx512vnni avx512bf16 neon neondot)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_${isa}.cc)
  if(isa IN_LIST native)
    set_property(SOURCE ${sources} APPEND PROPERTY COMPILE_OPTIONS -O3 ${${isa}})
  else()
    set_property(SOURCE ${sources} PROPERTY HEADER_FILE_ONLY ON)
  endif()
endforeach()
