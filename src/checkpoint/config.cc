#include "checkpoint/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace lockstep {
namespace {

constexpr const char* kInner = "text_config";

const Json* Member(const Json& object, std::string_view key) {
  const auto found = object.find(std::string(key));
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

bool IsNumberIn(const Json& value, double min, double max) {
  return value.is_number() && value.get<double>() >= min && value.get<double>() <= max;
}

// Some tools write 8192 as 8192.0.
bool IsIntIn(const Json& value, int min, int max) {
  return IsNumberIn(value, min, max) && std::floor(value.get<double>()) == value.get<double>();
}

// Removes the spelling that readers prefer to `key`, which would hide an override of it.
void RemovePreferredSpelling(std::string_view key, Json& object) {
  constexpr auto kSpellings = std::to_array<std::pair<std::string_view, const char*>>({
      {"rope_parameters", "rope_scaling"},
      {"torch_dtype", "dtype"},
      {"num_local_experts", "num_experts"},
  });
  for (const auto& [spelling, preferred] : kSpellings) {
    if (key == spelling) object.erase(preferred);
  }
}

// The value that the language model reads for `key`, or null.
template <typename Document>
Document* TextMember(Document& document, const char* key) {
  if (const Json* inner = Member(document, kInner); inner && Member(*inner, key)) {
    return &document[kInner][key];
  }
  return Member(document, key) ? &document[key] : nullptr;
}

// RoPE's base and rotary share may be top-level keys, but readers prefer the values inside RoPE's
// own objects. So an override of either is copied into those objects, and a new "rope_scaling"
// inherits the values that it leaves out.
void SpreadRopeOverrides(const Json& overrides, Json& merged) {
  const auto settings = [&](const char* name) {
    Json* object = TextMember(merged, name);
    return object && object->is_object() && !object->empty() ? object : nullptr;
  };
  Json* parameters = settings("rope_parameters");
  Json* scaling = settings("rope_scaling");
  const bool inherits = parameters && scaling && TextMember(overrides, "rope_scaling");
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (const Json* given = TextMember(overrides, key)) {
      if (parameters) (*parameters)[key] = *given;
      if (scaling) (*scaling)[key] = *given;
    } else if (inherits && Member(*parameters, key) && !Member(*scaling, key)) {
      (*scaling)[key] = (*parameters)[key];
    }
  }
}

Json SortKeys(const Json& value) {
  if (!value.is_object()) return value;
  std::map<std::string, const Json*> members;
  for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) members[key] = &member;
  Json::object_t sorted;
  for (const auto& [key, member] : members) sorted.emplace_back(key, SortKeys(*member));
  return sorted;
}

}  // namespace

Config Config::Read(const std::filesystem::path& path) {
  return {ReadJsonFile(path), path.string()};
}

Config::Config(const Json& object, std::string origin)
    : document_(std::make_shared<const Json>(object)),
      origin_(std::move(origin)),
      scopes_{{.object = document_.get()}} {
  if (!object.is_object()) {
    throw ConfigError("{} must be a JSON object, but is {:.80}.", origin_, DumpJson(object));
  }
}

Config Config::Within(std::string_view key) const {
  Config inner = *this;
  if (const Entry entry = Find(key); entry.value) {
    if (!entry.value->is_object()) Refuse(key, "it must be an object");
    inner.scopes_.insert(inner.scopes_.begin(), {entry.value, entry.path + "."});
  }
  return inner;
}

std::optional<Config> Config::FindSection(std::string_view key) const {
  if (!Has(key)) return std::nullopt;
  Config section = Within(key);
  section.scopes_.resize(1);
  return section;
}

std::vector<std::pair<std::string, Config>> Config::FindSections(std::string_view key) const {
  const std::optional<Config> outer = FindSection(key);
  if (!outer) return {};
  const Scope& scope = outer->scopes_.front();
  std::vector<std::pair<std::string, Config>> sections;
  for (const auto& [name, value] : scope.object->get_ref<const Json::object_t&>()) {
    if (!value.is_object()) Refuse(key, "it must hold objects");
    sections.emplace_back(name, *outer).second.scopes_ = {{&value, scope.prefix + name + "."}};
  }
  return sections;
}

std::vector<Config> Config::FindSectionList(std::string_view key) const {
  std::vector<Config> sections;
  for (const Json* item : Items(key)) {
    if (!item->is_object()) Refuse(key, "it must hold objects");
    const std::string prefix = fmt::format("{}[{}].", Find(key).path, sections.size());
    sections.emplace_back(*this).scopes_ = {{item, prefix}};
  }
  return sections;
}

