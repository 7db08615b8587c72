#include <malloc.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "grammar/grammar_compiler.h"
#include "grammar/outputs.h"
#include "grammar/reasoning_state.h"
#include "grammar/spelt_markers.h"
#include "support/environment.h"
#include "support/full_test.h"

namespace lockstep::test {
namespace {

using Kind = Constraint::Kind;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::Not;

constexpr int kHead = 510;  // Ten rows of padding, and no whole number of words.
constexpr TokenId kEndOfText{0};
constexpr TokenId kImStart{1};
constexpr TokenId kImEnd{2};
constexpr std::array kStop = {kImEnd};

const Tokenizer& Tiny() {
  static const Tokenizer tokenizer(Fixture("models/qwen3/tokenizer.json"));
  return tokenizer;
}

std::unique_ptr<GrammarState> Start(const Constraint& constraint,
                                    std::span<const TokenId> stop = kStop) {
  static const GrammarCompiler compiler(Tiny(), kHead);
  return compiler.Start(constraint, stop);
}

Constraint Schema(std::string text) { return {Kind::kJsonSchema, std::move(text)}; }
Constraint Tag(const std::string& format) {
  return {Kind::kStructuralTag, R"({"format":)" + format + "}"};
}

std::unique_ptr<GrammarState> After(const Constraint& constraint, std::string_view text) {
  std::unique_ptr<GrammarState> state = Start(constraint);
  EXPECT_TRUE(Feed(*state, Tiny(), text)) << text;
  return state;
}

bool Admits(const Constraint& constraint, const std::string& text) {
  return Feed(*Start(constraint), Tiny(), text + "<|im_end|>");
}

std::string Refusal(const Constraint& constraint) {
  try {
    Start(constraint);
  } catch (const RequestError& error) {
    EXPECT_EQ(error.field(), constraint.field);
    return error.what();
  }
  return "accepted";
}

std::string Sample(const Constraint& constraint, int seed) {
  std::mt19937 random(seed);
  return Walk(*Start(constraint), Tiny(), kHead, kImEnd, random).value();
}

// The concatenation of `part` for 0 to count - 1.
std::string Repeat(int count, const std::function<std::string(int)>& part) {
  std::string text;
  for (int index = 0; index < count; ++index) text += part(index);
  return text;
}

const Constraint kOk = Schema(R"({"properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})");

// vllm#42403
TEST(Grammar, EveryStopTokenWaitsForTheEndOfTheValue) {
  const TokenId letter = *Tiny().Find("x");
  const std::array stop = {kImEnd, kEndOfText, letter, TokenId{9999}};
  const auto state = Start(Schema(R"({"type": "string", "maxLength": 8})"), stop);
  for (const char* piece : {"\"", "ab", "\""}) {
    EXPECT_THAT(Allowed(*state, 512), Not(Contains(AnyOf(kImEnd, kEndOfText, letter))));
    ASSERT_TRUE(Feed(*state, Tiny(), piece));
  }
  EXPECT_THAT(Allowed(*state, 512), ElementsAre(kEndOfText, kImEnd, letter));

  // vllm#27210: a draft runs on past the stop token.
  const auto draft = state->Fork();
  draft->Accept(kEndOfText);
  draft->Accept(letter);
  EXPECT_THAT(draft->Forced(4), IsEmpty());
  EXPECT_NO_THROW(draft->Mask());
}

// vllm#17894
TEST(Grammar, IntegerBoundsMayBeLarge) {
  const Constraint range =
      Schema(R"({"type":"integer","minimum":5000000000,"maximum":5000000009})");
  for (int seed = 0; seed < 20; ++seed)
    EXPECT_THAT(Sample(range, seed), MatchesRegex("500000000[0-9]"));
}

// llama.cpp#16790
TEST(Grammar, AReferenceIsAFullJsonPointer) {
  const Constraint schema = Schema(R"({"required": ["a", "b"], "properties": {
      "a": {"anyOf": [{"type": "null"}, {"enum": ["x", "y"]}]},
      "b": {"$ref": "#/properties/a/anyOf/1"}}})");
  EXPECT_TRUE(Admits(schema, R"({"a": null, "b": "y"})"));
  EXPECT_FALSE(Admits(schema, R"({"a": null, "b": null})"));
}

