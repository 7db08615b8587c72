include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

lockstep_library(sampling lockstep_ops lockstep_text)
target_link_libraries(lockstep_sampling PRIVATE xgrammar)
