#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/json.h"
#include "harness/dice.h"
#include "parsers/parsing.h"
#include "protocol/dialects/registry.h"
#include "protocol/parsers/json_text.h"
#include "protocol/parsers/message_parser.h"
#include "protocol/parsers/output_reader.h"

namespace lockstep {
namespace {

using test::Check;
using test::CutAtRandom;
using test::Parse;
using test::Show;

std::shared_ptr<const ParameterTypes> Types() {
  auto types = std::make_shared<ParameterTypes>();
  types->Add("f", ParseJson(R"({
    "$defs": {"Count": {"type": "integer"}, "Loop": {"anyOf": [{"$ref": "#/$defs/Loop"}]}},
    "properties": {
      "s": {"type": "string"}, "n": {"$ref": "#/$defs/Count"}, "x": {"type": "number"},
      "b": {"type": "boolean"}, "list": {"type": "array"}, "map": {"type": "object"},
      "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "digit": {"enum": ["1", "2"]},
      "any": {}, "loop": {"$ref": "#/$defs/Loop"}}})"));
  return types;
}

const OutputSyntax kHermes{.calls = &HermesCalls()};
const OutputSyntax kXml{.calls = &QwenXmlCalls(), .types = Types()};
const OutputSyntax kLlama{.calls = &LlamaJsonCalls()};
const OutputSyntax kList{.calls = &JsonListCalls()};
const OutputSyntax kNamed{
    .reasoning = &Qwen3Reasoning(), .calls = &BareArgumentsCalls(), .function = "f"};
const OutputSyntax kDeepSeek{.reasoning = &DeepSeekR1Reasoning()};
const OutputSyntax kHarmony{.reasoning = &HarmonyReasoning(), .calls = &HarmonyCalls()};
const OutputSyntax kBoth{.reasoning = &Qwen3Reasoning(),
                         .calls = &QwenXmlCalls(),
                         .other_calls = &HermesCalls(),
                         .types = Types()};

std::string Xml(std::string_view key, std::string_view value) {
  return fmt::format(
      "<tool_call>\n<function=f>\n<parameter={}>\n{}\n</parameter>\n</function>\n</tool_call>", key,
      value);
}

TEST(Hermes, FindsCallsAmongText) {
  Check(kHermes, " a < b <tool> é\n", "' a < b <tool> é\n'");
  Check(kHermes, " \n", "' \n'");
  Check(kHermes,
        "Wait.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"é\": [1]}}\n</tool_call>\nOK",
        "'Wait.\n'f({\"é\": [1]})'\n\nOK'!");
  Check(
      kHermes,
      R"( <tool_call>{"name":"add","arguments":{"n":1}}</tool_call> <tool_call>{"name":"add","arguments":{"n":2}})",
      R"(add({"n":1})add({"n":2})!)");
}

TEST(Hermes, ReadsMembersInAnyOrderAndForm) {
  Check(
      kHermes,
      R"(<tool_call>{"id": 7, "arguments": {"name": "x"}, "name": "\u0066", "z": [{}]}</tool_call>)",
      R"(f({"name": "x"})!)");
  Check(kHermes, R"(<tool_call>{"name": "f"}</tool_call>)", "f({})!");
  Check(kHermes, R"(<tool_call>{"name": "f", "arguments": null}</tool_call>)", "f({})!");
  Check(kHermes, R"(<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}</tool_call>)",
        R"(f({"a": 1})!)");
}

TEST(Hermes, WhatBreaksBeforeTheArgumentsIsContent) {
  for (const std::string text :
       {"<tool_call>", "<tool_call> no </tool_call>", "<tool_call>{oops}",
        R"(<tool_call>{"name": "f)", R"(<tool_call>{"name": 5, "arguments": {}})",
        "<tool_call><function=f></function></tool_call>", "<tool_ca"}) {
    Check(kHermes, text, "'" + text + "'");
  }
  Check(kHermes, R"(<tool_call>{<tool_call>{"name": "f"})", "'<tool_call>{'f({})!");
}

TEST(Hermes, WhatBreaksInsideTheArgumentsIsAnIncompleteCall) {
  Check(kHermes, R"(<tool_call>{"name": "f", "arguments": {"a": "b)", R"(f({"a": "b))");
  Check(kHermes,
        R"(<tool_call>{"name": "f", "arguments": {"a": 1</tool_call><tool_call>{"name": "g"})",
        R"(f({"a": 1)g({}))");
  Check(kHermes, R"(<tool_call>{"name": "f", "arguments": {}}</tool_)", "f({})!");
}

TEST(Hermes, ReadsAListBetweenTheTags) {
  Check(kHermes,
        "<tool_call>[\n{\"name\": \"f\", \"arguments\": {\"a\": [1]}},\n{\"name\": "
        "\"g\"}\n]</tool_call>OK",
        R"(f({"a": [1]})g({})'OK'!)");
  Check(kHermes, "<tool_call>[ ]</tool_call>No tool fits.", "'No tool fits.'");
  Check(kHermes, R"(<tool_call>[{"name": "f"}</tool_call>)", "f({})!");
  Check(kHermes, R"(<tool_call>[{"name": "f"}, {"name": "g", "arguments": {"a)", R"(f({})g({"a))");
  for (const std::string text :
       {"<tool_call> [", "<tool_call>[1]</tool_call>", R"(<tool_call>[ {"a": 1}]</tool_call>)"}) {
    Check(kHermes, text, "'" + text + "'");
  }
}

TEST(Hermes, KeepsOneCallIfParallelCallsAreOff) {
  Check({.calls = &HermesCalls(), .parallel_calls = false},
        R"(<tool_call>{"name": "f"}</tool_call><tool_call>{"name": "g", "arguments": {)", "f({})!");
}

TEST(QwenXml, TypesValuesByTheSchema) {
  const std::vector<std::array<std::string_view, 3>> cases{
      {"s", "12", R"("12")"},    {"s", "\n \"é\"\\\x01\n", R"("\n \"é\"\\\u0001\n")"},
      {"s", "", R"("")"},        {"n", " -12 ", "-12"},
      {"n", "1.5", R"("1.5")"},  {"n", "007", R"("007")"},
      {"x", "1e-3", "1e-3"},     {"b", "True", "true"},
      {"b", "yes", R"("yes")"},  {"list", "[1, \"<\"]", "[1, \"<\"]"},
      {"list", "[1", R"("[1")"}, {"map", "{}", "{}"},
      {"maybe", "None", "null"}, {"maybe", "3", R"("3")"},
      {"digit", "1", R"("1")"},  {"any", "false", "false"},
      {"any", "so", R"("so")"},  {"loop", "1", R"("1")"},
      {"unknown", "1", R"("1")"}};
  for (const auto& [key, value, json] : cases) {
    Check(kXml, Xml(key, value), fmt::format("f({{\"{}\": {}}})!", key, json));
  }
}

// Asserts what the parameters of one call, as pairs of a key and a text, become under `schema`.
void CheckTyped(std::string_view schema,
                const std::vector<std::pair<std::string_view, std::string_view>>& parameters,
                std::string_view json) {
  const auto types = std::make_shared<ParameterTypes>();
  types->Add("f", ParseJson(schema));
  std::string text = "<function=f>\n";
  for (const auto& [key, value] : parameters) {
    text += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  }
  const OutputSyntax syntax{.calls = &QwenXmlCalls(), .types = types};
  text += "</function>";
  const std::string expected = fmt::format("f({})!", json);
  EXPECT_EQ(Parse(syntax, {text}), expected) << schema;
  test::Dice dice(0);
  EXPECT_EQ(Parse(syntax, CutAtRandom(text, dice)), expected) << schema;
}

TEST(QwenXml, FindsTypesThroughAnyUnionOrReference) {
  for (
      const char* schema : {
          R"({"oneOf": [{"properties": {"m": {}}}, {"properties": {"n": {"type": "integer"}}}]})",
          R"({"allOf": [{"$ref": "#/x/0"}], "x": [{"properties": {"n": {"$ref": "#/x/1"}}}, {"enum": [3]}]})",
          R"({"$defs": {"A": {"$anchor": "a", "type": "number"}}, "properties": {"n": {"$ref": "#a"}}})",
          R"({"patternProperties": {"^n": {"type": "integer"}, "^s": {"type": "string"}}})",
          R"({"if": {"required": ["n"]}, "then": {"properties": {"n": {"type": "integer"}}}})",
          R"({"properties": {"n": {"type": "integer", "maximum": 1}, "m": {"$ref": "far.json"}}})",
      }) {
    CheckTyped(schema, {{"n", "3"}, {"s", "4"}}, R"({"n": 3, "s": "4"})");
  }
}

TEST(QwenXml, AValueIsAStringIfOnlyThatIsValid) {
  const char* schema = R"({"additionalProperties": {"anyOf": [
      {"type": "integer", "minimum": 100}, {"type": "string"}, {"const": true}]}})";
  CheckTyped(schema, {{"a", "12"}, {"b", "120"}, {"c", "false"}, {"d", "True"}},
             R"({"a": "12", "b": 120, "c": "false", "d": true})");
}

TEST(QwenXml, TheOtherArgumentsChooseTheBranch) {
  const char* schema = R"({"oneOf": [
      {"properties": {"kind": {"const": "count"}, "v": {"type": "integer"}}, "required": ["kind"]},
      {"properties": {"kind": {"const": "code"}, "v": {"type": "string"}}, "required": ["kind"]}]})";
  CheckTyped(schema, {{"kind", "count"}, {"v", "3"}}, R"({"kind": "count", "v": 3})");
  CheckTyped(schema, {{"kind", "code"}, {"v", "3"}}, R"({"kind": "code", "v": "3"})");
  CheckTyped(schema, {{"v", "3"}, {"kind", "count"}}, R"({"v": 3, "kind": "count"})");
  CheckTyped(schema, {{"v", "3"}, {"kind", "code"}}, R"({"v": "3", "kind": "code"})");
}

