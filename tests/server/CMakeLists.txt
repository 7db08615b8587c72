lockstep_test(server lockstep_server)
