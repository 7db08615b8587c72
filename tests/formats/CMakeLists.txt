lockstep_test(formats lockstep_executor)
target_sources(formats_test PRIVATE ../models/harness.cc)
