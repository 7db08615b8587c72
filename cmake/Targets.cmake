# lockstep_library(NAME DEPENDENCY...): every source below this folder, as lockstep_NAME.
function(lockstep_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc *.h)
  add_library(lockstep_${name} STATIC ${sources})
  set_target_properties(lockstep_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(lockstep_${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
  target_link_libraries(lockstep_${name} PUBLIC ${ARGN})
endfunction()

# lockstep_test(NAME DEPENDENCY...): every source in this folder, as the program NAME_test.
# Tests compile three times faster unoptimised. A source with loops that need speed can be given -O2
# as its COMPILE_OPTIONS, which also keeps it out of the unity build.
function(lockstep_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE lockstep_test_support GTest::gmock_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# lockstep_borrow(TARGET SOURCE...): adds sources of other folders. Their private names may clash
# with the target's, so a unity build leaves them out.
function(lockstep_borrow target)
  target_sources(${target} PRIVATE ${ARGN})
  set_property(SOURCE ${ARGN} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
