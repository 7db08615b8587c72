add_executable(chat chat.cc)
target_link_libraries(chat PRIVATE lockstep::lockstep)
