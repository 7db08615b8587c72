lockstep_test(engine lockstep_engine_harness)
target_link_options(engine_test PRIVATE LINKER:--wrap=_Znwm)  # See memory_shortage.h.
