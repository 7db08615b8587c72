file(GLOB sources CONFIGURE_DEPENDS *.cc)
lockstep_cuda_architectures(architectures)
lockstep_kernels(objects ${CMAKE_CURRENT_BINARY_DIR} "${architectures}"
                 ${CMAKE_CURRENT_SOURCE_DIR}/instruments.cu)
add_executable(gpu_bench ${sources} ${objects})
target_link_libraries(gpu_bench PRIVATE lockstep_executor ${CMAKE_DL_LIBS})
# The kit takes an object for each source.
set_target_properties(gpu_bench PROPERTIES UNITY_BUILD OFF)

# What tools/gpu_kit/pack.py takes apart.
add_custom_target(gpu_kit_programs DEPENDS lockstep lockstep_emulated gpu_test gpu_bench)
