find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)

lockstep_library(checkpoint lockstep_ops CURL::libcurl OpenSSL::Crypto)
