add_subdirectory(parsing)
add_subdirectory(check)
add_subdirectory(bench)

set(build_info ${CMAKE_CURRENT_BINARY_DIR}/build_info.cc)
set(toolchain "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, ${CMAKE_SYSTEM_PROCESSOR}")
add_custom_target(describe_build BYPRODUCTS ${build_info} COMMENT "Describing the build" VERBATIM
                  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${build_info}
                          "-DTOOLCHAIN=${toolchain}, ${CMAKE_BUILD_TYPE}"
                          -P ${PROJECT_SOURCE_DIR}/cmake/BuildInfo.cmake)
set_property(SOURCE ${build_info} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS *.cc *.h flags/*.cc flags/*.h)
add_executable(lockstep ${sources} ${build_info})
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(lockstep PRIVATE lockstep_server lockstep_bench lockstep_check lockstep_parsing)
target_compile_definitions(lockstep PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
# This code runs once, and compiles faster unoptimised.
target_compile_options(lockstep PRIVATE -O0)
