#include "text/python_literal.h"

#include <algorithm>

#include "base/json.h"

namespace lockstep {
namespace {

void AppendPythonLiteral(const Json& value, std::string& out) {
  if (value.is_null()) {
    out += "None";
  } else if (value.is_boolean()) {
    out += value.get<bool>() ? "True" : "False";
  } else if (!value.is_structured()) {
    // Python reads numbers as JSON does, and so it does each escape that DumpJson writes.
    out += DumpJson(value);
  } else {
    out += value.is_array() ? '[' : '{';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) out += ", ";
      if (value.is_object()) out += DumpJson(item.key()) + ": ";
      AppendPythonLiteral(*item, out);
    }
    out += value.is_array() ? ']' : '}';
  }
}

}  // namespace

std::string PythonLiteral(const Json& value) {
  std::string out;
  AppendPythonLiteral(value, out);
  return out;
}

bool IsCallName(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, IsCallNameByte);
}

}  // namespace lockstep
