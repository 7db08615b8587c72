#include "cli/parsing/config_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <sstream>
#include <string_view>
#include <utility>

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "base/error.h"
#include "base/file.h"
#include "base/ids.h"
#include "base/json.h"
#include "base/lines.h"
#include "base/log.h"
#include "cli/parsing/arguments.h"
#include "cli/parsing/flag_values.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

// Aliases let a few lines stand for any number of values.
constexpr int kMaxValues = 100'000;
constexpr int kBytesPerValue = 256;  // A long text counts as several.

[[noreturn]] void Refuse(const YAML::Mark& mark, const std::string& why) {
  throw YAML::ParserException(mark, why);
}

// Returns the file's text with LF at the end of every line.
std::string ReadLines(const std::filesystem::path& path) {
  const std::string text = ReadTextFile(path);
  std::string lines;
  YAML::Mark mark;
  for (std::string_view rest = text; !rest.empty(); ++mark.line) {
    const std::string_view line = TakeLine(rest);
    if (!IsUtf8(line) || line.find('\0') != std::string_view::npos) {
      Refuse(mark, "this is not UTF-8 text. Save the file as UTF-8");
    }
    lines.append(line) += '\n';
  }
  return lines;
}

// Guesses at mistakes that are hard to see, since the YAML parser says only what it expected.
std::string_view LikelyCause(std::string_view text, const YAML::Mark& mark) {
  std::array<std::string_view, 2> lines;  // The fault often shows a line late.
  for (int i = 0; i <= mark.line; ++i) lines[i % 2] = TakeLine(text);
  for (const std::string_view line : lines) {
    if (line.starts_with("```")) return " Remove the lines of backticks.";
    if (line.find('\t') < line.find_first_not_of(" \t")) return " Indent with spaces, not tabs.";
    if (line.find("\xC2\xA0") != std::string_view::npos) {
      return " A no-break space is here or on the line before; type a plain one.";
    }
  }
  return "";
}

// Notes where a document's first value is, if it has one.
class FirstValue final : public YAML::EventHandler {
 public:
  std::optional<YAML::Mark> mark;

 private:
  using Mark = const YAML::Mark&;
  using Style = YAML::EmitterStyle::value;

  void Note(Mark at) { mark = mark.value_or(at); }
  void OnScalar(Mark at, Text /*tag*/, YAML::anchor_t /*anchor*/, Text /*value*/) override {
    Note(at);
  }
  void OnSequenceStart(Mark at, Text /*tag*/, YAML::anchor_t /*anchor*/, Style /*style*/) override {
    Note(at);
  }
  void OnMapStart(Mark at, Text /*tag*/, YAML::anchor_t /*anchor*/, Style /*style*/) override {
    Note(at);
  }
  void OnDocumentStart(Mark /*at*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark /*at*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(Mark /*at*/, YAML::anchor_t /*anchor*/) override {}
  void OnSequenceEnd() override {}
  void OnMapEnd() override {}
};

// YAML::Load stops silently after one document, and YAML::LoadAll never ends on some bad input.
YAML::Node LoadOnlyDocument(const std::string& text) {
  constexpr int kDocumentsToTry = 8;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (int i = 0; i < kDocumentsToTry; ++i) {
    FirstValue value;
    if (!parser.HandleNextDocument(value)) return YAML::Load(text);
    if (i > 0 && value.mark) {
      Refuse(*value.mark, "a second document begins. Remove the ---, or indent all keys alike");
    }
  }
  Refuse(YAML::Mark(), "this is not one YAML document");
}

bool IsUnquoted(const YAML::Node& node) { return node.IsScalar() && node.Tag() == "?"; }

// By YAML 1.1, as vLLM reads it: also yes, no, on and off, but not y and n.
std::optional<bool> TruthOf(const YAML::Node& node) {
  bool truth = false;
  if (!IsUnquoted(node) || node.Scalar().size() == 1) return std::nullopt;
  return YAML::convert<bool>::decode(node, truth) ? std::optional(truth) : std::nullopt;
}

std::string KeyOf(const YAML::Node& key) {
  if (!key.IsScalar()) Refuse(key.Mark(), "a key must be a name");
  if (key.Scalar() == "<<") Refuse(key.Mark(), "<< is not supported. Write the keys out");
  return key.Scalar();
}

