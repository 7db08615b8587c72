#include "protocol/requests/field.h"

#include <charconv>
#include <optional>
#include <string>

#include "base/json.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

constexpr std::size_t kMaxQuoted = 100;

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
    count += CountInnerValues(text->get_ref<const std::string&>());
  }
  return count;
}

// Frees `value` from its leaves up. The JSON library's destructor would first move a list's items
// to a stack of the same size, which doubles the peak of memory.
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

// Strings, lists and objects take many times their text once they are built, so a body that surely
// has too many is refused before it is parsed.
bool HasFarTooManyValues(std::string_view json) {
  // A value and its key make two marks.
  return CountMarks(json, "[{\"") > 2 * std::int64_t{limit::kJsonValues + limit::kChoices};
}

constexpr std::size_t kUnicodeEscapeBytes = 6;

// Whether `text` begins with the escape of one of the 1024 surrogates from `first` on.
bool EscapesSurrogate(std::string_view text, unsigned first) {
  if (text.size() < kUnicodeEscapeBytes || !text.starts_with("\\u")) return false;
  unsigned code = 0;
  std::from_chars(&text[2], text.data() + kUnicodeEscapeBytes, code, 16);
  return code >= first && code < first + 1024;
}

// A client in JavaScript that shortens a tool's result may cut a surrogate pair in two, and the
// half then stays in its history. Returns `json` with U+FFFD for each such half, if it has any.
std::optional<std::string> ReplaceLoneSurrogates(std::string_view json) {
  constexpr unsigned kHigh = 0xD800;
  constexpr unsigned kLow = 0xDC00;
  std::optional<std::string> replaced;
  for (std::size_t at = json.find('\\'); at != std::string_view::npos; at = json.find('\\', at)) {
    const std::string_view rest = json.substr(at);
    const bool high = EscapesSurrogate(rest, kHigh);
    if (high && EscapesSurrogate(rest.substr(kUnicodeEscapeBytes), kLow)) {
      at += 2 * kUnicodeEscapeBytes;
      continue;
    }
    if (high || EscapesSurrogate(rest, kLow)) {
      if (!replaced) replaced.emplace(json);
      replaced->replace(at, kUnicodeEscapeBytes, "\\ufffd");
    }
    at += 2;  // What follows a backslash begins no escape.
  }
  return replaced;
}

}  // namespace

std::string Field::name() const {
  const std::string path = Path();
  return path.substr(0, path.find_first_of(".["));
}

std::vector<Field> Field::Items(int limit) const {
  if (is_list()) CheckItemCount(size(), limit);
  return Elements();
}

std::vector<Field> Field::Members(int limit) const {
  if (is_object() && std::cmp_greater(size(), limit)) {
    Refuse("has {} keys; the limit is {}.", size(), limit);
  }
  std::vector<Field> members = JsonReader::Members();
  std::erase_if(members, [](const Field& member) { return !member; });
  return members;
}

std::vector<TokenId> Field::Tokens() const {
  Expect(is_list(), "must be a list of token ids");
  std::vector<TokenId> tokens(size());
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const Field item = Child(i);
    const std::optional<std::int64_t> id = item.AsInteger();
    if (!id || !std::in_range<std::int32_t>(*id)) item.Refuse("must be a token id.");
    tokens[i] = static_cast<TokenId>(*id);
  }
  return tokens;
}

bool Field::HoldsNumbers() const { return is_list() && size() > 0 && Child(0).AsNumber(); }

std::optional<int> Field::IntAtLeast(int least) const {
  const std::optional<int> value = Int();
  CheckAtLeast(value, least);
  return value;
}

std::string_view Field::ShortText() const {
  const std::string& text = RequiredString();
  CheckShortText(text);
  return text;
}

void Field::CheckAtLeast(std::optional<int> value, int least) const {
  if (value && *value < least) Refuse("must be at least {}, not {}.", least, *value);
}

void Field::CheckShortText(std::string_view text) const {
  if (!text.empty() && Count(text) <= limit::kShortTextBytes) return;
  Refuse("must have 1 to {} bytes, not {}.", limit::kShortTextBytes, text.size());
}

void Field::CheckItemCount(std::size_t count, int limit) const {
  if (std::cmp_greater(count, limit)) Refuse("has {} items; the limit is {}.", count, limit);
}

void Field::Reject(std::string_view demand) const {
  if (!*this) Refuse("{}.", demand);
  if (json().is_structured()) Refuse("{}, not an {}.", demand, json().type_name());
  Refuse("{}, not {}.", demand, Dump().substr(0, kMaxQuoted));
}

void Field::Throw(const std::string& complaint) const {
  throw RequestError(name(), "`{}` {}", Path(), complaint);
}

std::int64_t CountInnerValues(std::string_view json) { return CountMarks(json, ",[{"); }

std::shared_ptr<const Json> ParseBody(std::string_view text) {
  if (HasFarTooManyValues(text)) {
    throw Error("The body has more than {} JSON values, prompts and token ids aside. Send fewer.",
                limit::kJsonValues);
  }
  const std::optional<std::string> replaced = ReplaceLoneSurrogates(text);
  if (replaced) text = *replaced;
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
