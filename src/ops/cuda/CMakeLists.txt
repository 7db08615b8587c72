# Only gpu.cc and the kernels see CUDA's headers. The tests compile those once more, against an
# emulation, and link them with the same objects of the rest.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(gpu|absent)\\.cc$")
add_library(lockstep_cuda_host OBJECT ${sources})
target_link_libraries(lockstep_cuda_host PUBLIC lockstep_ops)

add_library(lockstep_cuda_absent OBJECT absent.cc)
target_link_libraries(lockstep_cuda_absent PUBLIC lockstep_ops)

if(LOCKSTEP_NVCC)
  file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
  lockstep_cuda_architectures(architectures)
  lockstep_kernels(objects ${CMAKE_CURRENT_BINARY_DIR}/kernels "${architectures}" ${kernels})
  add_library(lockstep_cuda STATIC gpu.cc ${objects} $<TARGET_OBJECTS:lockstep_cuda_host>)
  # The static runtime looks for the driver only when it is asked for a GPU.
  target_link_libraries(lockstep_cuda PUBLIC lockstep_ops PRIVATE CUDA::cudart_static)

  lockstep_kernels(objects ${CMAKE_CURRENT_BINARY_DIR}/all "${LOCKSTEP_ALL_CUDA_ARCHITECTURES}"
                   ${kernels})
  add_custom_target(cuda_all_architectures DEPENDS ${objects})
else()
  add_library(lockstep_cuda STATIC $<TARGET_OBJECTS:lockstep_cuda_absent>)
  target_link_libraries(lockstep_cuda PUBLIC lockstep_ops)
  add_custom_target(cuda_all_architectures)
endif()
