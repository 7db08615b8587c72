lockstep_test(ops lockstep_ops)
lockstep_compile_apart(harness.cc -O2)
lockstep_compile_apart(reference.cc -O2)

# The AVX-512 kernels once more, on intrinsics that any x86-64 CPU can run.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_library(ops_emulated OBJECT ${PROJECT_SOURCE_DIR}/src/ops/cpu/kernels/kernels_avx512.cc)
  target_include_directories(ops_emulated PRIVATE emulated ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ops_emulated PRIVATE kAvx512VectorKernels=kEmulatedAvx512Kernels)
  target_compile_options(ops_emulated PRIVATE -O0 -Wno-psabi)
  target_link_libraries(ops_test PRIVATE ops_emulated)
endif()
