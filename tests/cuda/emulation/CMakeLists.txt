find_library(BOOST_CONTEXT libboost_context.a REQUIRED)

# The back end's kernels and its one file of runtime calls, compiled for the host.
set(back_end ${PROJECT_SOURCE_DIR}/src/ops/cuda)
file(GLOB kernels CONFIGURE_DEPENDS ${back_end}/kernels/*.cu)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_emulation_objects OBJECT ${sources} ${kernels} ${back_end}/gpu.cc)
target_include_directories(cuda_emulation_objects BEFORE PRIVATE include)
target_link_libraries(cuda_emulation_objects PRIVATE lockstep_test_support)
# The GPU kit takes an object for each source.
set_target_properties(cuda_emulation_objects PROPERTIES UNITY_BUILD OFF)

# CUDA forgives the type punning of vector loads, but not their misalignment.
set(EMULATED_KERNEL_OPTIONS -O1 -fsanitize=address,alignment -fno-sanitize-recover=all
                            -fno-strict-aliasing -Wno-unknown-pragmas)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND EMULATED_KERNEL_OPTIONS -mfma)
endif()
set(EMULATED_KERNEL_OPTIONS ${EMULATED_KERNEL_OPTIONS} PARENT_SCOPE)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "${EMULATED_KERNEL_OPTIONS}")

# Objects come before libraries, so a program that links this gets none of the real back end.
add_library(cuda_emulation INTERFACE)
target_sources(cuda_emulation INTERFACE $<TARGET_OBJECTS:cuda_emulation_objects>
                                        $<TARGET_OBJECTS:lockstep_cuda_host>)
target_link_libraries(cuda_emulation INTERFACE lockstep_ops ${BOOST_CONTEXT})
target_link_options(cuda_emulation INTERFACE -fsanitize=address,alignment
                    LINKER:--export-dynamic-symbol=nccl*)
