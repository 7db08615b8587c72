find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

lockstep_library(checkpoint lockstep_parallel CURL::libcurl OpenSSL::Crypto PkgConfig::pcre2
                 PkgConfig::xxhash)
