#include "base/check.h"

#include <cstdio>
#include <cstdlib>

namespace lockstep {

void Abort(const char* file, int line, const char* condition, fmt::string_view format,
           fmt::format_args args) {
  fmt::print(stderr, "{}:{}: CHECK({}) failed: {}\n", file, line, condition,
             fmt::vformat(format, args));
  std::abort();
}

}  // namespace lockstep
