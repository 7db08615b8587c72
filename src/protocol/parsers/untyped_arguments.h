#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

class ArgumentSchema;

// The JSON that `text` spells, if that has one of `types` and is no string. With `python`, an array
// or an object may be a literal of Python.
std::optional<std::string> SpeltLiteral(std::string_view text, unsigned types, bool python);

// Writes one call's arguments as the members of a JSON object, for a markup whose strings have no
// quotes, so that only the schema can tell 12 from "12".
//
// A value is the null, boolean, number, array or object that it spells, in JSON or as Python's
// True, False or None, if the schema allows that type for it. But it is a string if only the string
// is valid, and so is a value that the schema does not describe.
//
// Each method returns the JSON that has become certain. If the branches of a union disagree on a
// value, it is held back, with all that follows it, until the other arguments have chosen a branch.
class UntypedArguments {
 public:
  // Borrows `schema`, which is null for an unknown function. With `python`, an array or an object
  // may be a literal of Python too.
  UntypedArguments(const ArgumentSchema* schema, bool python);

  // The types that `key` may have in any valid call. `schema` may be null.
  static unsigned AllowedTypes(const ArgumentSchema* schema, const std::string& key);

  // `is_string` is set if the markup says which the value is, and the schema then has no say.
  std::string Begin(std::string key, std::optional<bool> is_string);
  std::string Append(std::string_view text);
  std::string End();
  // Call this when no more arguments come.
  std::string Release();

  // Whether the value under way may be JSON, and so far ends inside one of its strings.
  bool in_json_string() const { return quote_ != 0; }
  bool may_be_string() const;

 private:
  struct Argument {
    std::string key;
    std::string text;
    std::optional<std::string> literal;  // The JSON that the text spells, if it is read as that.
    bool settled = true;                 // Otherwise it may yet be read as a string.
  };
  // How a case reads an argument.
  enum class Reading { kUndescribed, kLiteral, kString, kInvalid };
  class Judge;

  static std::string JsonOf(const Argument& argument);
  std::string Opening(std::size_t index) const;
  // Drops the cases that `argument` rules out, and decides how it is read if the rest agree.
  void Narrow(Argument& argument);
  // Reads the arguments that are not settled as the first case does in which the call is valid.
  void ChooseCase();

  const ArgumentSchema* schema_;
  bool python_;
  std::vector<std::size_t> cases_;  // The schema's cases that the arguments so far fit.
  std::vector<Argument> arguments_;
  std::size_t ended_ = 0;    // How many of the arguments are whole.
  std::size_t written_ = 0;  // How many have been returned in full.

  // These describe the value under way.
  unsigned types_ = 0;
  bool stated_ = false;
  bool streams_ = false;
  char first_ = 0;  // Its first byte that is not blank.
  char quote_ = 0;  // Set inside one of its strings.
  bool escaped_ = false;
};

}  // namespace lockstep
