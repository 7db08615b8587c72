# What a user's program links. It sees include/ and nothing of src/.
file(GLOB sources CONFIGURE_DEPENDS *.cc *.h)
add_library(lockstep_public STATIC ${sources})
add_library(lockstep::lockstep ALIAS lockstep_public)
target_include_directories(lockstep_public PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(lockstep_public PUBLIC cxx_std_20)
target_link_libraries(lockstep_public PRIVATE lockstep_service)
