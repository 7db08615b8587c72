#include "grammar/schema_rules.h"

#include <algorithm>
#include <cctype>

#include "base/ids.h"
#include "base/json.h"
#include "grammar/distinct_items.h"
#include "grammar/regex.h"
#include "grammar/schema_strings.h"
#include "grammar/value_count.h"
#include "text/gemma_literal.h"
#include "text/python_literal.h"

namespace lockstep::grammar {
namespace {

// Enough for any indentation, and too little for a model to get lost in.
constexpr std::string_view kWhiteSpace = R"(( |(\r?\n){1,2}[ \t]{0,64})?)";
// The keys that a schema does not name, where a notation writes keys without quotes.
constexpr std::string_view kBareKey = R"([\w.-]+)";

Sequence Join(Sequence first, const Sequence& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Symbol WhiteSpace(std::string_view pattern, const ValueSpelling& spelling, RuleSet& rules,
                  Effort& effort) {
  const Automaton spaces = RegexAutomaton(pattern, effort);
  const Automaton allowed = Automaton::OfLength({}, CharSet::Of(U" \t\r\n"), effort);
  if (!spaces.Without(allowed, effort).empty()) {
    throw Error("The whitespace_pattern '{}' matches more than JSON's white space.",
                Excerpt(pattern));
  }
  return TextRules({.followers = CharSet::Of(spelling.after_space)}, rules, effort).Of(spaces);
}

std::string JsonKey(std::string_view key) { return DumpJson(Json(key)); }

bool KeyComesFirst(const ObjectPlan::Named& a, const ObjectPlan::Named& b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::lexicographical_compare(a.key, b.key, {}, lower, lower);
}

}  // namespace

const ValueSpelling kJsonSpelling{.null_word = "null",
                                  .true_word = "true",
                                  .false_word = "false",
                                  .escapes = TextRules::Escapes::kJson,
                                  .after_space = U"\"{}[]-0123456789tfn",
                                  .after_string = U",:]} \t\r\n",
                                  .write = DumpJson,
                                  .write_key = JsonKey};

const ValueSpelling kPythonSpelling{.null_word = "None",
                                    .true_word = "True",
                                    .false_word = "False",
                                    .escapes = TextRules::Escapes::kPython,
                                    .after_space = U"\"{}[]-0123456789TFN",
                                    .after_string = U",:]}) \t\r\n",
                                    .write = PythonLiteral,
                                    .write_key = JsonKey};

const ValueSpelling kGemmaSpelling{.null_word = "null",
                                   .true_word = "true",
                                   .false_word = "false",
                                   .escapes = TextRules::Escapes::kNone,
                                   .write = GemmaLiteral,
                                   .write_key = GemmaKey,
                                   .raw_quote = kGemmaQuote};

ParameterTags QwenParameterTags() {
  return {.begin = "<parameter=",
          .key_end = ">\n",
          .string_key_end = ">\n",
          .end = "\n</parameter>",
          .separator = "\n",
          .excludes = {"</parameter>", "<parameter=", "</function>"}};
}

SchemaRules::SchemaRules(const ValueSpelling& spelling, bool canonical, SchemaLogic& logic,
                         RuleSet& rules, Effort& effort)
    : spelling_(spelling),
      canonical_(canonical),
      logic_(logic),
      rules_(rules),
      effort_(effort),
      bare_({}, rules, effort),
      quoted_({.escapes = spelling.escapes,
               .closer = "\"",
               .followers = CharSet::Of(spelling.after_string),
               .canonical = canonical},
              rules, effort),
      pad_(Literal("")),
      gap_(Literal(spelling.raw_quote.empty() ? " " : "")) {}

SchemaRules::SchemaRules(const Constraint& constraint, const ValueSpelling& spelling,
                         SchemaLogic& logic, RuleSet& rules, Effort& effort)
    : SchemaRules(spelling, /*canonical=*/false, logic, rules, effort) {
  options_.closes_objects = constraint.closes_objects;
  if (!spelling.raw_quote.empty()) return;
  if (!constraint.whitespace_pattern.empty()) {
    pad_ = gap_ = WhiteSpace(constraint.whitespace_pattern, spelling, rules, effort);
  } else if (constraint.any_whitespace) {
    pad_ = gap_ = WhiteSpace(kWhiteSpace, spelling, rules, effort);
  }
}

const Schema* SchemaRules::Read(const Json& document) {
  return &documents_.emplace_back(ReadSchemas(document, options_, effort_)).front();
}

Symbol SchemaRules::Value(const Json& document, const Json* also) {
  Conjunction schemas{Read(document)};
  if (also != nullptr) {
    schemas.push_back(&documents_.emplace_back(ReadSchemas(*also, {}, effort_)).front());
  }
  Symbol value = rules_.Needed(ValueRule(schemas));
  DefineQueued();
  return value;
}

Symbol SchemaRules::ValueRule(const Conjunction& schemas) {
  effort_.Spend(8 + schemas.size());
  const auto [entry, added] = values_.try_emplace(schemas);
  if (added) queue_.emplace_back(schemas, entry->second = rules_.Rule());
  return entry->second;
}

void SchemaRules::DefineQueued() {
  for (; !queue_.empty(); queue_.pop_front()) {
    const auto& [schemas, rule] = queue_.front();
    for (const auto& [each, values] : logic_.Cases(schemas)) {
      if (values) {
        std::vector<std::string> texts;
        for (const Json* value : *values) texts.push_back(Write(*value, each));
        rules_.Add(rule, {rules_.OneOf(std::move(texts))});
      } else {
        AddCase(rule, each, IntendedTypes(each));
      }
    }
  }
  if (canonical_rules_ != nullptr) canonical_rules_->DefineQueued();
}

std::string SchemaRules::Write(const Json& value, const Conjunction& schemas) {
  if (!spelling_.raw_quote.empty()) {
    std::string text = DumpJson(value);
    std::erase(text, '\\');
    if (text.find(spelling_.raw_quote) != std::string::npos) {
      throw Error("A value of 'enum' or 'const' cannot hold {}.", spelling_.raw_quote);
    }
  }
  // To draft 4, 1.0 is no integer.
  const bool integer = value.is_number() && (CommonTypes(schemas) & kFraction) == 0;
  return canonical_ || integer ? WriteCanonical(value) : spelling_.write(value);
}

std::string SchemaRules::WriteCanonical(const Json& value) {
  if (value.is_number()) return ToDecimal(value).Text();
  if (!value.is_structured()) return spelling_.write(value);
  std::map<int, std::string> parts;
  for (auto part = value.begin(); part != value.end(); ++part) {
    const int rank = value.is_array() ? Count(parts) : KeyRank(part.key());
    parts[rank] = (value.is_array() ? "" : DumpJson(part.key()) + ": ") + WriteCanonical(*part);
  }
  std::string text;
  for (const auto& [rank, part] : parts) text += (text.empty() ? "" : ", ") + part;
  return value.is_array() ? '[' + text + ']' : '{' + text + '}';
}

int SchemaRules::KeyRank(const std::string& key) {
  return key_ranks_.try_emplace(key, Count(key_ranks_)).first->second;
}

ObjectPlan SchemaRules::Plan(const Conjunction& schemas) {
  ObjectPlan plan = PlanObject(schemas, logic_, effort_);
  if (!spelling_.raw_quote.empty()) std::ranges::stable_sort(plan.named, KeyComesFirst);
  if (!canonical_) return plan;
  for (const ObjectPlan::Named& member : plan.named) KeyRank(member.key);
  std::ranges::sort(plan.named, {},
                    [this](const ObjectPlan::Named& member) { return KeyRank(member.key); });
  // Keys that the schema does not name could come in any order, so such a key must stand alone.
  if (plan.named.empty()) {
    plan.count.max = std::min<std::int64_t>(plan.count.max, 1);
  } else {
    plan.others.clear();
  }
  return plan;
}

SchemaRules& SchemaRules::UniqueItemRules(const Conjunction& schemas) {
  if (!spelling_.raw_quote.empty()) {
    throw Error("The keyword 'uniqueItems' at {} is not supported in this model's notation.",
                schemas[0]->path);
  }
  // Each item that is required must have more values than there are items before it.
  const std::int64_t required = CommonCount(schemas, &Schema::item_count).min;
  for (std::int64_t index = required - 1; index > 0; --index) {
    const Conjunction item = ItemSchemas(schemas, index);
    effort_.Spend(8 + schemas.size());
    if (index + 1 < required && item == ItemSchemas(schemas, index + 1)) continue;
    if (CountValues(item, index + 1, logic_, effort_) <= index) {
      throw Error(
          "The keyword 'uniqueItems' at {}: The items may have too few values to fill 'minItems'.",
          schemas[0]->path);
    }
  }
  if (canonical_) return *this;
  if (canonical_rules_ == nullptr) {
    canonical_rules_.reset(new SchemaRules(spelling_, /*canonical=*/true, logic_, rules_, effort_));
  }
  return *canonical_rules_;
}

void SchemaRules::AddCase(const Symbol& rule, const Conjunction& schemas, unsigned types) {
  if ((types & kNull) != 0) rules_.Add(rule, {Literal(spelling_.null_word)});
  if ((types & kBoolean) != 0) {
    rules_.Add(rule, {Literal(spelling_.true_word)});
    rules_.Add(rule, {Literal(spelling_.false_word)});
  }
  if ((types & (kInteger | kFraction)) != 0) rules_.Add(rule, {Number(schemas)});
  const bool raw = !spelling_.raw_quote.empty();
  if ((types & kString) != 0) {
    rules_.Add(rule, {Literal(raw ? spelling_.raw_quote : "\""), StringBody(schemas)});
  }
  if ((types & kArray) != 0) rules_.Add(rule, {Array(schemas)});
  if ((types & kObject) == 0) return;

  const Notation json{.open = {Literal("{"), pad_},
                      .separator = {Literal(","), gap_},
                      .close = {pad_, Literal("}")},
                      .named = [&](const std::string& key, const Conjunction& value) -> Sequence {
                        return {Literal(spelling_.write_key(key) + ":"), gap_, ValueRule(value)};
                      },
                      .other = [&](const Automaton& keys, const Conjunction& value) -> Sequence {
                        if (raw) return {BareKey(keys), Literal(":"), ValueRule(value)};
                        return {Literal("\""), quoted_.Of(keys), Literal(":"), gap_,
                                ValueRule(value)};
                      }};
  rules_.Add(rule, {Object(Plan(schemas), json)});
}

Symbol SchemaRules::Number(const Conjunction& schemas) {
  NumberSet set = CommonNumbers(schemas);
  set.canonical = canonical_;
  std::string key = fmt::format("{:d}{:d}", set.integers, set.fractions);
  for (const Bound& bound : set.bounds) {
    key += fmt::format(" {:d}{:d}{}", bound.lower, bound.exclusive, bound.value.Text());
  }
  for (const Divisor& divisor : set.divisors) {
    key += fmt::format(" /{:d}{}e{}", divisor.excluded, divisor.units, divisor.scale);
  }
  effort_.Spend(key.size());
  const auto [entry, added] = numbers_.try_emplace(key);
  if (!added) return entry->second;

  if (set.integers && set.fractions && !canonical_ && set.bounds.empty() && set.divisors.empty()) {
    // The exponent stays within a double's.
    constexpr std::string_view kAny = R"(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?[0-2]?\d?\d)?)";
    return entry->second = bare_.Of(RegexAutomaton(kAny, effort_));
  }
  try {
    return entry->second = bare_.Of(NumberAutomaton(set, effort_));
  } catch (const TooLarge& error) {
    if (schemas.empty()) throw;
    throw TooLarge("The combination of 'minimum', 'maximum' and 'multipleOf' at {}: {}",
                   schemas[0]->path, error.what());
  }
}

Symbol SchemaRules::StringBody(const Conjunction& schemas) {
  if (!spelling_.raw_quote.empty()) return RawQuoted().Of(schemas, logic_.breadth());
  const CountRange length = CommonCount(schemas, &Schema::length);
  if (!HasPattern(schemas)) return quoted_.OfLength(length);
  std::vector<const void*> sets;
  for (const Schema* schema : schemas) {
    if (schema->pattern != nullptr) sets.push_back(schema->pattern.get());
    if (schema->format != nullptr) sets.push_back(schema->format);
  }
  const auto [entry, added] = strings_.try_emplace({std::move(sets), length});
  if (added) entry->second = quoted_.Of(StringAutomaton(schemas, logic_.breadth(), effort_));
  return entry->second;
}

Symbol SchemaRules::Array(const Conjunction& schemas) {
  const CountRange count = CommonCount(schemas, &Schema::item_count);
  Symbol array = rules_.Rule();
  if (count.min == 0) rules_.Add(array, {Literal("["), pad_, Literal("]")});
  if (count.max == 0 || count.empty()) return array;

  Sequence open{Literal("["), pad_};
  Sequence separator{Literal(","), gap_};
  const bool unique = count.max > 1 && std::ranges::any_of(schemas, &Schema::unique_items);
  SchemaRules& items = unique ? UniqueItemRules(schemas) : *this;
  if (unique) {
    const Symbol mark = rules_.Rule({{}, {Literal(kUniqueMark)}});
    for (Sequence* start : {&open, &separator}) start->insert(start->begin() + 1, mark);
  }

  // The first item and those with schemas of their own are written out, from the last backwards.
  std::int64_t listed = 1;
  for (const Schema* schema : schemas)
    listed = std::max<std::int64_t>(listed, std::ssize(schema->prefix_items));
  listed = std::min(listed, count.max);
  const auto item = [&](std::int64_t index) {
    return items.ValueRule(ItemSchemas(schemas, index));
  };
  Symbol rest = rules_.Repeat(rules_.Rule({Join(separator, {item(listed)})}),
                              {std::max<std::int64_t>(count.min - listed, 0),
                               count.bounded() ? count.max - listed : count.max});
  for (std::int64_t index = listed - 1; index > 0; --index) {
    rest = rules_.Rule({Join(separator, {item(index), rest})});
    if (index >= count.min) rules_.Add(rest, {});
  }
  rules_.Add(array, Join(open, {item(0), rest, pad_, Literal("]")}));
  return array;
}

Symbol SchemaRules::Object(const ObjectPlan& plan, const Notation& notation) {
  CountRange count = plan.count;
  if (plan.others.empty() && count.max >= std::ssize(plan.named))
    count.max = CountRange::kUnbounded;
  // Members are counted only up to the number beyond which the bounds no longer change anything.
  const int top =
      static_cast<int>(std::min(count.bounded() ? count.max : count.min, std::ssize(plan.named)));

  // By the number of members so far: `next` is a member from here on and all that follows it, and
  // `rest` is all that follows a member. They are built from the last member backwards.
  const Symbol other = rules_.Rule();
  for (const ObjectPlan::Other& members : plan.others)
    rules_.Add(other, notation.other(members.keys, members.value));
  const Symbol further = rules_.Rule({Join(notation.separator, {other})});
  std::vector<Symbol> next;
  for (int seen = 0; seen <= top; ++seen) {
    next.push_back(rules_.Rule());
    if (plan.others.empty() || seen + 1 < count.min || seen >= count.max) continue;
    const CountRange more{0, count.bounded() ? count.max - seen - 1 : count.max};
    rules_.Add(next.back(), Join({other, rules_.Repeat(further, more)}, notation.close));
  }

  bool may_end = true;
  for (int index = Count(plan.named) - 1; index >= 0; --index) {
    const ObjectPlan::Named& member = plan.named[index];
    const Sequence written =
        member.allowed ? notation.named(member.key, member.value) : Sequence{rules_.Rule()};
    std::vector<Symbol> here;
    for (int seen = 0; seen <= std::min(top, index); ++seen) {
      here.push_back(rules_.Rule());
      if (!member.required) rules_.Add(here.back(), {next[seen]});
      if (seen >= count.max) continue;
      const Symbol rest = rules_.Rule({Join(notation.separator, {next[std::min(seen + 1, top)]})});
      if (may_end && seen + 1 >= count.min) rules_.Add(rest, notation.close);
      rules_.Add(here.back(), Join(written, {rest}));
    }
    next = std::move(here);
    may_end = may_end && !member.required;
  }

  Symbol object = rules_.Rule({Join(notation.open, {next[0]})});
  if (may_end && count.min == 0) rules_.Add(object, Join(notation.open, {notation.close.back()}));
  return object;
}

Symbol SchemaRules::Members(const Json& document, const Notation& notation, const char* what) {
  Symbol members = rules_.Needed(rules_.Rule());
  for (const auto& [each, values] : logic_.Cases({Read(document)})) {
    if ((CommonTypes(each) & kObject) == 0) continue;
    if (values) throw Error("{} cannot have 'enum' or 'const' as a whole.", what);
    rules_.Add(members, {Object(PlanObject(each, logic_, effort_), notation)});
  }
  DefineQueued();
  return members;
}

RawStrings& SchemaRules::Raw(const std::string& closer, const std::vector<std::string>& tags) {
  return raw_strings_.try_emplace({closer, tags}, closer, tags, rules_, effort_).first->second;
}

// A special token is offered only where its misspelling is not, so a string may not hold even the
// quote without its last character.
RawStrings& SchemaRules::RawQuoted() {
  const std::string quote(spelling_.raw_quote);
  return Raw(quote, {quote.substr(0, quote.size() - 1)});
}

Symbol SchemaRules::BareKey(const Automaton& keys) {
  if (!bare_keys_) bare_keys_ = RegexAutomaton(kBareKey, effort_);
  return bare_.Of(keys.Intersect(*bare_keys_, effort_));
}

Symbol SchemaRules::XmlValue(const Conjunction& schemas, const ParameterTags& tags) {
  RawStrings& raw = Raw(tags.end, tags.excludes);
  const Symbol literal = rules_.Rule();
  const Symbol string = rules_.Rule();
  for (const auto& [each, values] : logic_.Cases(schemas)) {
    if (values) {
      std::vector<std::string> literals;
      std::vector<std::string> strings;
      for (const Json* value : *values) {
        std::string text = value->is_string() ? value->get<std::string>() : spelling_.write(*value);
        if (raw.CanHold(text)) (value->is_string() ? strings : literals).push_back(std::move(text));
      }
      rules_.Add(literal, {rules_.OneOf(std::move(literals))});
      rules_.Add(string, {rules_.OneOf(std::move(strings)), Literal(tags.end)});
      continue;
    }
    const unsigned types = IntendedTypes(each);
    AddCase(literal, each, types & ~kString);
    if ((types & kString) == 0) continue;
    rules_.Add(string, {raw.Of(each, logic_.breadth())});
    if (!tags.cdata) continue;
    rules_.Add(string, {Literal("<![CDATA["),
                        Raw("]]>" + tags.end, tags.excludes).Of(each, logic_.breadth())});
  }
  return rules_.Rule({{Literal(tags.key_end), literal, Literal(tags.end)},
                      {Literal(tags.string_key_end), string}});
}

Symbol SchemaRules::XmlParameters(const Json& document, const ParameterTags& tags) {
  const char* barred = tags.begin.ends_with('"') ? "<>\n\"" : "<>\n";
  const Notation xml{.separator = {Literal(tags.separator)},
                     .close = {rules_.Rule({{}, {Literal(tags.separator)}})},
                     .named = [&](const std::string& key, const Conjunction& value) -> Sequence {
                       if (key.find_first_of(barred) != std::string::npos) {
                         throw Error("The property '{}' cannot be written as an XML parameter.",
                                     Excerpt(key));
                       }
                       return {Literal(tags.begin + key), XmlValue(value, tags)};
                     },
                     .other = [&](const Automaton& keys, const Conjunction& value) -> Sequence {
                       return {Literal(tags.begin), BareKey(keys), XmlValue(value, tags)};
                     }};
  return Members(document, xml, "XML parameters");
}

Symbol SchemaRules::KeywordArguments(const Json& document) {
  const Notation call{.open = {Literal("(")},
                      .separator = {Literal(", ")},
                      .close = {Literal(")")},
                      .named = [&](const std::string& key, const Conjunction& value) -> Sequence {
                        if (!IsCallName(key)) {
                          throw Error("The property '{}' cannot be written as a keyword argument.",
                                      Excerpt(key));
                        }
                        return {Literal(key + "="), ValueRule(value)};
                      },
                      .other = [&](const Automaton& keys, const Conjunction& value) -> Sequence {
                        return {BareKey(keys), Literal("="), ValueRule(value)};
                      }};
  return Members(document, call, "Keyword arguments");
}

}  // namespace lockstep::grammar
