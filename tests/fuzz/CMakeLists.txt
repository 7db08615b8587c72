# The flags are declared in the program's own sources, so its objects are linked, less main().
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/cli/main.cc TARGET_DIRECTORY lockstep
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set(program "$<FILTER:$<TARGET_OBJECTS:lockstep>,EXCLUDE,/main\\.cc\\.o$>")
get_target_property(libraries lockstep LINK_LIBRARIES)

# Every build compiles the targets and runs their seeds. Only `./run fuzz` needs libFuzzer.
add_library(fuzz_targets OBJECT files.cc http.cc launch.cc requests.cc)
target_link_libraries(fuzz_targets PUBLIC lockstep_test_support ${libraries})

add_executable(fuzz_test fuzz_test.cc ${program})
target_compile_options(fuzz_test PRIVATE -O0)
target_link_libraries(fuzz_test PRIVATE fuzz_targets GTest::gmock_main)
add_test(NAME fuzz COMMAND fuzz_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(LOCKSTEP_SANITIZE STREQUAL "address")
  add_executable(fuzzer main.cc ${program})
  # Of a template's copies the linker keeps the first, which should be an optimised one.
  target_link_libraries(fuzzer PRIVATE lockstep_protocol lockstep_grammar lockstep_text
                                       lockstep_checkpoint lockstep_base fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  target_compile_options(fuzzer PRIVATE -O1)
  target_compile_options(fuzz_targets PRIVATE -O1)
else()
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()
