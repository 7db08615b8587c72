#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/json_fwd.h"

namespace lockstep {

// A position in a JSON document, which it borrows. A value that is null counts as absent.
class JsonCursor {
 public:
  // At the root of `document`. Paths begin with `root_name`, which is borrowed too.
  explicit JsonCursor(const Json& document, const char* root_name = "");

  // At `path` in no document, so its value is absent.
  static JsonCursor Detached(std::string path);

  explicit operator bool() const { return present_; }
  bool is_written() const { return missing_.empty(); }  // Even if as null.
  bool is_string() const;
  bool is_list() const;
  bool is_object() const;

  // Each gives nothing for a value of another type. 5.0 counts as an integer, since some languages
  // have no other way to write 5.
  std::optional<bool> AsBool() const;
  std::optional<std::int64_t> AsInteger() const;
  std::optional<double> AsNumber() const;
  const std::string* AsString() const;

  // These need the value to be written. Dump gives compact text.
  const Json& json() const { return *node_; }
  std::string Dump() const;

  // The key of a member that is written, and otherwise empty.
  std::string_view key() const { return key_; }

  // Such as "messages[2].role". It searches the document, so that reading need not build paths.
  std::string Path() const;

 protected:
  // The number of items or members of a list or an object.
  std::size_t size() const;

  // Each moves to a child. The first takes time linear in the number of members, and needs an
  // object or an absent value. The second needs a list or an object with that many children.
  void Enter(std::string_view key);
  void EnterChild(std::size_t index);

 private:
  JsonCursor() = default;

  void MoveTo(const Json& node, std::string_view key);

  const Json* root_ = nullptr;
  const char* root_name_ = "";
  const Json* node_ = nullptr;  // The value, or else the last one on the way to it.
  std::string missing_;         // The rest of that way, such as ".function.name".
  std::string_view key_;
  bool present_ = false;
};

// Reads JSON values and checks their types. `Reader` derives from this class, and decides how an
// error is reported:
//
//   [[noreturn]] void Reject(std::string_view demand) const;  // Such as "must be a string".
//
// An absent value reads as nothing, or as an empty list or object, unless it is Required.
template <typename Reader>
class JsonReader : public JsonCursor {
 public:
  Reader Required() const {
    if (!*this) self().Reject("is required");
    return self();
  }

  Reader operator[](std::string_view name) const {
    ExpectObject();
    Reader member = self();
    member.Enter(name);
    return member;
  }

  std::vector<Reader> Elements() const {
    Expect(is_list(), "must be a list");
    return Children();
  }

  // Includes the members that are null.
  std::vector<Reader> Members() const {
    ExpectObject();
    return Children();
  }

  void ExpectObject() const { Expect(is_object(), "must be an object"); }

  std::optional<bool> Bool() const { return Checked(AsBool(), "must be true or false"); }

  std::optional<std::string_view> String() const {
    Expect(is_string(), "must be a string");
    return *this ? std::optional<std::string_view>(*AsString()) : std::nullopt;
  }

  const std::string& RequiredString() const {
    if (!String()) self().Reject("is required");
    return *AsString();
  }

  std::optional<std::int64_t> Int64() const {
    return Checked(AsInteger(), "must be a signed integer of at most 64 bits");
  }

  std::optional<int> Int() const {
    using Limits = std::numeric_limits<int>;
    return Checked(Between(AsInteger(), Limits::min(), Limits::max()),
                   "must be an integer of at most 32 bits");
  }

  std::optional<int> Int(int min, int max) const {
    const std::optional<int> value = Between(AsInteger(), min, max);
    if (*this && !value) self().Reject(fmt::format("must be an integer from {} to {}", min, max));
    return value;
  }

  std::optional<float> Float() const {
    constexpr double kLargest = std::numeric_limits<float>::max();
    return Checked(Between(AsNumber(), -kLargest, kLargest),
                   "must be a number within the range of a 32-bit float");
  }

  std::optional<double> Number(double min, double max) const {
    const std::optional<double> value = Between(AsNumber(), min, max);
    if (*this && !value) self().Reject(fmt::format("must be a number from {:g} to {:g}", min, max));
    return value;
  }

 protected:
  // Rejects a value that is present, unless `holds`.
  void Expect(bool holds, const char* demand) const {
    if (*this && !holds) self().Reject(demand);
  }

  Reader Child(std::size_t index) const {
    Reader child = self();
    child.EnterChild(index);
    return child;
  }

 private:
  friend Reader;

  explicit JsonReader(JsonCursor cursor) : JsonCursor(std::move(cursor)) {}

  const Reader& self() const { return static_cast<const Reader&>(*this); }

  std::vector<Reader> Children() const {
    std::vector<Reader> children(size(), self());
    for (std::size_t i = 0; i < children.size(); ++i) children[i].EnterChild(i);
    return children;
  }

  template <typename Value>
  std::optional<Value> Checked(std::optional<Value> value, const char* demand) const {
    Expect(value.has_value(), demand);
    return value;
  }

  template <typename Wide, typename Value>
  static std::optional<Value> Between(std::optional<Wide> value, Value min, Value max) {
    if (!value || !(*value >= min && *value <= max)) return std::nullopt;
    return static_cast<Value>(*value);
  }
};

}  // namespace lockstep
