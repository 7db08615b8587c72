#include "grammar/translation.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/json.h"
#include "grammar/ebnf.h"
#include "grammar/regex.h"
#include "grammar/rule_set.h"
#include "grammar/schema_rules.h"
#include "grammar/text_rules.h"
#include "text/gemma_literal.h"

namespace lockstep::grammar {
namespace {

using Strings = std::vector<std::string>;

// One object of a structural tag. A null field counts as absent.
class Fields {
 public:
  explicit Fields(const Json& object) : object_(object) {
    if (!object.is_object()) throw Error("Each part of a structural tag must be an object.");
  }

  // An option that nothing reads would go unenforced.
  void AllowOnly(std::initializer_list<std::string_view> names) const {
    for (const auto& [name, value] : object_.get_ref<const Json::object_t&>()) {
      const bool unset = value.empty() || value == false;
      if (!unset && name != "type" && std::ranges::count(names, name) == 0) {
        throw Error("The field '{}' is not supported in this part of a structural tag.",
                    Excerpt(name));
      }
    }
  }

  bool Has(const char* name) const { return object_.contains(name) && !object_[name].is_null(); }

  const Json& Get(const char* name) const {
    if (!Has(name)) throw Error("A part of the structural tag lacks '{}'.", name);
    return object_[name];
  }
  const Json& List(const char* name) const {
    if (!Get(name).is_array() || Get(name).empty()) Fail(name, "an array that is not empty");
    return Get(name);
  }
  std::string Text(const char* name) const {
    if (!Get(name).is_string()) Fail(name, "a string");
    return Get(name).get<std::string>();
  }
  // Reads a field that is a string or an array of strings.
  Strings Texts(const char* name) const {
    Strings texts;
    if (!Has(name)) return texts;
    for (const Json& text : Get(name)) {
      if (!text.is_string() || Get(name).is_object()) Fail(name, "a string or an array of strings");
      texts.push_back(text.get<std::string>());
    }
    return texts;
  }
  bool Flag(const char* name) const {
    if (Has(name) && !Get(name).is_boolean()) Fail(name, "a boolean");
    return Has(name) && Get(name) == true;
  }

 private:
  [[noreturn]] static void Fail(const char* name, const char* what) {
    throw Error("In a structural tag, '{}' must be {}.", name, what);
  }

  const Json& object_;
};

// Appends the fixed strings of a structural tag, with a NUL after each.
void CollectLiterals(const Json& part, bool literal, std::string& literals) {
  static const std::set<std::string_view> fixed = {
      "begin", "end", "key_end", "separator", "string_key_end", "triggers", "value"};
  if (literal && part.is_string()) literals += part.get<std::string>() + '\0';
  if (!part.is_structured()) return;
  if (part.contains("style") && part["style"] == "gemma") literals.append(kGemmaQuote) += '\0';
  for (auto child = part.begin(); child != part.end(); ++child) {
    if (part.is_array()) {
      CollectLiterals(*child, literal, literals);
    } else if (child.key() != "schema" && child.key() != "json_schema" && child.key() != "also") {
      CollectLiterals(*child, fixed.contains(child.key()), literals);
    }
  }
}

class Translator {
 public:
  Translator(const Constraint& constraint, const Vocabulary& vocabulary, Breadth breadth)
      : constraint_(constraint),
        vocabulary_(vocabulary),
        rules_(breadth.size),
        logic_(breadth, effort_),
        schemas_(constraint, kJsonSpelling, logic_, rules_, effort_) {}

  Translation Run() {
    const Symbol root = Root();
    return {
        rules_.Print(root), std::move(markers_),
        schemas_.has_unique_arrays() || (python_schemas_ && python_schemas_->has_unique_arrays())};
  }

 private:
  struct Tag {
    std::string begin;
    Symbol rest;  // The tag's content and its end.
  };

  Symbol Root() {
    switch (constraint_.kind) {
      case Constraint::Kind::kJsonSchema:
        return schemas_.Value(document_ = ParseJson(constraint_.text));
      case Constraint::Kind::kJsonObject:
        return schemas_.Value(document_ = ParseJson(R"({"type": "object"})"));
      case Constraint::Kind::kRegex:
        return Regex(constraint_.text);
      case Constraint::Kind::kChoice:
        return rules_.OneOf(constraint_.choices);
      case Constraint::Kind::kEbnf:
        return AddEbnf(constraint_.text, rules_);
      case Constraint::Kind::kStructuralTag:
        break;
    }
    return StructuralTag(Fields(document_ = ParseJson(constraint_.text)));
  }

  // Made on demand, because its rules for white space count towards the limits.
  SchemaRules& Python() {
    if (!python_schemas_)
      python_schemas_.emplace(constraint_, kPythonSpelling, logic_, rules_, effort_);
    return *python_schemas_;
  }

  SchemaRules& Gemma() {
    if (!gemma_schemas_)
      gemma_schemas_.emplace(constraint_, kGemmaSpelling, logic_, rules_, effort_);
    return *gemma_schemas_;
  }

