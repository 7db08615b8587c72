add_subdirectory(emulation)

# What holds on any GPU. It runs on the emulation, and from the GPU kit on a real one.
add_library(cuda_checks OBJECT kernels_test.cc latent_kernels_test.cc mma_attention_test.cc
                               mma_products_test.cc replies_test.cc steps_test.cc
                               tensor_core_replies_test.cc)
lockstep_borrow(cuda_checks ../parallel/ranks.cc)
target_link_libraries(cuda_checks PUBLIC lockstep_test_support lockstep_engine_harness
                                         GTest::gmock_main)
lockstep_compile_as_tests(cuda_checks)

# What only the emulation can tell.
add_executable(cuda_test emulated_cards.cc faulty_kernels.cu instructions_test.cc launches_test.cc
                         machine_test.cc mma_launches_test.cc probe_test.cc ranks_test.cc
                         real_weights_test.cc)
target_compile_options(cuda_test PRIVATE -O0)
set_source_files_properties(faulty_kernels.cu PROPERTIES LANGUAGE CXX
                            COMPILE_OPTIONS "${EMULATED_KERNEL_OPTIONS}")
target_include_directories(cuda_test BEFORE PRIVATE emulation/include)
target_link_libraries(cuda_test PRIVATE cuda_checks cuda_emulation)
lockstep_borrow(cuda_test ../models/harness.cc)
add_test(NAME cuda COMMAND cuda_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(gpu_test real_cards.cc)
target_link_libraries(gpu_test PRIVATE cuda_checks)

# The server once more, for tests/api/test_gpu.py.
get_target_property(libraries lockstep LINK_LIBRARIES)
add_executable(lockstep_emulated $<TARGET_OBJECTS:lockstep>)
target_link_libraries(lockstep_emulated PRIVATE cuda_emulation ${libraries})
