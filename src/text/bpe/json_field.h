#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.h"

namespace lockstep::bpe {

// A value in one of a tokenizer's JSON files. Reading a value of the wrong type throws a
// ConfigError that names the file and the path. Valid only during Read.
class JsonField : public JsonReader<JsonField> {
 public:
  // Passes the root of `file` to `visit`.
  static void Read(const std::filesystem::path& file,
                   const std::function<void(const JsonField&)>& visit);
  // Passes `root` to `visit`. Errors name `origin` in place of a file.
  static void Read(const Json& root, const std::string& origin,
                   const std::function<void(const JsonField&)>& visit);

  bool IsNull() const { return !*this; }
  bool IsZero() const { return AsNumber() == 0; }
  bool BoolOr(bool if_null) const { return Bool().value_or(if_null); }
  // An integer that is present, not negative, and below `limit`.
  int IntBelow(int limit) const { return *Required().Int(0, limit - 1); }

  // Refuses any member that has another name.
  void AllowOnly(std::initializer_list<std::string_view> keys) const;

  // Reject is for a value that is malformed, and Unsupported for one that is not implemented.
  [[noreturn]] void Reject(std::string_view problem) const;
  [[noreturn]] void Unsupported(std::string_view remedy = kUseAnother) const;

 private:
  static constexpr std::string_view kUseAnother = "Use a model with another tokenizer";

  JsonField(const Json& root, const std::string& origin)
      : JsonReader(JsonCursor(root)), origin_(&origin) {}

  std::string Describe() const;

  const std::string* origin_;
};

// The steps of a stage that is null, one step, or a "Sequence" that lists them under `key`.
std::vector<JsonField> StepsOf(const JsonField& stage, std::string_view key);

}  // namespace lockstep::bpe