// llama.cpp#19051
TEST(Grammar, ARefusalNamesItsCause) {
  const std::vector<std::pair<Constraint, std::string>> cases = {
      {Schema(R"({"type": "string", "pattern": "^(ab$"})"), "'^(ab$'"},
      {Schema(R"({"items": {"contains": {}}})"), "'contains' at #/items"},
      {Schema(R"({"items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3})"),
       "'uniqueItems'"},
      {Schema(R"({"$schema": "http://json-schema.org/draft-03/schema", "divisibleBy": 2})"),
       "'divisibleBy'"},
      {Schema(R"({"properties": {"a": "string"}})"), "#/properties/a"},
      {Schema(R"({"$ref": "other.json"})"), "other.json"},
      {Schema(R"({"oneOf": [{"type": "string"}, {"type": "string"}]})"), "No output"},
      {Schema(R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})"), "No output"},
      {Schema(R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})"), "No output"},
      {Schema("{"), "response_format"},
      {{Kind::kRegex, R"((a)\1)"}, R"(\1 is not supported)"},
      {{Kind::kRegex, "(?<=a)b"}, "Look-behind"},
      {{.kind = Kind::kChoice, .field = "guided_choice"}, "No output"},
      {{Kind::kEbnf, "root ::= other"}, "'other' is not defined"},
      {{Kind::kEbnf, "root ::= \"a\"\n  (=\"b\")"}, "line 2"},
      {{.whitespace_pattern = "[ x]"}, "[ x]"},
      {Tag(R"({"type": "plus", "content": {"type": "qwen_xml_parameter", "json_schema": {"contains": {}}}})"),
       "'contains'"},
      {Tag(R"({"type": "json_schema", "style": "python", "json_schema": {"properties": {"a b": {}}}})"),
       "'a b'"},
      {Tag(R"({"type": "optional", "content": {"type": "json_schema", "json_schema": {"not": {}}}})"),
       "No output"},
      {Tag(R"({"type": "any_text", "max_tokens": 3})"), "'max_tokens'"},
      {{Kind::kStructuralTag,
        R"({"structures": [{"begin": "<a>", "schema": {}, "end": ""}], "triggers": ["<b"]})"},
       "'<a>'"},
  };
  for (const auto& [constraint, cause] : cases) EXPECT_THAT(Refusal(constraint), HasSubstr(cause));
}

TEST(Grammar, HostileSizesAreRefusedBeforeTheLibrarySeesThem) {
  const auto link = [](int index) {
    return fmt::format(R"("{}":{{"$ref":"#/$defs/{}"}},)", index, index + 1);
  };
  const auto chain = [&](int length) {
    return Schema(fmt::format(R"({{"$ref":"#/$defs/0","$defs":{{{}"{}":{{}}}}}})",
                              Repeat(length, link), length));
  };
  const auto fork = [](int) { return R"({"anyOf":[{"minimum":1},{"maximum":9}]},)"; };
  const auto doubling = [](int index) {
    return fmt::format("a{0} ::= a{1} a{1}\n", index, index + 1);
  };
  const auto word = [](int index) { return fmt::format("\"w{}\" | ", index); };
  const std::vector<std::pair<Constraint, std::string>> cases = {
      {Schema(std::string(2 << 20, ' ')), "bytes long"},
      {Schema(Repeat(1000, [](int) { return R"({"items":)"; })), "128"},
      {chain(100), "chain of over 64"},
      {chain(10'000), "too complex"},
      {Schema(R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})"), "cycle"},
      {Schema(R"({"allOf":[)" + Repeat(40, fork) + "{}]}"), "too complex"},
      {Schema(R"({"minItems": 1e12})"), "'minItems'"},
      {Schema(R"({"pattern": "^a*$", "minLength": 20000})"), "'minLength'"},
      {{Kind::kRegex, std::string(50'000, '(')}, "nest over 64"},
      {{Kind::kRegex, "((a{1000}){1000}){1000}"}, "too large"},
      {{Kind::kRegex, ".*a.{40}"}, "states"},
      {{Kind::kRegex, "a{99999999999999999999}"}, "count"},
      {Schema(R"({"pattern": "^a{2, 5}$"})"), "no space"},
      {{Kind::kEbnf, "root ::= " + std::string(50'000, '(')}, "nest over 64"},
      {{Kind::kEbnf, "root ::= a0\n" + Repeat(80, doubling) + "a80 ::= \"x\""}, "characters"},
      {{Kind::kEbnf, "root ::= " + Repeat(1000, [](int) { return "[a-z]{0,999} "; })}, "rules"},
      {{Kind::kEbnf, "a ::= " + Repeat(5000, word) + "\"w\"\nroot ::= " +
                         Repeat(5000, [&](int index) { return "a " + word(index); })},
       "too large"},
  };
  for (const auto& [constraint, cause] : cases) EXPECT_THAT(Refusal(constraint), HasSubstr(cause));
}

TEST(Grammar, ClosedObjectsHaveOnlyTheirOwnProperties) {
  Constraint schema =
      Schema(R"({"properties": {"a": {}}, "anyOf": [{"additionalProperties": true}]})");
  EXPECT_TRUE(Admits(schema, R"({"a": {"c": 1}, "b": 2})"));
  schema.closes_objects = true;
  EXPECT_FALSE(Admits(schema, R"({"a": {"c": 1}, "b": 2})"));
  EXPECT_TRUE(Admits(schema, R"({"a": {"c": 1}})"));
}

TEST(Grammar, UniqueItemsBindNoFreeTextAndSurviveADraft) {
  const Constraint tags{Kind::kStructuralTag, R"({"triggers": ["<a>"], "structures": [
      {"begin": "<a>", "schema": {"items": {"type": "integer"}, "uniqueItems": true}, "end": "."}]})"};
  const auto committed = After(tags, "So [1, 1] <a>[1, ");
  EXPECT_TRUE(Feed(*committed->Fork(), Tiny(), "2, 3]. [2, 2]<a>[1].<|im_end|>"));
  EXPECT_FALSE(Feed(*committed->Fork(), Tiny(), "2, 1]"));
  EXPECT_TRUE(Feed(*committed, Tiny(), "3, 2].<|im_end|>"));
}

TEST(Grammar, LargeCountsCostLittle) {
  EXPECT_TRUE(Admits(Schema(R"({"items": {"maxLength": 2000000000}, "maxItems": 2000000000})"),
                     R"(["a", "b"])"));
}

TEST(Grammar, ALongListOfChoicesIsExact) {
  Constraint list{.kind = Kind::kChoice, .choices = {std::string(999, 'a'), std::string(998, 'a')}};
  for (int number = 0; number < 3000; number += 3)
    list.choices.push_back(fmt::format("n{}{}", number % 2 == 0 ? "ä" : "ö", number));
  for (const char* text : {"nä0", "nä12", "nä120", "nö2997"})
    EXPECT_TRUE(Admits(list, text)) << text;
  for (const char* text : {"n", "nä1", "nö12", "nä3000"}) EXPECT_FALSE(Admits(list, text)) << text;
  for (int length = 997; length <= 1000; ++length) {
    EXPECT_EQ(Admits(list, std::string(length, 'a')), length == 998 || length == 999);
  }
}

TEST(Grammar, ChoicesAndGrammarsAdmitExactlyTheirTexts) {
  const Constraint choice{.kind = Kind::kChoice, .choices = {"yes", "yes\n\"é\\", ""}};
  for (const std::string& text : choice.choices) EXPECT_TRUE(Admits(choice, text));
  EXPECT_FALSE(Admits(choice, "ye"));

  const Constraint sum{Kind::kEbnf, R"gbnf(
      root ::= root ("+" | "\u2212") term | term  # Left recursion.
      term ::= [1-9] [0-9]{0,2} | "(" root ")" | "ab"{2,3} | endless
      endless ::= "?" endless)gbnf"};
  EXPECT_TRUE(Admits(sum, "1+(234−abab)"));
  for (const char* text : {"1+", "2345", "ab", "abababab"}) EXPECT_FALSE(Admits(sum, text)) << text;
  EXPECT_FALSE(Feed(*Start(sum), Tiny(), "?"));
}

TEST(Grammar, WhiteSpaceIsBoundedOrAsAsked) {
  EXPECT_TRUE(Admits({}, "{\n    \"a\": [1,2, {}]\n}"));
  EXPECT_FALSE(Admits({}, "[]"));
  for (const char space : {' ', '\n', '\t'})
    EXPECT_FALSE(Feed(*Start({}), Tiny(), "{\n" + std::string(65, space)));
  EXPECT_TRUE(Admits({.any_whitespace = false}, R"({"a": [1, 2]})"));
  EXPECT_FALSE(Admits({.any_whitespace = false}, R"({"a": [1,2]})"));
  EXPECT_TRUE(Admits({.whitespace_pattern = "\t?"}, "{\"a\":\t1}"));
  EXPECT_FALSE(Admits({.whitespace_pattern = "\t?"}, "{\"a\": 1}"));
}

TEST(Grammar, ASpecialTokenIsAllowedOnlyWhereATagSpellsIt) {
  const Constraint tags{Kind::kStructuralTag, R"({"triggers": ["<|im_start|>"], "structures": [
      {"begin": "<|im_start|>f", "schema": {"type": "string"}, "end": "<|endoftext|>"}]})"};
  const auto specials = [](const Constraint& constraint, std::string_view text) {
    std::vector<TokenId> allowed = Allowed(*After(constraint, text), 512);
    std::erase_if(allowed, [](TokenId token) {
      return !Tiny().vocabulary().Bytes(token).empty() && !Tiny().vocabulary().IsSpecial(token);
    });
    return allowed;
  };
  EXPECT_THAT(specials(tags, "Well"), ElementsAre(kImStart, kImEnd));
  EXPECT_THAT(specials(tags, "Well<|im_start|>f\"in"), IsEmpty());
  EXPECT_THAT(specials(tags, "Well<|im_start|>f\"in\""), ElementsAre(kEndOfText));
  EXPECT_TRUE(
      Admits(tags, "Well<|im_start|>f\"\"<|endoftext|> and <|im_start|>f\"\"<|endoftext|>"));
  EXPECT_FALSE(Admits(tags, "Well<|im_start|>g"));
  EXPECT_THAT(specials({Kind::kRegex, ".+x"}, "a"), IsEmpty());
  EXPECT_TRUE(Admits(Tag(R"({"begin": "a", "content": {"type": "any_text"}, "end": "<|im_end|>"})"),
                     "abc"));
}

TEST(Grammar, ListsOfTagsKeepTheirCounts) {
  const auto list = [](const std::string& fields) {
    return Tag(
        "{" + fields +
        R"(, "tags": [{"begin": "<a>", "content": {"type": "any_text"}, "end": ["</a>", "."]}]})");
  };
  const std::string separated = R"("type": "tags_with_separator", "separator": ";")";
  const std::string triggered = R"("type": "triggered_tags", "triggers": ["<a"])";
  for (const std::string& type : {separated, triggered}) {
    EXPECT_TRUE(Admits(list(type), ""));
    EXPECT_TRUE(Admits(list(type), "<a>x</a>;<a>y."));
    EXPECT_FALSE(Admits(list(type), "<a>x"));
    EXPECT_FALSE(Admits(list(type + R"(, "at_least_one": true)"), ""));
    EXPECT_TRUE(Admits(list(type + R"(, "stop_after_first": true)"), "<a>x</a>"));
    EXPECT_FALSE(Admits(list(type + R"(, "stop_after_first": true)"), "<a>x</a>;<a>y."));
  }
}

const Constraint kOrder =
    Schema(R"({"required": ["customer_name", "delivery_address", "größe"], "properties": {
    "customer_name": {"type": "string", "maxLength": 90},
    "delivery_address": {"properties": {"street_and_number": {"type": "string"}}, "required": ["street_and_number"]},
    "größe": {"type": "number", "minimum": 1}}})");

TEST(Grammar, DraftsFollowTheLayoutOfTheOutputSoFar) {
  const auto draft = [](const Constraint& constraint, std::string_view text, int limit = 64) {
    return Tiny().Decode(After(constraint, text)->Forced(limit), false);
  };
  EXPECT_THAT(draft(kOrder, R"({"customer_name": "A")"),
              testing::StartsWith(R"(, "delivery_address": {"street_and_number":)"));
  EXPECT_THAT(draft(kOrder, R"({"customer_name":"A")"),
              testing::StartsWith(R"(,"delivery_address":{"street_and_number)"));
  const std::string address = ",\n  \"delivery_address\": {\n    \"street_and_number\": \"";
  EXPECT_EQ(draft(kOrder, "{\n  \"customer_name\": \"A\""), address);
  EXPECT_THAT(draft(kOrder, "{\n  \"customer_name\": \"A\"" + address + "B\""),
              testing::StartsWith("\n  },\n  \"größe\":"));
  EXPECT_EQ(draft(kOrder, R"({"customer_name": "A)"), "");
  EXPECT_EQ(After(kOrder, "")->Forced(3).size(), 3U);
  // Both choices begin with the same byte.
  EXPECT_EQ(draft({.kind = Kind::kChoice, .choices = {"1ä", "1ö"}}, ""), "1");
  // The space belongs to the token " true".
  EXPECT_EQ(draft(kOk, ""), R"({"ok":)");
}

void ExpectExactMasks(const Tokenizer& tokenizer, TokenId stop, int seeds) {
  const int head = tokenizer.vocabulary().size();
  const GrammarCompiler compiler(tokenizer, head);
  const std::vector<Constraint> constraints = {
      kOrder,
      {},
      Schema(R"({"items": {"type": "string", "minLength": 35, "maxLength": 50}, "maxItems": 2})"),
      Tag(R"({"type": "qwen_xml_parameter", "json_schema": {"required": ["a", "b"], "properties": {"a": {"type": "string", "minLength": 9, "maxLength": 60}, "b": {"type": "string"}}}})"),
      Tag(R"({"type": "json_schema", "style": "python", "json_schema": {"required": ["a", "b"], "properties": {"a": {"items": {"type": ["boolean", "null"]}}, "b": {"type": "string", "maxLength": 40}}}})")};
  for (const Constraint& constraint : constraints) {
    for (int seed = 0; seed < seeds; ++seed) {
      std::mt19937 random(seed);
      const auto state = compiler.Start(constraint, {&stop, 1});
      std::string text;
      for (int step = 0; step < 60 && text.find("<|im_end|>") == std::string::npos; ++step) {
        for (const TokenId token : MaskErrors(*state, tokenizer.vocabulary())) {
          FAIL() << "After '" << text << "': " << tokenizer.Spelling(token);
        }
        const TokenId token = Draw(Allowed(*state, head), tokenizer.vocabulary(), random);
        state->Accept(token);
        text += tokenizer.vocabulary().Bytes(token);
      }
    }
  }
}

TEST(Grammar, AMaskHoldsTheTokensWhoseBytesFit) {
  ExpectExactMasks(Tiny(), kImEnd, FullRun() ? 10 : 1);
}

FULL_TEST(Grammar, AMaskHoldsTheRealTokensWhoseBytesFit) {
  if (!RealModel()) GTEST_SKIP() << "LOCKSTEP_TEST_MODEL is not set";
  const Tokenizer tokenizer(*RealModel() / "tokenizer.json");
  ExpectExactMasks(tokenizer, *tokenizer.Find("<|im_end|>"), 1);
}

// The library shares masks between rules that look alike, whichever request they came with.
TEST(Grammar, AMaskDoesNotDependOnEarlierGrammars) {
  const std::array<std::string, 9> parts = {R"("t")",   R"("he")", R"(" ")",
                                            R"("in"?)", "[a-t]",   "[e-r ]*",
                                            "a",        "b{1,3}",  R"(("e" root)?)"};
  std::mt19937 random(1);
  const auto sequence = [&](std::size_t choices) {
    const int length = 1 + static_cast<int>(random() % 3);
    return Repeat(length, [&](int) { return parts[random() % choices] + " "; });
  };
  for (int round = 0; round < (FullRun() ? 1000 : 40); ++round) {
    std::string text = "root ::= " + sequence(parts.size());
    text += "\nb ::= " + sequence(7);
    text += "\na ::= " + sequence(6);
    const auto state = Start({Kind::kEbnf, text});
    for (int step = 0; step < 6; ++step) {
      ASSERT_THAT(MaskErrors(*state, Tiny().vocabulary()), IsEmpty()) << text;
      const TokenId token = Draw(Allowed(*state, kHead), Tiny().vocabulary(), random);
      if (token == kImEnd) break;
      state->Accept(token);
    }
  }
}

FULL_TEST(GrammarCompiler, EverNewGrammarsStayWithinTheMemoryForSharedMasks) {
  const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const GrammarCompiler compiler(Tiny(), kHead, {.cache_entries = 1});
  const std::size_t before = heap();
  for (int round = 0; round < 4000; ++round) {  // A mask for each digit, 400,000 in all.
    const std::string digits = fmt::format("{:0100}", round);
    ASSERT_TRUE(Feed(*compiler.Start({Kind::kRegex, digits}, kStop), Tiny(), digits));
  }
  EXPECT_LT(heap(), before + (std::size_t{80} << 20));
}

TEST(GrammarCompiler, ThreadsShareASmallCacheAndStatesOutliveTheirEntries) {
  const GrammarCompiler compiler(Tiny(), kHead, {.cache_entries = 2, .max_compiles = 2});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::vector<std::unique_ptr<GrammarState>> states(20);
      for (int index = 0; index < 20; ++index)
        states[index] = compiler.Start({Kind::kRegex, std::to_string(index % 5)}, kStop);
      for (int index = 0; index < 20; ++index) {
        EXPECT_THAT(Allowed(*states[index], kHead),
                    ElementsAre(*Tiny().Find(std::to_string(index % 5))));
      }
    });
  }
}

TEST(GrammarCompiler, AnAbandonedCompileServesALaterRequest) {
  const GrammarCompiler compiler(Tiny(), kHead, {.timeout = Seconds(0), .max_compiles = 1});
  // With no time to wait, a request succeeds only from the cache.
  const Constraint slow{Kind::kRegex, "a{3000}"};
  int refusals = 0;
  for (std::unique_ptr<GrammarState> state; state == nullptr;) {
    try {
      state = compiler.Start(slow, kStop);
    } catch (const RequestError& error) {
      ASSERT_THAT(error.what(), HasSubstr("s to compile"));
      ++refusals;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  EXPECT_GT(refusals, 0);
}

TEST(GrammarCompiler, AnAmbiguousGrammarIsInterrupted) {
  const GrammarCompiler compiler(Tiny(), kHead, {.token_timeout = Seconds(0)});
  const auto state =
      compiler.Start({Kind::kEbnf, R"(root ::= (("a"{0,999}){0,999}){0,999})"}, kStop);
  EXPECT_THAT([&] { Feed(*state, Tiny(), std::string(999, 'a')); },
              testing::ThrowsMessage<Error>(HasSubstr("less ambiguous")));
}

// vllm#36138
TEST(GrammarCompiler, AnInterruptedSearchForADraftLeavesTheStateWhereItWas) {
  const GrammarCompiler compiler(Tiny(), kHead, {.token_timeout = Seconds(0)});
  const std::string digits = Repeat(400, [](int index) { return std::to_string(index); });
  const auto state = compiler.Start({Kind::kRegex, digits}, kStop);
  ASSERT_TRUE(Feed(*state, Tiny(), digits.substr(0, 5)));
  EXPECT_THROW(state->Forced(4), Error);
  EXPECT_TRUE(Feed(*state->Fork(), Tiny(), digits.substr(5) + "<|im_end|>"));
  EXPECT_TRUE(Feed(*state, Tiny(), digits.substr(5) + "<|im_end|>"));
}

TEST(Reasoning, TheMaskAppliesFromTheTokenAfterTheMarkerAnywhereInADraft) {
  const TokenId a = *Tiny().Find("a");
  for (int before = 0; before < 5; ++before) {
    const auto committed = AfterReasoning({.end = {a, a, kImStart}}, Start(kOk), kHead);
    const auto draft = committed->Fork();
    for (int index = 0; index < before + 2; ++index) draft->Accept(a);
    EXPECT_EQ(draft->Mask(), nullptr);
    draft->Accept(kImStart);
    EXPECT_EQ(Allowed(*draft, kHead), Allowed(*Start(kOk), kHead));
    EXPECT_TRUE(Feed(*draft, Tiny(), R"({"ok": true}<|im_end|>)"));
    EXPECT_EQ(committed->Mask(), nullptr);
  }
}

TEST(Reasoning, AnImplicitEndIsTheFirstTokenOfTheAnswer) {
  const ReasoningGate gate{.end = {kEndOfText}, .implicit_ends = {kImStart}};
  const auto call = AfterReasoning(
      gate, Start(Tag(R"({"type": "const_string", "value": "<|im_start|>7"})")), kHead);
  EXPECT_EQ(call->Mask(), nullptr);
  ASSERT_TRUE(Feed(*call, Tiny(), "Hmm<|im_start|>"));
  EXPECT_THAT(Allowed(*call, kHead), ElementsAre(*Tiny().Find("7")));

  const std::vector<TokenId> allowed = Allowed(*AfterReasoning(gate, Start(kOk), kHead), 512);
  EXPECT_EQ(Count(allowed), kHead - 1);
  EXPECT_THAT(allowed, Not(Contains(kImStart)));
}

// The implicit end is "[x".
std::unique_ptr<GrammarState> AfterSpelt(std::string_view end, const Constraint& answer) {
  const ReasoningGate gate{.end = Tiny().Encode(end, false)};
  return AfterReasoning(gate, Start(answer), kHead,
                        std::make_shared<const SpeltMarkers>(Tiny(), gate, "[x"));
}

bool FeedByCharacters(GrammarState& state, std::string_view text) {
  return std::ranges::all_of(text, [&](char c) { return Feed(state, Tiny(), {&c, 1}); });
}

TEST(Reasoning, ASpeltMarkerEndsItHoweverTheTokensCutIt) {
  ASSERT_LT(Tiny().Encode("<the", false).size(), 4);
  const auto state = AfterSpelt("<the", kOk);
  ASSERT_TRUE(FeedByCharacters(*state, "a<t<<the"));
  EXPECT_EQ(Allowed(*state, kHead), Allowed(*Start(kOk), kHead));
}

TEST(Reasoning, NoTokenRunsOnPastASpeltMarkerOrHidesInIt) {
  const auto state = AfterSpelt("<i", kOk);
  const TokenId in = Tiny().Find("in").value();
  EXPECT_THAT(Allowed(*state, kHead), testing::IsSupersetOf({in, kImEnd}));
  ASSERT_TRUE(Feed(*state, Tiny(), "<"));
  const std::vector<TokenId> allowed = Allowed(*state->Fork(), kHead);
  EXPECT_THAT(allowed, Contains(Tiny().Find("i").value()));
  EXPECT_THAT(allowed, Not(Contains(AnyOf(in, kImStart))));
}

TEST(Reasoning, ASpeltImplicitEndBeginsTheAnswerOrIsMasked) {
  const auto call = AfterSpelt("<the", {Kind::kRegex, R"(\[x7)"});
  ASSERT_TRUE(FeedByCharacters(*call, "a[[x"));
  EXPECT_THAT(Allowed(*call, kHead), ElementsAre(*Tiny().Find("7")));

  const auto other = AfterSpelt("<the", kOk);
  EXPECT_TRUE(FeedByCharacters(*other, "x["));
  EXPECT_FALSE(FeedByCharacters(*other, "x"));
}

TEST(Reasoning, TheBudgetForcesWhatIsLeftOfTheMarker) {
  const TokenId a = *Tiny().Find("a");
  const auto state =
      AfterReasoning({.end = {a, kImStart, kEndOfText}, .budget = 2}, nullptr, kHead);
  state->Accept(*Tiny().Find("b"));
  EXPECT_EQ(state->Mask(), nullptr);
  state->Accept(a);
  EXPECT_THAT(state->Forced(5), ElementsAre(kImStart, kEndOfText));
  for (const TokenId token : {kImStart, kEndOfText}) {
    EXPECT_THAT(Allowed(*state, kHead), ElementsAre(token));
    state->Accept(token);
  }
  EXPECT_EQ(state->Mask(), nullptr);
}

}  // namespace
}  // namespace lockstep::test
