# The builds of `./run sanitize` and `./run fuzz`. They need Clang.

set(LOCKSTEP_SANITIZE "" CACHE STRING "address (with undefined behaviour), thread, or nothing")
if(NOT LOCKSTEP_SANITIZE)
  return()
endif()

if(LOCKSTEP_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
elseif(LOCKSTEP_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "LOCKSTEP_SANITIZE is ${LOCKSTEP_SANITIZE}. Set it to address or thread.")
endif()
# The libraries' assertions are on too. They see what a sanitizer cannot, such as an empty optional.
set(CMAKE_CXX_FLAGS_RELEASE "-O0 -gline-tables-only -D_GLIBCXX_ASSERTIONS")
add_compile_options(${sanitizers} -fno-omit-frame-pointer -Wno-error)
add_link_options(${sanitizers})

# Instrumented code is slow to optimise, so only what takes the time of a run is optimised. Only
# the parsers guide the fuzzers.
function(lockstep_tune_sanitized_targets)
  set(parsers lockstep_base lockstep_checkpoint lockstep_text lockstep_grammar lockstep_protocol
              lockstep)
  set(busy lockstep_ops)
  if(LOCKSTEP_SANITIZE STREQUAL "address")
    list(APPEND busy ${parsers} xgrammar)
    foreach(target IN LISTS parsers ITEMS lockstep_executor lockstep_workers lockstep_models lockstep_server)
      target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
  endif()
  foreach(target IN LISTS busy)
    target_compile_options(${target} PRIVATE -O1)
  endforeach()

  # Kernels that this machine cannot run need only exist.
  file(READ /proc/cpuinfo processor)
  if(NOT processor MATCHES " avx512f ")
    file(GLOB_RECURSE unused ${PROJECT_SOURCE_DIR}/src/ops/*_avx512*.cc)
    set_property(SOURCE ${unused} TARGET_DIRECTORY lockstep_ops APPEND PROPERTY COMPILE_OPTIONS
                 -O0 -fno-sanitize=all)
  endif()
endfunction()
cmake_language(DEFER CALL lockstep_tune_sanitized_targets)
