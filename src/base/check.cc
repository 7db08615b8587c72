#include "base/check.h"

#include <cstdlib>

#include "base/log_form.h"
#include "base/log_output.h"

namespace lockstep {

void Abort(const char* file, int line, const char* condition, fmt::string_view format,
           fmt::format_args args) {
  LogBare({LogLevel::kError}, fmt::format("{}:{}: CHECK({}) failed: {}", file, line, condition,
                                          fmt::vformat(format, args)));
  FlushLog();
  std::abort();
}

}  // namespace lockstep
