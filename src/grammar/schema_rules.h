#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/constraint.h"
#include "grammar/object_plan.h"
#include "grammar/raw_strings.h"
#include "grammar/rule_set.h"
#include "grammar/schema_logic.h"
#include "grammar/text_rules.h"

namespace lockstep::grammar {

// How a language spells JSON's values. Numbers, arrays and objects are as in JSON, and strings are
// in double quotes, unless there is a `raw_quote`.
struct ValueSpelling {
  std::string_view null_word;
  std::string_view true_word;
  std::string_view false_word;
  TextRules::Escapes escapes;
  std::u32string_view after_space;   // The characters that can follow white space.
  std::u32string_view after_string;  // The characters that can follow a string.
  std::string (*write)(const Json& value);
  std::string (*write_key)(std::string_view key);
  // If set, a string stands between two of these with nothing escaped. Keys are then bare and in
  // alphabetical order, and there is no white space.
  std::string_view raw_quote;
};

extern const ValueSpelling kJsonSpelling;
extern const ValueSpelling kPythonSpelling;
extern const ValueSpelling kGemmaSpelling;

// How a markup writes each member of an object between tags: BEGIN KEY KEY_END VALUE END. A string
// stands as it is, and other values in the ValueSpelling.
struct ParameterTags {
  std::string begin;
  std::string key_end;
  std::string string_key_end;  // It takes the place of `key_end` before a string.
  std::string end;
  std::string separator;              // It stands between two members, and may follow the last.
  std::vector<std::string> excludes;  // No string holds one of these. Each begins with "<".
  bool cdata = false;                 // A string may also stand within <![CDATA[ and ]]>.
};

// Qwen's "<parameter=KEY>\nVALUE\n</parameter>", on lines of their own.
ParameterTags QwenParameterTags();

// Writes JSON Schemas as rules. Every text that the rules match is valid. The methods throw an
// Error that names the keyword at fault, and their documents must outlive this object.
class SchemaRules {
 public:
  // Only the options are read from `constraint`. Borrows the other arguments.
  SchemaRules(const Constraint& constraint, const ValueSpelling& spelling, SchemaLogic& logic,
              RuleSet& rules, Effort& effort);

  // One value, in the spelling. It satisfies `also` too, unless that is null.
  Symbol Value(const Json& document, const Json* also = nullptr);
  // An object's members, each between `tags`.
  Symbol XmlParameters(const Json& document, const ParameterTags& tags);
  // An object's members as the arguments of a call in Python: "(KEY=VALUE, KEY=VALUE)".
  Symbol KeywordArguments(const Json& document);

  // Whether the rules are valid only together with DistinctItems.
  bool has_unique_arrays() const { return canonical_rules_ != nullptr; }

 private:
  // With `canonical`, equal values have equal text, and there is no choice of white space.
  SchemaRules(const ValueSpelling& spelling, bool canonical, SchemaLogic& logic, RuleSet& rules,
              Effort& effort);

  // How an object is written.
  struct Notation {
    Sequence open;
    Sequence separator;
    Sequence close;
    std::function<Sequence(const std::string& key, const Conjunction& value)> named;
    std::function<Sequence(const Automaton& keys, const Conjunction& value)> other;
  };

  const Schema* Read(const Json& document);
  // Declares the rule and queues its definition, so that schemas may be recursive and deep.
  Symbol ValueRule(const Conjunction& schemas);
  void DefineQueued();
  // Adds the values of one of SchemaLogic's cases that have one of `types`.
  void AddCase(const Symbol& rule, const Conjunction& schemas, unsigned types);

  // The text of a value of an enum or const.
  std::string Write(const Json& value, const Conjunction& schemas);
  std::string WriteCanonical(const Json& value);
  // Canonical objects have their keys in the order of these numbers.
  int KeyRank(const std::string& key);
  ObjectPlan Plan(const Conjunction& schemas);
  // The rules for the items of an array with uniqueItems.
  SchemaRules& UniqueItemRules(const Conjunction& schemas);

  Symbol Number(const Conjunction& schemas);
  Symbol StringBody(const Conjunction& schemas);
  Symbol Array(const Conjunction& schemas);
  Symbol Object(const ObjectPlan& plan, const Notation& notation);
  // The objects that `document` allows. `what` names the notation in an error.
  Symbol Members(const Json& document, const Notation& notation, const char* what);
  // The end of a key, the value and the closing tag.
  Symbol XmlValue(const Conjunction& schemas, const ParameterTags& tags);
  RawStrings& Raw(const std::string& closer, const std::vector<std::string>& tags);
  RawStrings& RawQuoted();
  // The keys among `keys` that can be written without quotes.
  Symbol BareKey(const Automaton& keys);

  const ValueSpelling& spelling_;
  const bool canonical_;
  SchemaOptions options_;
  SchemaLogic& logic_;
  RuleSet& rules_;
  Effort& effort_;
  TextRules bare_;
  TextRules quoted_;
  Symbol pad_;  // White space inside brackets.
  Symbol gap_;  // White space after a comma or a colon.

  std::deque<std::deque<Schema>> documents_;
  std::map<Conjunction, Symbol> values_;
  std::deque<std::pair<Conjunction, Symbol>> queue_;
  std::map<std::string, Symbol> numbers_;
  std::map<std::tuple<std::vector<const void*>, CountRange>, Symbol> strings_;
  std::map<std::string, int> key_ranks_;
  std::unique_ptr<SchemaRules> canonical_rules_;
  std::map<std::pair<std::string, std::vector<std::string>>, RawStrings> raw_strings_;
  std::optional<Automaton> bare_keys_;
};

}  // namespace lockstep::grammar