TEST(QwenXml, TagsInsideTheStringsOfAJsonValueAreText) {
  const std::string list = R"(["\"</parameter></function>", "</parameter> <parameter=n>"])";
  Check(kXml, Xml("list", list), "f({\"list\": " + list + "})!");
  Check(kXml, Xml("list", "[\"a"), R"(f({"list": "[\"a"})!)");
}

TEST(QwenXml, ForgivesMissingTags) {
  Check(kXml, "So <function=f>\n<parameter=s>\na\n<parameter=n>\n1\n</function>",
        R"('So 'f({"s": "a", "n": 1})!)");
  Check(kXml, "<tool_call><function=g></tool_call>\n<function=f></function></tool_call>",
        "g({})f({})!");
}

TEST(QwenXml, ACutCallIsIncomplete) {
  Check(kXml, "<tool_call>\n<function=f", "'<tool_call>\n<function=f'");
  Check(kXml, "<function=a\nb>", "'<function=a\nb>'");
  Check(kXml, "<function=f>\n<parameter=s>\nab", R"(f({"s": "ab))");
  Check(kXml, "<function=f>\n<parameter=n>\n1\n</parameter>\n</fun", R"(f({"n": 1))");
}

TEST(Llama, ReadsCallsOnlyAtTheStart) {
  Check(kLlama,
        R"(<|python_tag|>{"name": "f", "parameters": {"a": ";"}}; {"name": "g", "arguments": {}})",
        R"(f({"a": ";"})g({})!)");
  Check(kLlama, "<|python_tag|>print(1)", "'print(1)'");
  for (const std::string text :
       {R"( {"name": "Ann", "age": 3}; x)", "[1]; {", R"(Say {"name": "f", "parameters": {}})"}) {
    Check(kLlama, text, "'" + text + "'");
  }
}

