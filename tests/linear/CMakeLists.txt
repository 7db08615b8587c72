lockstep_test(linear lockstep_ops)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_property(SOURCE emulated_avx512.cc PROPERTY HEADER_FILE_ONLY ON)
else()
  set_property(SOURCE emulated_avx512.cc APPEND PROPERTY COMPILE_OPTIONS
               -O0 -mavx2 -mfma -mf16c -Wno-psabi)
endif()