  Symbol XmlParameters(const Fields& fields) {
    fields.AllowOnly({"json_schema", "begin", "key_end", "string_key_end", "end", "separator",
                      "excludes", "cdata", "python"});
    const ParameterTags tags{
        .begin = fields.Text("begin"),
        .key_end = fields.Text("key_end"),
        .string_key_end = fields.Text(fields.Has("string_key_end") ? "string_key_end" : "key_end"),
        .end = fields.Text("end"),
        .separator = fields.Text("separator"),
        .excludes = fields.Texts("excludes"),
        .cdata = fields.Flag("cdata")};
    if (tags.end.empty()) throw Error("In a structural tag, 'end' must not be empty.");
    return (fields.Flag("python") ? Python() : schemas_)
        .XmlParameters(fields.Get("json_schema"), tags);
  }

  Symbol Regex(std::string_view pattern) {
    return TextRules({}, rules_, effort_).Of(RegexAutomaton(pattern, effort_));
  }

  Symbol StructuralTag(const Fields& top) {
    std::string literals;
    CollectLiterals(document_, false, literals);
    for (int index = 0; index < vocabulary_.size(); ++index) {
      const TokenId token{index};
      if (!vocabulary_.IsSpecial(token) || vocabulary_.Bytes(token).empty()) continue;
      effort_.Spend(literals.size() / 16);
      if (literals.find(vocabulary_.Bytes(token)) != std::string::npos) markers_.push_back(token);
    }

    if (top.Has("format")) {
      top.AllowOnly({"format"});
      return Format(top.Get("format"), {});
    }
    top.AllowOnly({"structures", "triggers"});
    std::vector<Tag> tags;
    for (const Json& structure : top.List("structures")) {
      const Fields fields(structure);
      fields.AllowOnly({"begin", "schema", "end"});
      tags.push_back({fields.Text("begin"), rules_.Rule({{schemas_.Value(fields.Get("schema")),
                                                          Literal(fields.Text("end"))}})});
    }
    return Triggered(tags, top.Texts("triggers"), {}, /*loop=*/true);
  }

  // `ends` are those of the innermost tag, which free text must not contain.
  Symbol Format(const Json& format, const Strings& ends) {
    const Fields fields(format);
    const std::string type =
        fields.Has("type") || !fields.Has("begin") ? fields.Text("type") : "tag";
    if (type == "const_string") {
      fields.AllowOnly({"value"});
      return Literal(fields.Text("value"));
    }
    if (type == "json_schema" || type == "qwen_xml_parameter") {
      const std::string style = type != "json_schema" ? "qwen_xml"
                                : fields.Has("style") ? fields.Text("style")
                                                      : "json";
      if (style == "json") {
        fields.AllowOnly({"json_schema", "style", "also"});
        return schemas_.Value(fields.Get("json_schema"),
                              fields.Has("also") ? &fields.Get("also") : nullptr);
      }
      fields.AllowOnly({"json_schema", "style"});
      if (style == "qwen_xml") {
        return schemas_.XmlParameters(fields.Get("json_schema"), QwenParameterTags());
      }
      if (style == "gemma") return Gemma().Value(fields.Get("json_schema"));
      if (style == "python") return Python().KeywordArguments(fields.Get("json_schema"));
      throw Error("The style '{}' is not supported. Use json, qwen_xml, python or gemma.",
                  Excerpt(style));
    }
    if (type == "xml_parameters") return XmlParameters(fields);
    if (type == "regex") {
      fields.AllowOnly({"pattern"});
      return Regex(fields.Text("pattern"));
    }
    if (type == "grammar") {
      fields.AllowOnly({"grammar"});
      return AddEbnf(fields.Text("grammar"), rules_);
    }
    if (type == "any_text") {
      fields.AllowOnly({"excludes"});
      return Triggered({}, {}, Excludes(fields, ends), /*loop=*/false);
    }
    if (type == "sequence" || type == "or") {
      fields.AllowOnly({"elements"});
      std::vector<Sequence> alternatives;
      for (const Json& element : fields.List("elements")) {
        if (type == "or" || alternatives.empty()) alternatives.emplace_back();
        alternatives.back().push_back(Format(element, ends));
      }
      return rules_.Rule(std::move(alternatives));
    }
    if (type == "optional" || type == "plus" || type == "star") {
      fields.AllowOnly({"content"});
      const CountRange count{type == "plus" ? 1 : 0,
                             type == "optional" ? 1 : CountRange::kUnbounded};
      return rules_.Repeat(Format(fields.Get("content"), ends), count);
    }
    if (type == "tag") return AnyTag({ReadTag(format)});
    if (type == "triggered_tags") return TriggeredTags(fields, ends);
    if (type == "tags_with_separator") return SeparatedTags(fields);
    throw Error("The format '{}' is not supported in a structural tag.", Excerpt(type));
  }