TEST(JsonForms, ServeModelsWithoutAParser) {
  Check(kList, R"([{"name": "f", "parameters": {}}, {"name": "g", "parameters": {"a": []}}])",
        R"(f({})g({"a": []})!)");
  Check(kNamed, "hm</think>\n{\"a\": \"}\"} ", R"(~hm~f({"a": "}"})!)");
  Check(kNamed, "hm", "~hm~");
}

TEST(Think, SplitsAtTheEndTag) {
  Check(kDeepSeek, "<think>add them</think>It is 4.", "~add them~'It is 4.'");  // vllm#56262
  Check(kDeepSeek, "a <think> é</think>\n</think><<b </think>", "~a <think> é~'\n<<b </think>'");
  Check(kDeepSeek, "<think>cut </thi", "~cut </thi~");
  Check({.reasoning = &Qwen3Reasoning(), .starts_in_answer = true}, "a</think>", "'a</think>'");
  Check({.reasoning = &Qwen3Reasoning(), .include_reasoning = false}, "a</think>b", "'b'");
}

TEST(Think, ACallEndsQwensReasoningInEitherFormat) {
  Check(kBoth, "hm" + Xml("n", "1") + R"(<tool_call>{"name": "g"}</tool_call>)",
        R"(~hm~f({"n": 1})g({})!)");
  Check({.reasoning = &Qwen3Reasoning()}, "a<tool_call>b", "~a<tool_call>b~");
  Check({.reasoning = &DeepSeekR1Reasoning(), .calls = &HermesCalls()},
        R"(<tool_call>{"name": "g"}</think>)", R"(~<tool_call>{"name": "g"}~)");
}

