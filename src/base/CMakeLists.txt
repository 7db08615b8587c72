lockstep_library(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_link_libraries(lockstep_base PRIVATE spdlog::spdlog)
