lockstep_library(text lockstep_base PkgConfig::lockstep_pcre2 PkgConfig::lockstep_utf8proc)
