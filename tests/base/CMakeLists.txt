lockstep_test(base lockstep_base)
