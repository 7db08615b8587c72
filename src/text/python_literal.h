#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace lockstep {

// `value` as a Python literal on one line. Its strings are in double quotes.
std::string PythonLiteral(const Json& value);

// Whether `byte` can be part of the name of a function or a keyword in a call that is written as in
// Python. Tools have names that Python would refuse, such as "get-time", so this allows '-', '.', a
// digit at the start and any character beyond ASCII.
constexpr bool IsCallNameByte(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '0' && byte <= '9') || byte == '_' || byte == '-' || byte == '.' ||
         static_cast<unsigned char>(byte) >= 0x80;
}

bool IsCallName(std::string_view name);

}  // namespace lockstep