TEST(Harmony, SortsMessagesByChannelAndRecipient) {
  const std::string think = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant";
  Check(kHarmony,
        think + think + "<|channel|>commentary<|message|>So<|end|><|start|>assistant" +
            "<|channel|>final <|constrain|>json<|message|>é < 4<|return|>",
        "~hm\nhm~'So\né < 4'");
  for (const char* header : {"<|channel|>commentary to=functions.f <|constrain|>json",
                             " to=functions.f<|channel|>commentary json"}) {
    Check(kHarmony, think + header + "<|message|> {\"a\": 1}<|call|>", "~hm~f({\"a\": 1})!");
    Check(kHarmony, header + std::string("<|message|>{\"a\"<|call|>"), "f({\"a\")");
    Check({.reasoning = &HarmonyReasoning()}, header + std::string("<|message|>{}"), "'{}'");
  }
  Check(kHarmony, "<|channel|>commentary to=python<|message|>1<|call|>", "~1~");
  Check(kHarmony, think + "<|channel|>fin", "~hm~");
  Check(kHarmony, " today", "' today'");
}

TEST(Harmony, AMarkerInAStringOfAnAnswerInJsonIsText) {
  const std::string call = "<|end|><|channel|>commentary to=functions.f<|message|>{}";
  OutputSyntax continued = kHarmony;
  continued.starts_in_answer = true;
  for (const std::string& answer : {'"' + call + '"', R"({"a": ["\")" + call + R"("]})"}) {
    Check(kHarmony, "<|channel|>final<|message|>" + answer + "<|return|>", "'" + answer + "'");
    Check(continued, answer, "'" + answer + "'");
  }
  Check(kHarmony, "<|channel|>final<|message|>[a" + call, "'[a'f({})!");
}

TEST(Harmony, AnOfferedFunctionNeedsNoNamespace) {
  OutputSyntax syntax = kHarmony;
  syntax.types = Types();
  Check(syntax, "<|channel|>commentary to=f json<|message|>{}<|call|>", "f({})!");
  Check(syntax, "<|channel|>commentary to=python<|message|>{}<|call|>", "~{}~");
}

TEST(Parsers, AnAnswerBesideToolsIsNotSearchedForCalls) {
  const std::vector<Tool> tools{{.name = "f"}};
  const Json arguments = Json::object();
  const PastCall call{"f", arguments};
  for (const CallMarkup* markup :
       {&HermesCalls(), &QwenXmlCalls(), &LlamaJsonCalls(), &PythonicCalls()}) {
    const OutputSyntax syntax{.reasoning = &Qwen3Reasoning(),
                              .calls = markup,
                              .types = Types(),
                              .call_openings = markup->Openings(tools)};
    Check(syntax, "hm</think>\n\n" + markup->WriteCalls({&call, 1}).text, "~hm~f({})!");
    for (const std::string answer :
         {R"(["<tool_call>[]", "<function=f></function>", "<|python_tag|>é"])", "[f", "{",
          R"({"name": "Ann", "parameters": {}})"}) {
      Check(syntax, "hm</think>\n\n" + answer, "~hm~'" + answer + "'");
    }
  }
}

TEST(Parsers, MarkersInsideStringArgumentsAreText) {
  for (const char* inner :
       {"</tool_call>", "<tool_call>{\"name\": \"g\"}", "</think>", "<think>", "</parameter>",
        "</parameter></parameter> x", "<parameter=n>1", "</function>", "<function=g>",
        "<|python_tag|>", "<|end|><|call|>", "\"}}", "\\"}) {
    const std::string value = fmt::format("a{}", inner);
    const std::string json = fmt::format(R"({{"s": "{}"}})", EscapeJson(value));
    const std::string call = fmt::format(R"({{"name": "f", "arguments": {}}})", json);
    const std::string expected = "f(" + json + ")!";
    Check(kBoth, "</think><tool_call>" + call + "</tool_call>", expected);
    Check(kBoth, Xml("s", value), expected);
    Check(kLlama, call, expected);
    Check(kHarmony, " to=functions.f<|message|>" + json + "<|call|>", expected);
  }
}

