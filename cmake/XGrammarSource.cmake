# Sets LOCKSTEP_XGRAMMAR_SOURCE, unless it is given, and fetches that source from pip's index if need
# be. Its path is the same for every checkout, so ccache compiles it once.

if(LOCKSTEP_XGRAMMAR_SOURCE)
  return()
endif()

set(version 0.2.9)
set(sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache $ENV{XDG_CACHE_HOME}/lockstep)
elseif(IS_DIRECTORY "$ENV{HOME}")
  set(cache $ENV{HOME}/.cache/lockstep)
else()
  set(cache ${PROJECT_BINARY_DIR})
endif()
set(LOCKSTEP_XGRAMMAR_SOURCE ${cache}/xgrammar-${version})

if(NOT EXISTS ${LOCKSTEP_XGRAMMAR_SOURCE})
  message(NOTICE "Fetching the source of XGrammar ${version}")
  find_program(Python3_EXECUTABLE python3)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/fetch_source.py xgrammar ${version}
            ${sha256} ${cache} LICENSE NOTICE cpp include 3rdparty/picojson 3rdparty/dlpack/include)
  if(NOT EXISTS ${LOCKSTEP_XGRAMMAR_SOURCE})
    message(FATAL_ERROR "Could not fetch XGrammar, which takes python3, python3-venv and a package "
                        "index. Without them, unpack xgrammar-${version}.tar.gz and give its "
                        "folder as -DLOCKSTEP_XGRAMMAR_SOURCE=FOLDER.")
  endif()
endif()
