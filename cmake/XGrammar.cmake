# The target `xgrammar`.

set(xgrammar ${LOCKSTEP_XGRAMMAR_SOURCE})

# xgrammar_mend(LIST SOURCE OLD NEW...): appends to LIST a copy of SOURCE with each OLD replaced.
function(xgrammar_mend list source)
  file(READ ${xgrammar}/cpp/${source} mended)
  foreach(new RANGE 3 ${ARGC} 2)
    math(EXPR old "${new} - 1")
    string(FIND "${mended}" "${ARGV${old}}" found)
    if(found EQUAL -1)
      message(FATAL_ERROR "XGrammar's ${source} does not contain: ${ARGV${old}}")
    endif()
    string(REPLACE "${ARGV${old}}" "${ARGV${new}}" mended "${mended}")
  endforeach()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/xgrammar/${source})
  file(CONFIGURE OUTPUT ${copy} CONTENT "@mended@" @ONLY)
  set_source_files_properties(${copy} PROPERTIES INCLUDE_DIRECTORIES ${xgrammar}/cpp)
  set(${list} ${${list}} ${copy} PARENT_SCOPE)
endfunction()

# Masks spend their time in these. The others run once for a constraint, and compile faster at -O1.
set(hot grammar_compiler.cc grammar_matcher.cc)
set(cold
    config.cc fsm.cc fsm_builder.cc grammar.cc grammar_builder.cc
    grammar_parser.cc grammar_printer.cc regex_converter.cc suffix_automata.cc testing.cc
    tokenizer_info.cc support/logging.cc support/recursion_guard.cc)
list(TRANSFORM hot PREPEND ${xgrammar}/cpp/)
list(TRANSFORM cold PREPEND ${xgrammar}/cpp/)

# A matcher keeps a table of all the grammar's states for each rule that it has entered, and a fork
# copies them: gigabytes, for a large grammar. Rules share no states, so one table serves them all.
#
# And nothing interrupts the parser, however ambiguous a grammar is. See grammar/time_limit.h.
set(complete "if (capture_recording_ && RuleNeedsCaptureEvent(state.rule_id)) {")
set(predict "bool right_recursion_to_root = false;")
xgrammar_mend(hot earley_parser.cc
    "fsm_state_flags_cache_[rule_id]" "fsm_state_flags_cache_[0]"
    "namespace xgrammar {" "namespace lockstep::grammar { void CheckTimeLimit(); } namespace xgrammar {"
    "${complete}" "lockstep::grammar::CheckTimeLimit(); ${complete}"
    "${predict}" "lockstep::grammar::CheckTimeLimit(); ${predict}")

# The first mask of each state searches the whole grammar for counted classes, which takes seconds
# over a thousand optional properties. The result concerns only a rule that is one class.
set(search "const auto counted_repetition_bodies = FindCountedRepetitionBodies(grammar);")
xgrammar_mend(mended_cold compiled_grammar.cc "${search}" "
  if (ByteSet bytes; cache->size() == 1 && cache->begin()->first.rule_id >= 0 &&
      !IsPlainCharacterClassRule(grammar, cache->begin()->first.rule_id, &bytes)) return;
  ${search}")

# The cache of masks that grammars share counts only their lists of tokens. Most list a token or two,
# so ever new grammars would take it to many times its budget. An entry itself takes about this much.
xgrammar_mend(mended_cold grammar_functor.cc
    "shard.current_cache_memory_size += " "shard.current_cache_memory_size += 512 + "
    "shard.current_cache_memory_size -= " "shard.current_cache_memory_size -= 512 + ")

# The library is given only EBNF, so its other front ends, a third of its source, are left out.
set(omissions ${CMAKE_CURRENT_LIST_DIR}/xgrammar_omissions.cc)
set_source_files_properties(${omissions} PROPERTIES INCLUDE_DIRECTORIES ${xgrammar}/cpp)
set_source_files_properties(${mended_cold} ${omissions} PROPERTIES COMPILE_OPTIONS -O1)

# Nobody edits these, so they are always one translation unit.
list(TRANSFORM cold REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" cold ${cold})
set(joined ${CMAKE_CURRENT_BINARY_DIR}/xgrammar/cold.cc)
file(CONFIGURE OUTPUT ${joined} CONTENT "@cold@" @ONLY)
set_source_files_properties(${joined} PROPERTIES COMPILE_OPTIONS -O1)

add_library(xgrammar STATIC ${hot} ${joined} ${mended_cold} ${omissions})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 COMPILE_OPTIONS -w
                                          EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(xgrammar PUBLIC XGRAMMAR_ENABLE_CPPTRACE=0
                                           XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
foreach(folder include 3rdparty/picojson 3rdparty/dlpack/include)
  target_include_directories(xgrammar SYSTEM PUBLIC $<BUILD_INTERFACE:${xgrammar}/${folder}>)
endforeach()