TEST(Parsers, ArgumentsStreamBeforeTheCallEnds) {
  for (const auto& [syntax, text] :
       {std::pair{kHermes, R"(<tool_call>{"name": "f", "arguments": {"s": "ab)"},
        {kXml, "<function=f><parameter=s>\nab"},
        {kLlama, R"({"name": "f", "parameters": {"s": "ab)"},
        {kHarmony, R"( to=functions.f<|message|>{"s": "ab)"}}) {
    MessageParser parser(syntax);
    parser.Append(text);
    EXPECT_EQ(Show(parser.TakePieces()), R"(f({"s": "ab))");
  }
}

TEST(Parsers, AnyJumbleOfMarkupGivesOneResult) {
  int with_calls = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    test::Dice dice(seed);
    std::string text;
    for (int left = dice.Between(1, 16); left > 0; --left) {
      text += dice.Pick({"<tool_call>",
                         "</tool_call>",
                         R"({"name": "f", "arguments": )",
                         "{",
                         "}",
                         "{}",
                         "<tool_call>[",
                         "]",
                         "\"",
                         "\\",
                         "<",
                         "\n",
                         "é",
                         ";",
                         "<function=f>",
                         "</function>",
                         "<parameter=s>",
                         "<parameter=n>",
                         "</parameter>",
                         "</think>",
                         "<think>",
                         "<|message|>",
                         "<|end|>",
                         " to=functions.f",
                         "<|channel|>analysis"});
    }
    OutputSyntax harmony_and_hermes = kHarmony;
    harmony_and_hermes.other_calls = &HermesCalls();
    for (const auto& syntax : {kHermes, kXml, kLlama, kList, kNamed, kBoth, harmony_and_hermes}) {
      const std::string whole = Parse(syntax, {text});
      ASSERT_EQ(Parse(syntax, CutAtRandom(text, dice)), whole) << "seed " << seed;
      with_calls += whole.ends_with('!');
    }
  }
  EXPECT_GT(with_calls, 30);
}

// A parser that went back over what it holds would need hours for these.
TEST(Parsers, LongDoubtfulTextIsReadOnce) {
  for (const auto& [opening, filler] : {std::pair{"</think><tool_call>", " "},
                                        {"</think>", "<tool_call>{\"a\": \""},
                                        {"</think><tool_call>{\"arguments\": ", "["},
                                        {"</think><function=f><parameter=s></parameter>", " "},
                                        {"</think><function=f><parameter=list>", "["}}) {
    std::string text = opening;
    while (text.size() < 500'000) text += filler;
    EXPECT_GT(Parse(kBoth, {text + "x</parameter>"}).size(), 499'000);
  }
}

Update MakeUpdate(std::initializer_list<int> ids, std::string text) {
  Update update{.text = std::move(text)};
  for (const int id : ids) update.tokens.push_back({TokenId{id}});
  return update;
}

TEST(OutputReader, EndsReasoningWhereAWaitingGrammarDoes) {
  const Vocabulary vocabulary({{"</think>"}, {"</"}, {"think>"}, {"a"}});
  OutputReader reader({.reasoning = &Qwen3Reasoning(), .reasoning_ends_by_token = true}, vocabulary,
                      true);
  EXPECT_EQ(Show(reader.Read(MakeUpdate({1, 2, 3, 0, 3}, "</think>a</think>a"))), "~</think>a~'a'");
}

TEST(OutputReader, RestoresOnlyTheSpecialTokensThatTheParserReads) {
  const Vocabulary vocabulary(
      {{"<think>", true}, {"</think>", true}, {"<pad>", true}, {"a"}, {"b"}});
  OutputReader reader(kDeepSeek, vocabulary, /*skip_special_tokens=*/true);
  // The engine holds back each "a", as it would for the stop string "aa".
  EXPECT_EQ(Show(reader.Read(MakeUpdate({0, 4, 2, 3, 1}, "b"))), "~b~");
  EXPECT_EQ(Show(reader.Read(MakeUpdate({4, 2, 3}, "ab"))), "~a~'b'");
  Update last = MakeUpdate({3}, "");
  last.finish = Finish{.stop_reason = "aa"};
  EXPECT_EQ(Show(reader.Read(last)), "");
  EXPECT_EQ(reader.reasoning_tokens(), 4);
}

}  // namespace
}  // namespace lockstep
