lockstep_test(linear lockstep_ops)
set_property(SOURCE matrices.cc PROPERTY COMPILE_OPTIONS -O2)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE emulated_avx512.cc PROPERTY HEADER_FILE_ONLY ON)
else()
  set_property(SOURCE emulated_avx512.cc APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c -Wno-psabi)
endif()
