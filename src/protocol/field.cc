#include "protocol/field.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/json.h"
#include "protocol/request_limits.h"

namespace lockstep {
namespace {

constexpr std::size_t kMaxQuoted = 100;

// 5.0 counts, since some languages have no other way to write 5.
template <typename Integer>
std::optional<Integer> AsInteger(const Json& value) {
  const auto narrow = [](auto wide) {
    return std::in_range<Integer>(wide) ? std::optional(static_cast<Integer>(wide)) : std::nullopt;
  };
  if (value.is_number_unsigned()) return narrow(value.get<std::uint64_t>());
  if (value.is_number_integer()) return narrow(value.get<std::int64_t>());
  if (!value.is_number_float()) return std::nullopt;
  const auto number = value.get<double>();
  if (number != std::trunc(number) || std::abs(number) > 0x1p53) return std::nullopt;
  return narrow(static_cast<std::int64_t>(number));
}

// How many characters of a JSON text are among `marks`, outside its strings. A quote counts where
// it opens one.
std::int64_t CountMarks(std::string_view text, std::string_view marks) {
  std::int64_t count = 0;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (!quoted && marks.find(c) != std::string_view::npos) ++count;
    if (c == '"') quoted = !quoted;
    if (quoted && c == '\\') ++at;
  }
  return count;
}

std::int64_t CountValues(const Json& value) {
  std::int64_t count = 1;
  if (!value.is_structured()) return count;
  for (const Json& item : value) count += CountValues(item);
  // A past call's arguments come as text, and are parsed for the template.
  if (const auto text = value.find("arguments"); text != value.end() && text->is_string()) {
    count += CountMarks(text->get_ref<const std::string&>(), ",[{");
  }
  return count;
}

// The library's destructor first moves a list's items to a stack of the same size.
void Dismantle(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) Dismantle(item);
  value.clear();
}

// Tools, documents and the like are copied several times on their way to the template, at many
// times the size of their text. Lists of token ids are not.
void CheckValueCount(const Json& body) {
  std::int64_t count = 0;
  for (const auto& [name, value] : body.get_ref<const Json::object_t&>()) {
    if (name == "prompt" || name == "tokens" || name.ends_with("token_ids")) continue;
    count += CountValues(value);
    if (count <= limit::kJsonValues) continue;
    throw RequestError(
        name.substr(0, kMaxQuoted),
        "The body has more than {} JSON values, prompts and token ids aside. Send fewer.",
        limit::kJsonValues);
  }
}

}  // namespace

Field::Field(const Json* value, std::string path)
    : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

Field Field::With(const Named& members) const {
  Field field = *this;
  field.stand_ins_ = &members;
  return field;
}

bool Field::is_string() const { return *this && value_->is_string(); }
bool Field::is_list() const { return *this && value_->is_array(); }

std::string Field::Dump() const { return DumpJson(*value_); }

std::string Field::name() const { return path_.substr(0, path_.find_first_of(".[")); }

bool Field::HoldsNumbers() const {
  return is_list() && !value_->empty() && value_->front().is_number();
}

Field Field::Member(std::string_view key, const Json* value) const {
  return {value, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key.substr(0, kMaxQuoted))};
}

Field Field::Item(std::size_t index) const {
  return {&(*value_)[index], fmt::format("{}[{}]", path_, index)};
}

Field Field::operator[](std::string_view key) const {
  if (stand_ins_ != nullptr) {
    const auto found = std::ranges::find(*stand_ins_, key, &Named::value_type::first);
    if (found != stand_ins_->end()) return found->second;
  }
  if (!*this) return Member(key, nullptr);
  Expect(value_->is_object(), "an object");
  const auto found = value_->find(std::string(key));
  return Member(key, found == value_->end() ? nullptr : &*found);
}

Field Field::Required() const {
  if (!*this) Refuse("is required.");
  return *this;
}

std::vector<Field> Field::Items(int limit) const {
  std::vector<Field> items;
  if (!*this) return items;
  Expect(is_list(), "a list");
  if (Count(*value_) > limit) Refuse("has {} items; the limit is {}.", value_->size(), limit);
  for (std::size_t i = 0; i < value_->size(); ++i) items.push_back(Item(i));
  return items;
}

Field::Named Field::Members(int limit) const {
  Named members;
  if (!*this) return members;
  Expect(value_->is_object(), "an object");
  if (Count(*value_) > limit) Refuse("has {} keys; the limit is {}.", value_->size(), limit);
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (!value.is_null()) members.emplace_back(key, Member(key, &value));
  }
  return members;
}

std::vector<TokenId> Field::Tokens() const {
  std::vector<TokenId> tokens;
  if (!*this) return tokens;
  Expect(is_list(), "a list of token ids");
  for (const Json& item : *value_) {
    const auto id = AsInteger<std::int32_t>(item);
    if (!id) Item(tokens.size()).Refuse("must be a token id.");
    tokens.push_back(TokenId{*id});
  }
  return tokens;
}

std::optional<bool> Field::Bool() const {
  if (!*this) return std::nullopt;
  Expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::optional<int> Field::Int() const {
  if (!*this) return std::nullopt;
  const auto number = AsInteger<int>(*value_);
  Expect(number.has_value(), "an integer of at most 32 bits");
  return number;
}

std::optional<std::int64_t> Field::Int64() const {
  if (!*this) return std::nullopt;
  const auto number = AsInteger<std::int64_t>(*value_);
  Expect(number.has_value(), "a signed integer of at most 64 bits");
  return number;
}

std::optional<float> Field::Float() const {
  if (!*this) return std::nullopt;
  Expect(
      value_->is_number() && std::abs(value_->get<double>()) <= std::numeric_limits<float>::max(),
      "a number within the range of a 32-bit float");
  return value_->get<float>();
}

std::optional<std::string_view> Field::String() const {
  if (!*this) return std::nullopt;
  Expect(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string_view Field::ShortText() const {
  const std::string_view text = *Required().String();
  if (text.empty() || Count(text) > limit::kShortTextBytes) {
    Refuse("must have 1 to {} bytes, not {}.", limit::kShortTextBytes, text.size());
  }
  return text;
}

void Field::Expect(bool has_type, const char* type) const {
  if (has_type) return;
  if (value_->is_structured()) Refuse("must be {}, not an {}.", type, value_->type_name());
  Refuse("must be {}, not {}.", type, DumpJson(*value_).substr(0, kMaxQuoted));
}

void Field::Throw(const std::string& complaint) const {
  throw RequestError(name(), "`{}` {}", path_, complaint);
}

bool HasFarTooManyValues(std::string_view json) {
  // A value and its key make two marks.
  return CountMarks(json, "[{\"") > 2 * std::int64_t{limit::kJsonValues + limit::kChoices};
}

std::shared_ptr<const Json> ParseBody(std::string_view text) {
  if (HasFarTooManyValues(text)) {
    throw Error("The body has more than {} JSON values, prompts and token ids aside. Send fewer.",
                limit::kJsonValues);
  }
  std::shared_ptr<const Json> body(new Json(ParseJson(text)), [](Json* tree) {
    Dismantle(*tree);
    delete tree;
  });
  if (!body->is_object()) throw Error("The body must be a JSON object.");
  CheckValueCount(*body);
  return body;
}

std::string Quote(std::string_view text) {
  return fmt::format("\"{}{}\"", text.substr(0, kMaxQuoted), text.size() > kMaxQuoted ? "..." : "");
}

}  // namespace lockstep
