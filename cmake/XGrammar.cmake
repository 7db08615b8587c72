# The target `xgrammar`.

set(xgrammar ${LOCKSTEP_XGRAMMAR_SOURCE})

# The source is shared by all checkouts and is never changed. The files that the patches in
# xgrammar/ touch are copied, and compiled from the build folder. Each patch gives its reason.
set(patched_hot earley_parser.cc)
set(patched_cold compiled_grammar.cc grammar_functor.cc)
set(copies ${CMAKE_CURRENT_BINARY_DIR}/xgrammar)

find_program(LOCKSTEP_PATCH patch)
if(NOT LOCKSTEP_PATCH)
  message(FATAL_ERROR "Building XGrammar takes the program patch. Install the package of that name.")
endif()
file(MAKE_DIRECTORY ${copies}/cpp)
foreach(source ${patched_hot} ${patched_cold})
  file(READ ${xgrammar}/cpp/${source} text)
  file(WRITE ${copies}/cpp/${source} "${text}")
endforeach()
file(GLOB patches CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/xgrammar/*.patch)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${patches})
foreach(patch ${patches})
  execute_process(
    COMMAND ${LOCKSTEP_PATCH} --strip=1 --fuzz=0 --force --input=${patch}
    WORKING_DIRECTORY ${copies} RESULT_VARIABLE failed OUTPUT_VARIABLE report ERROR_VARIABLE report)
  if(failed)
    message(FATAL_ERROR "${patch} does not apply to the XGrammar in ${xgrammar}:\n${report}")
  endif()
endforeach()
# A file whose text is as before keeps its time, so configuring again compiles nothing.
foreach(source ${patched_hot} ${patched_cold})
  file(COPY_FILE ${copies}/cpp/${source} ${copies}/${source} ONLY_IF_DIFFERENT)
  set_source_files_properties(${copies}/${source} PROPERTIES INCLUDE_DIRECTORIES ${xgrammar}/cpp)
endforeach()
list(TRANSFORM patched_hot PREPEND ${copies}/)
list(TRANSFORM patched_cold PREPEND ${copies}/)

# Masks spend their time in the hot files. The cold ones run once for a constraint, and compile
# faster at -O1.
set(hot grammar_compiler.cc grammar_matcher.cc)
set(cold
    config.cc fsm.cc fsm_builder.cc grammar.cc grammar_builder.cc
    grammar_parser.cc grammar_printer.cc regex_converter.cc suffix_automata.cc testing.cc
    tokenizer_info.cc support/logging.cc support/recursion_guard.cc)
list(TRANSFORM hot PREPEND ${xgrammar}/cpp/)
list(TRANSFORM cold PREPEND ${xgrammar}/cpp/)

# The library is given only EBNF, so its other front ends, a third of its source, are left out.
set(omissions ${CMAKE_CURRENT_LIST_DIR}/xgrammar_omissions.cc)
set_source_files_properties(${omissions} PROPERTIES INCLUDE_DIRECTORIES ${xgrammar}/cpp)
set_source_files_properties(${patched_cold} ${omissions} PROPERTIES COMPILE_OPTIONS -O1)

# Nobody edits these, so they are always one translation unit.
list(TRANSFORM cold REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" cold ${cold})
set(joined ${copies}/cold.cc)
file(CONFIGURE OUTPUT ${joined} CONTENT "@cold@" @ONLY)
set_source_files_properties(${joined} PROPERTIES COMPILE_OPTIONS -O1)

add_library(xgrammar STATIC ${hot} ${patched_hot} ${joined} ${patched_cold} ${omissions})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 COMPILE_OPTIONS -w
                                          EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(xgrammar PUBLIC XGRAMMAR_ENABLE_CPPTRACE=0
                                           XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
foreach(folder include 3rdparty/picojson 3rdparty/dlpack/include)
  target_include_directories(xgrammar SYSTEM PUBLIC $<BUILD_INTERFACE:${xgrammar}/${folder}>)
endforeach()
