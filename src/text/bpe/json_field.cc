#include "text/bpe/json_field.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace lockstep::bpe {
namespace {

std::string Shorten(std::string_view text) {
  constexpr std::size_t kMaxLength = 80;
  return fmt::format("{}{}", text.substr(0, kMaxLength), text.size() > kMaxLength ? "..." : "");
}

// Fields do not carry their paths, because a vocabulary has too many. An error searches instead.
std::optional<std::string> PathTo(const Json* target, const Json& from) {
  if (target == &from) return "";
  if (!from.is_structured()) return std::nullopt;
  int index = 0;
  for (auto child = from.begin(); child != from.end(); ++child, ++index) {
    if (const auto rest = PathTo(target, *child)) {
      return from.is_array() ? fmt::format("[{}]{}", index, *rest)
                             : fmt::format(".{}{}", Shorten(child.key()), *rest);
    }
  }
  return std::nullopt;
}

}  // namespace

struct JsonField::Document {
  std::string name;
  Json root;
};

void JsonField::Read(const std::filesystem::path& file,
                     const std::function<void(const JsonField&)>& visit) {
  Read(ReadJsonFile(file), file.string(), visit);
}

void JsonField::Read(Json root, const std::string& origin,
                     const std::function<void(const JsonField&)>& visit) {
  const Document document{origin, std::move(root)};
  visit(JsonField(&document, nullptr, "", &document.root));
}

bool JsonField::IsNull() const { return !value_ || value_->is_null(); }
bool JsonField::IsString() const { return value_ && value_->is_string(); }
bool JsonField::IsArray() const { return value_ && value_->is_array(); }
bool JsonField::IsObject() const { return value_ && value_->is_object(); }
bool JsonField::IsZero() const {
  return value_ && value_->is_number() && value_->get<double>() == 0;
}

const std::string& JsonField::String() const {
  if (!IsString()) Reject("must be a string");
  return value_->get_ref<const std::string&>();
}

bool JsonField::BoolOr(bool if_null) const {
  if (IsNull()) return if_null;
  if (!value_->is_boolean()) Reject("must be true or false");
  return value_->get<bool>();
}

int JsonField::IntBelow(int limit) const {
  if (!value_ || !value_->is_number_unsigned() ||
      value_->get<std::uint64_t>() >= static_cast<std::uint64_t>(limit)) {
    Reject(fmt::format("must be a whole number below {}", limit));
  }
  return value_->get<int>();
}

JsonField JsonField::operator[](std::string_view key) const {
  if (!IsObject()) Reject("must be an object");
  for (const auto& [name, value] : value_->get_ref<const Json::object_t&>()) {
    if (name == key) return {document_, value_, name, &value};
  }
  return {document_, value_, key, nullptr};
}

std::vector<JsonField> JsonField::Elements() const {
  if (!IsArray()) Reject("must be a list");
  std::vector<JsonField> elements;
  elements.reserve(value_->size());
  for (const Json& value : *value_) elements.push_back({document_, value_, "", &value});
  return elements;
}

std::vector<JsonField> JsonField::Members() const {
  if (!IsObject()) Reject("must be an object");
  std::vector<JsonField> members;
  members.reserve(value_->size());
  for (const auto& [name, value] : value_->get_ref<const Json::object_t&>()) {
    members.push_back({document_, value_, name, &value});
  }
  return members;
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
  std::string path = *PathTo(value_ ? value_ : parent_, document_->root);
  if (!value_) path += "." + Shorten(key_);
  return fmt::format("{}: {} ({})", document_->name, path.empty() ? "the content" : path.substr(1),
                     value_ ? Shorten(DumpJson(*value_)) : "missing");
}

std::vector<JsonField> StepsOf(const JsonField& stage, std::string_view key) {
  if (stage.IsNull()) return {};
  if (stage["type"].String() != "Sequence") return {stage};
  stage.AllowOnly({"type", key});

  // Each step is a pass over every text, and some make it longer.
  constexpr std::size_t kMaxSteps = 8;
  std::vector<JsonField> steps;
  for (const JsonField& element : stage[key].Elements()) {
    for (const JsonField& step : StepsOf(element, key)) steps.push_back(step);
    if (steps.size() > kMaxSteps) stage.Reject(fmt::format("has more than {} steps", kMaxSteps));
  }
  return steps;
}

}  // namespace lockstep::bpe
