lockstep_library(parallel lockstep_cuda ${GLOO_LIBRARY})
target_link_libraries(lockstep_parallel PRIVATE OpenSSL::Crypto)
target_compile_options(lockstep_parallel PRIVATE -idirafter${CMAKE_CURRENT_SOURCE_DIR}/fallback)
