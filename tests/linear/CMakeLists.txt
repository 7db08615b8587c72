lockstep_test(linear lockstep_ops)
lockstep_compile_apart(matrices.cc -O2)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE emulated_avx512.cc PROPERTY HEADER_FILE_ONLY ON)
else()
  lockstep_compile_apart(emulated_avx512.cc -mavx2 -mfma -mf16c -Wno-psabi)
endif()
