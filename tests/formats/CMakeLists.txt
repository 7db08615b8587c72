lockstep_test(formats lockstep_executor)
lockstep_borrow(formats_test ../models/harness.cc)
