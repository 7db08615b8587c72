include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

lockstep_library(grammar lockstep_ops lockstep_text)
target_link_libraries(lockstep_grammar PRIVATE xgrammar)
