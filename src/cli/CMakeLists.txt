find_package(CLI11 REQUIRED)

add_subdirectory(check)
add_subdirectory(bench)

file(GLOB sources CONFIGURE_DEPENDS *.cc *.h flags/*.cc flags/*.h)
add_executable(lockstep ${sources})
set_target_properties(lockstep PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(lockstep PRIVATE lockstep_bench lockstep_check CLI11::CLI11)
target_compile_definitions(lockstep PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
# This code runs once, and CLI11 compiles in a third of the time unoptimised.
target_compile_options(lockstep PRIVATE -O0)
