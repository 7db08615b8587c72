find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

lockstep_library(checkpoint lockstep_ops CURL::libcurl OpenSSL::Crypto PkgConfig::xxhash)
