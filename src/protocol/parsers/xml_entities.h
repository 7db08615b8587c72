#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

// Replaces XML's five named entities and its numbered ones, in a text that arrives in pieces. Any
// other ampersand stays as it is.
class XmlEntityDecoder {
 public:
  // Returns the text that has become certain.
  std::string Take(std::string_view text);

  // Call this when the text ends.
  std::string Release() { return std::exchange(pending_, {}); }

 private:
  std::string pending_;  // What may be the start of an entity.
};

}  // namespace lockstep
