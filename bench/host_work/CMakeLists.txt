# The back end, with idle_gpu.cc in place of its gpu.cc.
get_target_property(kernels lockstep_cuda SOURCES)
list(FILTER kernels INCLUDE REGEX "\\.cu\\.o$")
add_executable(host_work_bench main.cc idle_gpu.cc)
add_dependencies(host_work_bench lockstep_cuda)
target_link_libraries(host_work_bench PRIVATE lockstep_cuda_host ${kernels} CUDA::cudart_static)
