#include "checkpoint/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "base/check.h"
#include "base/error.h"
#include "base/json.h"
#include "base/python_json.h"

namespace lockstep {
namespace {

constexpr const char* kInner = "text_config";

const Json* Member(const Json& object, std::string_view key) {
  const auto found = object.find(std::string(key));
  return found == object.end() || found->is_null() ? nullptr : &*found;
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

// A type of layer that may have its own object within "rope_parameters".
struct RopeLayerType {
  const char* name;
  const char* theta_key;  // The top-level key for its base.
};

constexpr std::array kRopeLayerTypes{RopeLayerType{"full_attention", "rope_theta"},
                                     RopeLayerType{"sliding_attention", "rope_local_base_freq"}};

// Removes from each layer type's object the settings that would hide an override of a top-level
// key. Returns whether `parameters` has any such object.
bool UncoverLayerRopeOverrides(const Json& overrides, Json& parameters) {
  bool by_layer = false;
  for (const auto& [name, theta_key] : kRopeLayerTypes) {
    if (const Json* own = Member(parameters, name); own == nullptr || !own->is_object()) continue;
    by_layer = true;
    if (TextMember(overrides, theta_key)) parameters[name].erase("rope_theta");
    if (TextMember(overrides, "partial_rotary_factor")) {
      parameters[name].erase("partial_rotary_factor");
    }
  }
  return by_layer;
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
  const bool by_layer = parameters && UncoverLayerRopeOverrides(overrides, *parameters);
  const bool inherits = parameters && scaling && TextMember(overrides, "rope_scaling");
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (const Json* given = TextMember(overrides, key)) {
      if (parameters && !by_layer) (*parameters)[key] = *given;
      if (scaling) (*scaling)[key] = *given;
    } else if (inherits && Member(*parameters, key) && !Member(*scaling, key)) {
      (*scaling)[key] = (*parameters)[key];
    }
  }
}

// NVIDIA's multimodal checkpoints have their own name for the language model's config.
Json WithUsualInnerKey(Json document) {
  constexpr const char* kAlias = "llm_config";
  if (document.is_object() && Member(document, kAlias) && !Member(document, kInner)) {
    Json inner = std::move(document[kAlias]);
    document.erase(kAlias);
    document[kInner] = std::move(inner);
  }
  return document;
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

// A value of the document. It borrows from the Config that made it.
class Config::Setting : public JsonReader<Setting> {
 public:
  Setting(JsonCursor cursor, const std::string& origin)
      : JsonReader(std::move(cursor)), origin_(&origin) {}

  [[noreturn]] void Reject(std::string_view demand) const { Refuse(fmt::format("it {}", demand)); }

  [[noreturn]] void Refuse(std::string_view objection) const {
    constexpr std::size_t kMaxQuoted = 120;
    const std::string value = *this ? Dump() : "missing";
    throw ConfigError("{}: \"{}\" is {:.{}}{}, but {}.", *origin_, Path(), value, kMaxQuoted,
                      value.size() > kMaxQuoted ? "..." : "", objection);
  }

 private:
  const std::string* origin_;
};

Config Config::Read(const std::filesystem::path& path) {
  return {ReadPythonJsonFile(path), path.string()};
}

Config::Config(const Json& object, std::string origin)
    : document_(std::make_shared<const Json>(WithUsualInnerKey(object))),
      origin_(std::move(origin)),
      scopes_{JsonCursor(*document_)} {
  if (!object.is_object()) {
    throw ConfigError("{} must be a JSON object, but is {:.80}.", origin_, DumpJson(object));
  }
}

Config Config::Within(std::string_view key) const {
  Config inner = *this;
  if (const Setting section = Find(key)) {
    section.ExpectObject();
    inner.scopes_.insert(inner.scopes_.begin(), section);
  }
  return inner;
}

Config Config::WithDefaults(std::string_view defaults) const {
  CHECK(defaults_ == nullptr, "the config has defaults already");
  Config completed = *this;
  completed.defaults_ = std::make_shared<const Json>(ParseJson(defaults));
  completed.scopes_.emplace_back(*completed.defaults_);
  return completed;
}

std::vector<std::string> Config::Keys() const {
  std::vector<std::string> keys;
  for (const auto& member : scopes_.front().json().items()) keys.push_back(member.key());
  return keys;
}

std::optional<Config> Config::FindSection(std::string_view key) const {
  const Setting section = Find(key);
  section.ExpectObject();
  return section ? std::optional(ViewOf(section)) : std::nullopt;
}

std::vector<std::pair<std::string, Config>> Config::FindSections(std::string_view key) const {
  std::vector<std::pair<std::string, Config>> sections;
  for (const Setting& member : Find(key).Members()) {
    if (!member.is_object()) Refuse(key, "it must hold objects");
    sections.emplace_back(member.key(), ViewOf(member));
  }
  return sections;
}

std::vector<Config> Config::FindSectionList(std::string_view key) const {
  std::vector<Config> sections;
  for (const Setting& item : Items(key)) {
    if (!item.is_object()) Refuse(key, "it must hold objects");
    sections.push_back(ViewOf(item));
  }
  return sections;
}

Config Config::Overridden(const Json& overrides) const {
  const Config checked = Config(overrides, "--hf-overrides").Within(kInner);
  if (checked.document_->contains(kInner) && !overrides.contains(kInner)) {
    return Overridden(*checked.document_);  // The key had its other name.
  }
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
  for (const JsonCursor& scope : scopes_) {
    for (const std::string_view key : keys) {
      if (Member(scope.json(), key)) return key;
    }
  }
  return *keys.begin();
}

bool Config::Has(std::string_view key) const { return static_cast<bool>(Find(key)); }

bool Config::IsEmpty(std::string_view key) const {
  const Setting setting = Find(key);
  return !setting || setting.json().empty();
}

bool Config::IsNull(std::string_view key) const {
  return !Has(key) && std::ranges::any_of(scopes_, [&](const JsonCursor& scope) {
    return Setting(scope, origin_)[key].is_written();
  });
}

bool Config::IsText(std::string_view key, std::string_view text) const {
  const Setting setting = Find(key);
  return setting.is_string() && setting.String() == text;
}

std::optional<bool> Config::FindFlag(std::string_view key) const { return Find(key).Bool(); }

std::optional<int> Config::FindInt(std::string_view key, int min, int max) const {
  return Find(key).Int(min, max);
}

std::optional<double> Config::FindNumber(std::string_view key, double min, double max) const {
  return Find(key).Number(min, max);
}

std::optional<std::string> Config::FindText(std::string_view key) const {
  return std::optional<std::string>(Find(key).String());
}

std::vector<int> Config::FindInts(std::string_view key, int min, int max) const {
  std::vector<int> values;
  for (const Setting& item : Items(key)) {
    const std::optional<std::int64_t> value = item.AsInteger();
    if (!value || *value < min || *value > max) {
      Refuse(key, fmt::format("it must hold integers from {} to {}", min, max));
    }
    values.push_back(static_cast<int>(*value));
  }
  return values;
}

// If `max` is infinite, Python's Infinity counts as a number.
std::vector<double> Config::FindNumbers(std::string_view key, double min, double max) const {
  std::vector<double> values;
  for (const Setting& item : Items(key)) {
    const Json& value = item.json();
    if (std::isinf(max) && value == Json{{"__float__", "Infinity"}}) {
      values.push_back(max);
      continue;
    }
    if (!value.is_number() || value.get<double>() < min || value.get<double>() > max) {
      Refuse(key, fmt::format("it must hold numbers from {} to {}", min, max));
    }
    values.push_back(value.get<double>());
  }
  return values;
}

std::vector<std::string> Config::FindTexts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Setting& item : Items(key)) {
    if (!item.is_string()) Refuse(key, "it must hold strings");
    values.push_back(item.RequiredString());
  }
  return values;
}

int Config::Int(std::string_view key, int min, int max) const {
  return *Find(key).Required().Int(min, max);
}

double Config::Number(std::string_view key, double min, double max) const {
  return *Find(key).Required().Number(min, max);
}

std::string Config::Text(std::string_view key) const { return Find(key).RequiredString(); }

void Config::Refuse(std::string_view key, std::string_view objection) const {
  Find(key).Refuse(objection);
}

std::string Config::Dump() const { return DumpJson(SortKeys(*document_)); }

// A key that no scope has is missing from the innermost.
Config::Setting Config::Find(std::string_view key) const {
  for (const JsonCursor& scope : scopes_) {
    if (Setting setting = Setting(scope, origin_)[key]) return setting;
  }
  return Setting(scopes_.front(), origin_)[key];
}

std::vector<Config::Setting> Config::Items(std::string_view key) const {
  const Setting setting = Find(key);
  return setting && !setting.is_list() ? std::vector{setting} : setting.Elements();
}

Config Config::ViewOf(const JsonCursor& object) const {
  Config view = *this;
  view.scopes_ = {object};
  return view;
}

}  // namespace lockstep
