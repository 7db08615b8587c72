lockstep_test(library lockstep::lockstep lockstep_engine_harness lockstep_service)
# tests/api/test_scenario_42490.py runs these, with the rest of that report.
set_tests_properties(library PROPERTIES ENVIRONMENT GTEST_FILTER=-Vllm42490.*)

add_test(NAME example COMMAND chat ${PROJECT_SOURCE_DIR}/tests/fixtures/models/llama)
