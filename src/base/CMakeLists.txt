find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

lockstep_library(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_link_libraries(lockstep_base PRIVATE spdlog::spdlog)
