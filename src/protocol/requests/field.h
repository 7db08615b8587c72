#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/ids.h"
#include "base/json_reader.h"

namespace lockstep {

// A value in a request's body, which it borrows. Reading a value of the wrong type throws a
// RequestError for the top-level field that holds it.
class Field : public JsonReader<Field> {
 public:
  explicit Field(const Json& body) : JsonReader(JsonCursor(body)) {}
  // A value from outside the body, which errors blame on the client's field `name`.
  Field(const Json* value, const char* name) : JsonReader(JsonCursor(*value, name)) {}

  // An absent field, through which code that has no JSON can refuse the value at `path`.
  static Field At(std::string path) { return Field(Detached(std::move(path))); }

  // The name of the top-level field that holds this one. It searches the body.
  std::string name() const;

  // The items of a list, or the members of an object that are not null. There may be `limit`.
  std::vector<Field> Items(int limit) const;
  std::vector<Field> Members(int limit) const;
  std::vector<TokenId> Tokens() const;

  // Whether it is a list whose first item is a number.
  bool HoldsNumbers() const;

  std::optional<int> IntAtLeast(int least) const;
  // A string that is present and passes CheckShortText.
  std::string_view ShortText() const;

  // Each refuses this field if a value that came from it is out of bounds. A short text has 1 to
  // limit::kShortTextBytes bytes.
  void CheckAtLeast(std::optional<int> value, int least) const;
  void CheckShortText(std::string_view text) const;
  void CheckItemCount(std::size_t count, int limit) const;

  // Throws a RequestError that reads "`messages[2].role` " and then the complaint.
  template <typename... Args>
  [[noreturn]] void Refuse(fmt::format_string<Args...> complaint, Args&&... args) const {
    Throw(fmt::format(complaint, std::forward<Args>(args)...));
  }

 private:
  friend JsonReader;

  explicit Field(JsonCursor cursor) : JsonReader(std::move(cursor)) {}

  [[noreturn]] void Reject(std::string_view demand) const;
  [[noreturn]] void Throw(const std::string& complaint) const;
};

// About how many values a JSON text holds besides the outermost, found without parsing it.
std::int64_t CountInnerValues(std::string_view json);

// Parses a request's body. Throws Error unless it is a JSON object within limit::kJsonValues.
std::shared_ptr<const Json> ParseBody(std::string_view text);

// A client's text, in quotes and cut short, for a message.
std::string Quote(std::string_view text);

}  // namespace lockstep
