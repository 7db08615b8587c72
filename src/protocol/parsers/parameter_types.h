#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace lockstep {

// What a tool's schema lets one parameter be, besides a string. The XML format writes strings
// without quotes, so only the schema can tell 12 from "12".
struct ParameterType {
  bool null = false;
  bool boolean = false;
  bool integer = false;
  bool number = false;
  bool array = false;
  bool object = false;

  bool only_string() const { return *this == ParameterType{}; }
  bool operator==(const ParameterType&) const = default;

  // `text` as JSON: a value of one of these types if it spells one, in JSON or as Python's True,
  // False or None, and otherwise a string.
  std::string ToJson(std::string_view text) const;
};

// The types of the parameters of a request's tools.
class ParameterTypes {
 public:
  // `schema` may be any JSON; what makes no sense in it is passed over.
  void Add(std::string_view function, const Json& schema);

  bool Has(std::string_view function) const { return functions_.contains(function); }

  // What no schema describes is a string.
  ParameterType Find(std::string_view function, std::string_view parameter) const;

 private:
  struct Function {
    std::map<std::string, ParameterType, std::less<>> declared;
    ParameterType additional;
  };

  std::map<std::string, Function, std::less<>> functions_;
};

}  // namespace lockstep
