lockstep_library(checkpoint lockstep_parallel CURL::libcurl OpenSSL::Crypto PkgConfig::lockstep_pcre2
                 PkgConfig::lockstep_xxhash)
