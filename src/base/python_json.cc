#include "base/python_json.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"

namespace lockstep {
namespace {

// The length of the string that opens `text`, with its quotes, or of all of it if that has no end.
std::size_t QuotedLength(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::string TagSpecialFloats(std::string_view rest) {
  constexpr std::array<std::string_view, 3> kWords{"Infinity", "-Infinity", "NaN"};
  std::string tagged;
  while (!rest.empty()) {
    const auto* word = std::ranges::find_if(kWords, [&](auto w) { return rest.starts_with(w); });
    if (word != kWords.end()) {
      tagged += fmt::format(R"({{"__float__":"{}"}})", *word);
      rest.remove_prefix(word->size());
      continue;
    }
    const std::size_t length = rest.starts_with('"') ? QuotedLength(rest) : 1;
    tagged += rest.substr(0, length);
    rest.remove_prefix(length);
  }
  return tagged;
}

}  // namespace

Json ReadPythonJsonFile(const std::filesystem::path& path) {
  const std::string text = TagSpecialFloats(ReadTextFile(path));
  try {
    return ParseJson(text);
  } catch (const Error& error) {
    throw ConfigError("{}: {}. Correct the file, or fetch it again.", path.string(), error.what());
  }
}

}  // namespace lockstep
