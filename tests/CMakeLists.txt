include(${PROJECT_SOURCE_DIR}/cmake/Tests.cmake)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

# Every program that the Python tests start.
add_custom_target(pytest_programs)
add_dependencies(pytest_programs lockstep lockstep_emulated chat grammar_walk library_test)
# `./run test NAME` builds the target NAME_test.
add_custom_target(simulator_test)
add_dependencies(simulator_test simulate)
