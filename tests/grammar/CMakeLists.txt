lockstep_test(grammar lockstep_grammar)

# test_outputs.py runs it.
add_executable(grammar_walk walk/main.cc outputs.cc)
target_link_libraries(grammar_walk PRIVATE lockstep_grammar lockstep_test_support)
