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
#include "base/json_fwd.h"

namespace lockstep {

// A place in a request's body, which it borrows. Null and absent are the same thing. Reading a
// value of the wrong type throws a RequestError for the top-level field that holds it.
class Field {
 public:
  using Named = std::vector<std::pair<std::string_view, Field>>;

  explicit Field(const Json& body) : value_(&body) {}
  // A value that was made from what the client wrote at `path`. May be null.
  Field(const Json* value, std::string path);

  // This object, with `members` standing in for its own of those names. Borrows them.
  Field With(const Named& members) const;

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const;
  bool is_list() const;
  const Json& json() const { return *value_; }  // Only if present.
  std::string Dump() const;                     // Likewise: as compact JSON text.
  std::string name() const;                     // Of the top-level field that holds it.

  // A member of this object. Absent if the object is.
  Field operator[](std::string_view key) const;

  // This field, if it is present.
  Field Required() const;

  // The items of a list, of which there may be `limit`, or the members of an object. None if
  // absent.
  std::vector<Field> Items(int limit) const;
  Named Members(int limit) const;
  std::vector<TokenId> Tokens() const;

  // Whether it is a list whose first item is a number.
  bool HoldsNumbers() const;

  std::optional<bool> Bool() const;
  std::optional<int> Int() const;
  std::optional<std::int64_t> Int64() const;
  std::optional<float> Float() const;
  std::optional<std::string_view> String() const;
  // A string that is present, not empty, and within limit::kShortTextBytes.
  std::string_view ShortText() const;

  // Throws a RequestError that reads "`messages[2].role` " and then the complaint.
  template <typename... Args>
  [[noreturn]] void Refuse(fmt::format_string<Args...> complaint, Args&&... args) const {
    Throw(fmt::format(complaint, std::forward<Args>(args)...));
  }

 private:
  Field Member(std::string_view key, const Json* value) const;
  Field Item(std::size_t index) const;
  void Expect(bool has_type, const char* type) const;
  [[noreturn]] void Throw(const std::string& complaint) const;

  const Json* value_;
  std::string path_;
  const Named* stand_ins_ = nullptr;
};

// Whether a JSON text is surely beyond limit::kJsonValues in strings, lists and objects alone. They
// take many times their text once they are built, so this is asked first.
bool HasFarTooManyValues(std::string_view json);

// Parses a request's body. Throws Error unless it is a JSON object within limit::kJsonValues.
std::shared_ptr<const Json> ParseBody(std::string_view text);

// A client's text, in quotes and cut short, for a message.
std::string Quote(std::string_view text);

}  // namespace lockstep