Config Config::Overridden(const Json& overrides) const {
  const Config checked = Config(overrides, "--hf-overrides").Within(kInner);
  if (overrides.empty()) return *this;
  Json merged = *document_;
  Json inner = Within(kInner).Has(kInner) ? merged[kInner] : Json::object();
  for (const auto& [key, value] : overrides.get_ref<const Json::object_t&>()) {
    if (value.is_null()) continue;
    RemovePreferredSpelling(key, merged);
    RemovePreferredSpelling(key, inner);
  }
  for (const auto& [key, value] : overrides.get_ref<const Json::object_t&>()) {
    merged[key] = value;
    if (inner.contains(key)) inner[key] = value;
  }
  if (checked.Has(kInner)) inner.update(overrides[kInner], /*merge_objects=*/true);
  if (!inner.empty()) merged[kInner] = std::move(inner);
  SpreadRopeOverrides(overrides, merged);
  return {merged, origin_ + " with --hf-overrides"};
}

std::string_view Config::Spelling(std::initializer_list<std::string_view> keys) const {
  for (const Scope& scope : scopes_) {
    for (const std::string_view key : keys) {
      if (Member(*scope.object, key)) return key;
    }
  }
  return *keys.begin();
}

bool Config::Has(std::string_view key) const { return Find(key).value != nullptr; }

bool Config::IsEmpty(std::string_view key) const {
  const Json* value = Find(key).value;
  return !value || value->empty();
}

bool Config::IsNull(std::string_view key) const {
  return !Has(key) && std::ranges::any_of(scopes_, [&](const Scope& scope) {
    return scope.object->contains(std::string(key));
  });
}

bool Config::IsText(std::string_view key, std::string_view text) const {
  const Json* value = Find(key).value;
  return value && value->is_string() && value->get_ref<const std::string&>() == text;
}

std::optional<bool> Config::FindFlag(std::string_view key) const {
  const Json* value = Find(key).value;
  if (!value) return std::nullopt;
  if (!value->is_boolean()) Refuse(key, "it must be true or false");
  return value->get<bool>();
}

std::optional<int> Config::FindInt(std::string_view key, int min, int max) const {
  const Json* value = Find(key).value;
  if (!value) return std::nullopt;
  if (!IsIntIn(*value, min, max)) {
    Refuse(key, fmt::format("it must be an integer from {} to {}", min, max));
  }
  return value->get<int>();
}

std::optional<double> Config::FindNumber(std::string_view key, double min, double max) const {
  const Json* value = Find(key).value;
  if (!value) return std::nullopt;
  if (!IsNumberIn(*value, min, max)) {
    Refuse(key, fmt::format("it must be a number from {:g} to {:g}", min, max));
  }
  return value->get<double>();
}

std::optional<std::string> Config::FindText(std::string_view key) const {
  const Json* value = Find(key).value;
  if (!value) return std::nullopt;
  if (!value->is_string()) Refuse(key, "it must be a string");
  return value->get<std::string>();
}

std::vector<int> Config::FindInts(std::string_view key, int min, int max) const {
  std::vector<int> values;
  for (const Json* item : Items(key)) {
    if (!IsIntIn(*item, min, max)) {
      Refuse(key, fmt::format("it must hold integers from {} to {}", min, max));
    }
    values.push_back(item->get<int>());
  }
  return values;
}

std::vector<std::string> Config::FindTexts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Json* item : Items(key)) {
    if (!item->is_string()) Refuse(key, "it must hold strings");
    values.push_back(item->get<std::string>());
  }
  return values;
}

int Config::Int(std::string_view key, int min, int max) const {
  Require(key);
  return *FindInt(key, min, max);
}

double Config::Number(std::string_view key, double min, double max) const {
  Require(key);
  return *FindNumber(key, min, max);
}

std::string Config::Text(std::string_view key) const {
  Require(key);
  return *FindText(key);
}

void Config::Refuse(std::string_view key, std::string_view objection) const {
  constexpr std::size_t kMaxQuoted = 120;
  const Entry entry = Find(key);
  const std::string value = entry.value ? DumpJson(*entry.value) : "missing";
  throw ConfigError("{}: \"{}\" is {:.{}}{}, but {}.", origin_, entry.path, value, kMaxQuoted,
                    value.size() > kMaxQuoted ? "..." : "", objection);
}

std::string Config::Dump() const { return DumpJson(SortKeys(*document_)); }

Config::Entry Config::Find(std::string_view key) const {
  for (const Scope& scope : scopes_) {
    if (const Json* value = Member(*scope.object, key)) {
      return {value, scope.prefix + std::string(key)};
    }
  }
  return {nullptr, scopes_.front().prefix + std::string(key)};
}

void Config::Require(std::string_view key) const {
  if (!Has(key)) Refuse(key, "it is required");
}

std::vector<const Json*> Config::Items(std::string_view key) const {
  const Json* value = Find(key).value;
  if (!value) return {};
  if (!value->is_array()) return {value};
  std::vector<const Json*> items;
  items.reserve(value->size());
  for (const Json& item : *value) items.push_back(&item);
  return items;
}

}  // namespace lockstep
