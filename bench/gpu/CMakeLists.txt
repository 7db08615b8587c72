add_executable(gpu_bench main.cc)
target_include_directories(gpu_bench PRIVATE ..)
target_link_libraries(gpu_bench PRIVATE lockstep_executor CUDA::cudart_static)

add_custom_target(gpu_bundle_programs DEPENDS lockstep gpu_test gpu_bench)
