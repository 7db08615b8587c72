lockstep_library(checkpoint lockstep_parallel lockstep_text CURL::libcurl OpenSSL::Crypto
                 PkgConfig::lockstep_pcre2 PkgConfig::lockstep_xxhash)
