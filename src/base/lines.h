#pragma once

#include <algorithm>
#include <string_view>

namespace lockstep {

// Takes the first line off `text`, whether LF, CRLF or CR ends it, and returns it without its end.
inline std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

inline constexpr std::string_view kBlanks = " \t\r\n";

// Without the blanks around it.
inline std::string_view Trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

}  // namespace lockstep
