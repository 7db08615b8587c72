lockstep_test(jinja lockstep_text OpenSSL::Crypto)
