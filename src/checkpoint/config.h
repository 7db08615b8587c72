#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_reader.h"

namespace lockstep {

// Typed access to a JSON object of settings, such as config.json. Cheap to copy.
//
// A null counts as absent. A value of the wrong type or outside [min, max] throws a ConfigError
// that names the origin, the key and the value; so does an absent one, except in the Find methods.
class Config {
 public:
  // Both throw ConfigError unless they are given an object.
  static Config Read(const std::filesystem::path& path);
  Config(const Json& object, std::string origin);

  // A view that looks in the object under `key` first, and then wherever this one looks. The same
  // view if there is no such key.
  Config Within(std::string_view key) const;

  // A view that looks wherever this one looks, and last in `defaults`, a JSON object as text. It is
  // for families whose published configs leave out what transformers assumes. Use it only once.
  Config WithDefaults(std::string_view defaults) const;

  // Views of only the object under `key`, and of each object in it by name.
  std::optional<Config> FindSection(std::string_view key) const;
  std::vector<std::pair<std::string, Config>> FindSections(std::string_view key) const;
  // A view of each object in the list under `key`.
  std::vector<Config> FindSectionList(std::string_view key) const;

  // The document with the keys of `overrides`, as in --hf-overrides; a null removes one. Each
  // replaces a whole value, at the top and in `text_config` if it is there, except `text_config`
  // itself, whose keys are applied one by one. A setting that has two spellings is replaced under
  // both. Throws ConfigError unless given an object.
  Config Overridden(const Json& overrides) const;

  // The one of `keys` that is found first, or the first of them if none is present.
  std::string_view Spelling(std::initializer_list<std::string_view> keys) const;

  // The keys of the innermost object.
  std::vector<std::string> Keys() const;

  bool Has(std::string_view key) const;
  // Whether `key` is absent, or holds an object or a list with nothing in it.
  bool IsEmpty(std::string_view key) const;
  // Whether `key` is written as null, for the few settings in which that differs from absence.
  bool IsNull(std::string_view key) const;
  // False for a value of any other type too.
  bool IsText(std::string_view key, std::string_view text) const;

  std::optional<bool> FindFlag(std::string_view key) const;
  std::optional<int> FindInt(std::string_view key, int min, int max) const;
  std::optional<double> FindNumber(std::string_view key, double min, double max) const;
  std::optional<std::string> FindText(std::string_view key) const;
  // A lone value counts as a list of one.
  std::vector<int> FindInts(std::string_view key, int min, int max) const;
  std::vector<double> FindNumbers(std::string_view key, double min, double max) const;
  std::vector<std::string> FindTexts(std::string_view key) const;

  int Int(std::string_view key, int min, int max) const;
  double Number(std::string_view key, double min, double max) const;
  std::string Text(std::string_view key) const;

  // Throws the ConfigError `ORIGIN: "KEY" is VALUE, but OBJECTION.`
  [[noreturn]] void Refuse(std::string_view key, std::string_view objection) const;

  // The whole document as compact text, whatever the order of its keys.
  std::string Dump() const;

 private:
  class Setting;

  Setting Find(std::string_view key) const;
  std::vector<Setting> Items(std::string_view key) const;
  Config ViewOf(const JsonCursor& object) const;

  std::shared_ptr<const Json> document_;
  std::shared_ptr<const Json> defaults_;  // Null unless it has such a last scope.
  std::string origin_;
  std::vector<JsonCursor> scopes_;  // Objects within `document_`, innermost first.
};

}  // namespace lockstep
