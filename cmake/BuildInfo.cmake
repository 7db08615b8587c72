# A script that runs with every build: writes the source OUTPUT, but only if it would change, so
# that a commit recompiles one line.

execute_process(COMMAND git --git-dir=.git describe --always --dirty --abbrev=12 --exclude=*
                WORKING_DIRECTORY ${ROOT} OUTPUT_VARIABLE commit
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if("${commit}" STREQUAL "")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
namespace lockstep {
const char* DescribeBuild() { return "commit ${commit}, ${TOOLCHAIN}"; }
}
]])
