# lockstep_library(NAME DEPENDENCY...): every source below this folder, as lockstep_NAME.
function(lockstep_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.h)
  add_library(lockstep_${name} STATIC ${sources})
  set_target_properties(lockstep_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(lockstep_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_link_libraries(lockstep_${name} PUBLIC ${ARGN})
endfunction()

# lockstep_test(NAME DEPENDENCY...): every source in this folder, as the program NAME_test.
# Files named *_test.cc hold assertions and compile three times faster unoptimised; loops that
# need speed belong in the other files.
function(lockstep_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB assertions CONFIGURE_DEPENDS *_test.cc)
  set_property(SOURCE ${assertions} APPEND PROPERTY COMPILE_OPTIONS -O0)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE lockstep_test_support GTest::gmock_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
