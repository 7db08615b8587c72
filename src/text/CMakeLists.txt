lockstep_library(text lockstep_base PkgConfig::lockstep_pcre2 PkgConfig::lockstep_utf8proc)
target_link_libraries(lockstep_text PRIVATE OpenSSL::Crypto)
