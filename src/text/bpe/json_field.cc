#include "text/bpe/json_field.h"

#include <algorithm>
#include <cstddef>

#include "base/error.h"
#include "base/json.h"
#include "base/python_json.h"

namespace lockstep::bpe {

void JsonField::Read(const std::filesystem::path& file,
                     const std::function<void(const JsonField&)>& visit) {
  Read(ReadPythonJsonFile(file), file.string(), visit);
}

void JsonField::Read(const Json& root, const std::string& origin,
                     const std::function<void(const JsonField&)>& visit) {
  const JsonField content(root, origin);
  if (!content.is_object()) content.Reject("must be an object");
  visit(content);
}

void JsonField::AllowOnly(std::initializer_list<std::string_view> keys) const {
  for (const JsonField& member : Members()) {
    if (std::ranges::find(keys, member.key()) == keys.end()) member.Unsupported();
  }
}

void JsonField::Reject(std::string_view problem) const {
  throw ConfigError("{} {}. Correct the file, or fetch it again.", Describe(), problem);
}

void JsonField::Unsupported(std::string_view remedy) const {
  throw ConfigError("{} is not supported. {}.", Describe(), remedy);
}

std::string JsonField::Describe() const {
  constexpr std::size_t kMaxQuoted = 80;
  const std::string path = Path();
  const std::string value = is_written() ? Dump() : "missing";
  return fmt::format("{}: {} ({}{})", *origin_, path.empty() ? "the content" : path,
                     value.substr(0, kMaxQuoted), value.size() > kMaxQuoted ? "..." : "");
}

std::vector<JsonField> StepsOf(const JsonField& stage, std::string_view key) {
  if (stage.IsNull()) return {};
  if (stage["type"].RequiredString() != "Sequence") return {stage};
  stage.AllowOnly({"type", key});

  // Each step is a pass over every text, and some make it longer.
  constexpr std::size_t kMaxSteps = 8;
  std::vector<JsonField> steps;
  for (const JsonField& element : stage[key].Required().Elements()) {
    for (const JsonField& step : StepsOf(element, key)) steps.push_back(step);
    if (steps.size() > kMaxSteps) stage.Reject(fmt::format("has more than {} steps", kMaxSteps));
  }
  return steps;
}

}  // namespace lockstep::bpe