  Tag ReadTag(const Json& tag) {
    const Fields fields(tag);
    fields.AllowOnly({"begin", "content", "end"});
    const Strings ends = fields.Texts("end");
    if (ends.empty()) throw Error("A tag lacks 'end'.");
    return {fields.Text("begin"),
            rules_.Rule({{Format(fields.Get("content"), ends), rules_.OneOf(ends)}})};
  }

  std::vector<Tag> ReadTags(const Fields& fields) {
    std::vector<Tag> tags;
    for (const Json& tag : fields.List("tags")) tags.push_back(ReadTag(tag));
    return tags;
  }

  Symbol AnyTag(const std::vector<Tag>& tags) {
    Symbol rule = rules_.Rule();
    for (const Tag& tag : tags) rules_.Add(rule, {Literal(tag.begin), tag.rest});
    return rule;
  }

  Symbol SeparatedTags(const Fields& fields) {
    fields.AllowOnly({"tags", "separator", "at_least_one", "stop_after_first"});
    const Symbol tag = AnyTag(ReadTags(fields));
    const Symbol further = rules_.Rule({{Literal(fields.Text("separator")), tag}});
    Symbol rule =
        rules_.Rule({fields.Flag("stop_after_first") ? Sequence{tag}
                                                     : Sequence{tag, rules_.Repeat(further, {})}});
    if (!fields.Flag("at_least_one")) rules_.Add(rule, {});
    return rule;
  }

  Symbol TriggeredTags(const Fields& fields, const Strings& ends) {
    fields.AllowOnly({"triggers", "tags", "excludes", "at_least_one", "stop_after_first"});
    const std::vector<Tag> tags = ReadTags(fields);
    const bool loop = !fields.Flag("stop_after_first");
    Symbol text = Triggered(tags, fields.Texts("triggers"), Excludes(fields, ends), loop);
    if (!fields.Flag("at_least_one")) return text;
    return loop ? rules_.Rule({{AnyTag(tags), text}}) : AnyTag(tags);
  }

  Strings Excludes(const Fields& fields, const Strings& ends) {
    Strings excludes = fields.Texts("excludes");
    for (const std::string& end : ends) {
      effort_.Spend(8 + end.size());
      excludes.push_back(end);
    }
    return excludes;
  }

  Symbol Triggered(const std::vector<Tag>& tags, const Strings& triggers, const Strings& excludes,
                   bool loop) {
    if (Count(triggers) > kMaxWatchedStrings)
      throw Error("It has over {} triggers.", kMaxWatchedStrings);
    std::map<std::string, Symbol> continuations;
    for (const Tag& tag : tags) {
      const auto opens = [&](const std::string& trigger) {
        return !trigger.empty() && tag.begin.starts_with(trigger);
      };
      if (std::ranges::count_if(triggers, opens) != 1) {
        throw Error("The tag '{}' must begin with exactly one of the triggers.",
                    Excerpt(tag.begin));
      }
      const std::string& trigger = *std::ranges::find_if(triggers, opens);
      const auto [entry, added] = continuations.try_emplace(trigger);
      if (added) entry->second = rules_.Rule();
      rules_.Add(entry->second, {Literal(tag.begin.substr(trigger.size())), tag.rest});
    }

    std::set<std::string> banned(excludes.begin(), excludes.end());
    for (const std::string& trigger : triggers) {
      if (!continuations.contains(trigger)) banned.insert(trigger);
    }
    // A marker belongs where the constraint spells it, not in the text around.
    for (const TokenId token : markers_) {
      const std::string marker(vocabulary_.Bytes(token));
      effort_.Spend(8 + triggers.size());
      const auto overlaps = [&](const std::string& trigger) {
        return trigger.find(marker) != std::string::npos ||
               marker.find(trigger) != std::string::npos;
      };
      if (std::ranges::none_of(triggers, overlaps)) banned.insert(marker);
    }
    banned.erase("");
    return rules_.FreeText({continuations.begin(), continuations.end()},
                           {banned.begin(), banned.end()}, loop);
  }

  const Constraint& constraint_;
  const Vocabulary& vocabulary_;
  Json document_;
  Effort effort_;
  RuleSet rules_;
  SchemaLogic logic_;
  SchemaRules schemas_;
  std::optional<SchemaRules> python_schemas_;
  std::optional<SchemaRules> gemma_schemas_;
  std::vector<TokenId> markers_;
};

}  // namespace

Translation Translate(const Constraint& constraint, const Vocabulary& vocabulary) {
  const bool has_schemas = constraint.kind == Constraint::Kind::kJsonSchema ||
                           constraint.kind == Constraint::Kind::kStructuralTag;
  for (std::size_t index = 0; has_schemas && index + 1 < kBreadths.size(); ++index) {
    try {
      return Translator(constraint, vocabulary, kBreadths[index]).Run();
    } catch (const TooLarge&) {
      continue;
    }
  }
  return Translator(constraint, vocabulary, kBreadths.back()).Run();
}

}  // namespace lockstep::grammar