Json ScalarToJson(const YAML::Node& node) {
  if (!IsUnquoted(node)) return node.Scalar();
  if (const auto truth = TruthOf(node)) return *truth;
  std::string digits = node.Scalar();
  if (digits.find_first_of("0123456789") <= 1) std::erase(digits, '_');
  if (const auto whole = ParseNumber<std::int64_t>(digits)) return *whole;
  const auto number = ParseNumber<double>(digits);
  return number && std::isfinite(*number) ? Json(*number) : Json(node.Scalar());
}

void CountValue(const YAML::Node& node, int depth, int& values) {
  values += 1 + (node.IsScalar() ? Count(node.Scalar()) / kBytesPerValue : 0);
  if (depth >= kMaxJsonDepth || values > kMaxValues) {
    Refuse(node.Mark(), "the value is too deep or too large");
  }
}

Json ToJson(const YAML::Node& node, int depth, int& values) {
  CountValue(node, depth, values);
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) return ScalarToJson(node);
  Json json = node.IsMap() ? Json::object() : Json::array();
  for (const auto& child : node) {
    if (node.IsMap()) {
      CountValue(child.first, depth, values);
      json[KeyOf(child.first)] = ToJson(child.second, depth + 1, values);
    } else {
      json.push_back(ToJson(child, depth + 1, values));
    }
  }
  return json;
}

ConfigEntry ReadEntry(const std::string& key, const YAML::Node& value, int& values) {
  const auto text_of = [&](const YAML::Node& node) {
    if (node.IsNull()) return std::string();
    return node.IsScalar() ? node.Scalar() : DumpJson(ToJson(node, 0, values));
  };
  ConfigEntry entry{.name = key.starts_with("--") ? key : "--" + key,
                    .unset = value.IsNull(),
                    .text = text_of(value),
                    .truth = TruthOf(value)};
  const std::size_t dot = std::min(entry.name.find('.'), entry.name.size());
  std::replace(entry.name.begin(), entry.name.begin() + dot, '_', '-');
  if (dot < entry.name.size() && entry.truth) entry.text = *entry.truth ? "true" : "false";
  if (value.IsSequence()) {
    entry.items.emplace();
    for (const auto& item : value) entry.items->push_back(text_of(item));
  }
  return entry;
}

// Replaces the entries with dotted keys by one for each of their flags, at the end.
void GatherDotted(std::vector<ConfigEntry>& entries) {
  std::vector<std::string> dotted;
  std::map<std::string, std::string> origins;
  std::erase_if(entries, [&](const ConfigEntry& entry) {
    const std::size_t dot = entry.name.find('.');
    if (dot == std::string::npos) return false;
    dotted.push_back(entry.name + "=" + (entry.unset ? "null" : entry.text));
    origins.emplace(entry.name.substr(0, dot), entry.origin);
    return true;
  });
  const NormalArguments normal = NormalizeArguments(dotted, [](Text name) { return name; });
  if (!normal.problems.empty()) throw ConfigError("{}", normal.problems.front());
  for (const std::string& whole : normal.arguments) {
    const std::string name = whole.substr(0, whole.find('='));
    entries.push_back(
        {.name = name, .origin = origins[name], .text = whole.substr(name.size() + 1)});
  }
}

}  // namespace

std::vector<ConfigEntry> ReadConfigFile(const std::filesystem::path& path) {
  const auto locate = [&](const YAML::Mark& mark) {
    return fmt::format("{}, line {}", path.string(), std::max(mark.line, 0) + 1);
  };
  std::string text;
  try {
    text = ReadLines(path);
    const YAML::Node root = LoadOnlyDocument(text);
    // A file that was cut to nothing would otherwise start a server without its key.
    if (root.IsNull()) throw ConfigError("{} holds no settings.", path.string());
    if (!root.IsMap()) {
      Refuse(root.Mark(), "each line must be a flag's name, a colon, a space and the value");
    }
    std::vector<ConfigEntry> entries;
    int values = 0;
    for (const auto& member : root) {
      for (const YAML::Node& part : {member.first, member.second}) CountValue(part, 0, values);
      ConfigEntry entry = ReadEntry(KeyOf(member.first), member.second, values);
      entry.origin = locate(member.first.Mark());
      if (std::ranges::count(entries, entry.name, &ConfigEntry::name) > 0) {
        LogWarning("{}: {} is given more than once; the last holds.", entry.origin, entry.name);
      }
      entries.push_back(std::move(entry));
    }
    GatherDotted(entries);
    return entries;
  } catch (const YAML::Exception& error) {
    throw ConfigError("{}: {}.{}", locate(error.mark), error.msg, LikelyCause(text, error.mark));
  }
}

}  // namespace lockstep
