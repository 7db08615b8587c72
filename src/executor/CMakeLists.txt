find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED)

lockstep_library(executor lockstep_cache lockstep_draft lockstep_models lockstep_sampling lockstep_parallel)
target_link_libraries(lockstep_executor PRIVATE Boost::headers OpenSSL::Crypto)
