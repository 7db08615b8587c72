lockstep_test(models lockstep_executor lockstep_engine_harness)
lockstep_borrow(models_test ../parallel/ranks.cc)
