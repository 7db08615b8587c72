find_package(OpenSSL REQUIRED)

lockstep_test(jinja lockstep_text OpenSSL::Crypto)
