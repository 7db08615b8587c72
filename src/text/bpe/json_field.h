#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace lockstep::bpe {

// A value in a JSON file, or the absence of one, which reads as null. An accessor that finds the
// wrong type throws a ConfigError that names the file and the place. Valid only during Read.
class JsonField {
 public:
  // Passes the root of `file` to `visit`.
  static void Read(const std::filesystem::path& file,
                   const std::function<void(const JsonField&)>& visit);
  // Passes `root` to `visit`. Errors name `origin` in place of a file.
  static void Read(Json root, const std::string& origin,
                   const std::function<void(const JsonField&)>& visit);

  bool IsNull() const;
  bool IsString() const;
  bool IsArray() const;
  bool IsObject() const;
  bool IsZero() const;

  const std::string& String() const;
  bool BoolOr(bool if_null) const;
  int IntBelow(int limit) const;  // And not negative.

  // Linear in the number of members. `key` must outlive the result.
  JsonField operator[](std::string_view key) const;
  std::vector<JsonField> Elements() const;
  std::vector<JsonField> Members() const;
  std::string_view key() const { return key_; }

  // Refuses any member that has another name.
  void AllowOnly(std::initializer_list<std::string_view> keys) const;

  // For a value that is malformed, and for one that is sound but not implemented.
  [[noreturn]] void Reject(std::string_view problem) const;
  [[noreturn]] void Unsupported(std::string_view remedy = kUseAnother) const;

 private:
  static constexpr std::string_view kUseAnother = "Use a model with another tokenizer";

  struct Document;

  JsonField(const Document* document, const Json* parent, std::string_view key, const Json* value)
      : document_(document), parent_(parent), key_(key), value_(value) {}

  std::string Describe() const;

  const Document* document_;
  const Json* parent_;
  std::string_view key_;
  const Json* value_;
};

// The steps of a stage that is null, one step, or a "Sequence" that lists them under `key`.
std::vector<JsonField> StepsOf(const JsonField& stage, std::string_view key);

}  // namespace lockstep::bpe
