# The target `xgrammar`, from the source package that tools/setup.sh unpacks. Its path is the same
# for every checkout, so ccache compiles it once.

if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache $ENV{XDG_CACHE_HOME}/lockstep)
else()
  set(cache $ENV{HOME}/.cache/lockstep)
endif()
set(xgrammar ${cache}/xgrammar-0.2.9)
if(NOT EXISTS ${xgrammar}/include/xgrammar/xgrammar.h)
  message(FATAL_ERROR "XGrammar's source is not in ${xgrammar}. Run `./run build` to fetch it.")
endif()

# Masks spend their time in these. The others run once for a constraint, and compile faster at -O1.
set(hot earley_parser.cc grammar_compiler.cc grammar_matcher.cc)
set(cold
    compiled_grammar.cc config.cc fsm.cc fsm_builder.cc grammar.cc grammar_builder.cc
    grammar_functor.cc grammar_parser.cc grammar_printer.cc regex_converter.cc suffix_automata.cc
    testing.cc tokenizer_info.cc support/logging.cc support/recursion_guard.cc)
list(TRANSFORM hot PREPEND ${xgrammar}/cpp/)
list(TRANSFORM cold PREPEND ${xgrammar}/cpp/)
# The library is given only EBNF, so its other front ends, a third of its source, are left out.
list(APPEND cold ${CMAKE_CURRENT_LIST_DIR}/xgrammar_omissions.cc)
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -O1)

add_library(xgrammar STATIC ${hot} ${cold})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 COMPILE_OPTIONS -w
                                          EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(xgrammar PUBLIC XGRAMMAR_ENABLE_CPPTRACE=0
                                           XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
target_include_directories(xgrammar SYSTEM PUBLIC
    ${xgrammar}/include ${xgrammar}/3rdparty/picojson ${xgrammar}/3rdparty/dlpack/include)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/xgrammar_omissions.cc
                            PROPERTIES INCLUDE_DIRECTORIES ${xgrammar}/cpp)
