lockstep_test(models lockstep_executor lockstep_engine_harness)
target_sources(models_test PRIVATE ../parallel/ranks.cc)
