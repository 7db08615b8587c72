lockstep_library(workers lockstep_executor)
target_link_libraries(lockstep_workers PRIVATE Boost::headers OpenSSL::Crypto)
