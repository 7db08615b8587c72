file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(engine_bench ${sources})
target_link_libraries(engine_bench PRIVATE lockstep_engine_harness lockstep_service lockstep_parsing)

if(LOCKSTEP_NVCC)
  add_subdirectory(gpu)
else()
  add_custom_target(gpu_kit_programs)
endif()
