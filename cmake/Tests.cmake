# How tests are compiled: unoptimised, which is three times faster, and with precompiled headers.

find_package(GTest REQUIRED)

file(CONFIGURE OUTPUT test_headers.cc CONTENT "")
add_library(test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/test_headers.cc)
target_link_libraries(test_headers PRIVATE fmt::fmt nlohmann_json::nlohmann_json GTest::gmock)
target_compile_options(test_headers PRIVATE -O0)
# Clang rejects a precompiled header that ccache has kept from before a file was touched.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_precompile_headers(test_headers PRIVATE
      <algorithm> <chrono> <condition_variable> <deque> <filesystem> <future> <map> <random> <set>
      <span> <thread> <variant> <fmt/format.h> <gmock/gmock.h> <nlohmann/json.hpp>)
endif()

# lockstep_compile_as_tests(TARGET)
function(lockstep_compile_as_tests target)
  target_compile_options(${target} PRIVATE -O0)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_precompile_headers(${target} REUSE_FROM test_headers)
  endif()
endfunction()

# lockstep_test(NAME DEPENDENCY...): every source in this folder, as the program NAME_test.
function(lockstep_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  lockstep_compile_as_tests(${name}_test)
  target_link_libraries(${name}_test PRIVATE lockstep_test_support GTest::gmock_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# lockstep_compile_apart(SOURCE OPTION...): compiles a source of a test alone and with its own
# options, such as -O2 for loops that need speed.
function(lockstep_compile_apart source)
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}"
                              SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# lockstep_borrow(TARGET SOURCE...): adds sources of other folders. Their private names may clash
# with the target's, so a unity build leaves them out.
function(lockstep_borrow target)
  target_sources(${target} PRIVATE ${ARGN})
  set_property(SOURCE ${ARGN} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
