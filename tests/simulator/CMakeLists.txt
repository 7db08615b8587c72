add_executable(simulate main.cc scenario.cc simulation.cc)
target_link_libraries(simulate PRIVATE lockstep_engine_harness)
add_test(NAME simulator COMMAND simulate)
