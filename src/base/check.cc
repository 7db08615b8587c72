#include "base/check.h"

#include <cstdlib>

#include "base/log.h"
#include "base/log_output.h"

namespace lockstep {

void Abort(const char* file, int line, const char* condition, fmt::string_view format,
           fmt::format_args args) {
  WriteLogLine(fmt::format("{}:{}: CHECK({}) failed: {}\n", file, line, condition,
                           EscapeControls(fmt::vformat(format, args))));
  FlushLog();
  std::abort();
}

}  // namespace lockstep
