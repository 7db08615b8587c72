#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "base/json.h"
#include "harness/dice.h"
#include "parsers/parsing.h"
#include "protocol/dialects/registry.h"
#include "protocol/parsers/json_text.h"
#include "support/environment.h"

namespace lockstep {
namespace {

const OutputSyntax kPythonic{.calls = &PythonicCalls()};

// Each call's name and arguments, if there are calls and all are complete.
Json CompleteCalls(std::string_view text) {
  MessageParser parser(kPythonic);
  parser.Append(text);
  parser.Finish();
  Json calls = Json::array();
  if (!parser.calls_complete()) return calls;
  for (const MessagePiece& piece : parser.TakePieces()) {
    if (piece.part == Part::kCallName) calls.push_back(Json::array({piece.text}));
    if (piece.part == Part::kArguments) calls.back().push_back(piece.text);
  }
  return calls;
}

// Written again by one writer, so that only the spelling of numbers and repeated keys are lost.
std::string Respelt(Json calls) {
  for (Json& call : calls) call[1] = ParseJson(call[1].get<std::string>());
  return DumpJson(calls);
}

TEST(Pythonic, ReadsWhatVllmReads) {
  int with_calls = 0;
  int same_text = 0;
  test::Dice dice(0);
  for (const Json& sample : ReadJsonFile(test::Fixture("parsers/pythonic.json"))) {
    const auto text = sample["text"].get<std::string>();
    const Json calls = CompleteCalls(text);
    EXPECT_EQ(Respelt(calls), Respelt(sample["calls"])) << text;
    with_calls += !calls.empty();
    same_text += !calls.empty() && calls == sample["calls"];
    const std::string whole = test::Parse(kPythonic, {text});
    for (int round = 0; round < 5; ++round) {
      EXPECT_EQ(test::Parse(kPythonic, test::CutAtRandom(text, dice)), whole) << text;
    }
  }
  EXPECT_GT(with_calls, 150);
  EXPECT_GT(same_text, with_calls * 3 / 4);
}

TEST(Pythonic, ProseIsContentToTheByte) {
  for (const std::string text : {"[1, 2]", " [ a ]", "[link](url)", "[see(note)] é", "[f (a=1)]",
                                 "[f(1)]", "[f('a')]", "Call [f(a=1)]", "[]", "[f(a", "[é"}) {
    test::Check(kPythonic, text, "'" + text + "'");
  }
}

// vLLM reads no call in the first two. Of the others it makes JSON that is invalid or inexact.
TEST(Pythonic, ForgivesWhatModelsWrite) {
  test::Check(kPythonic, "\n\n[ f(a = 1), ]\n[g()] So.", R"(f({"a": 1})g({})' So.'!)");
  test::Check(kPythonic, "[mcp.get-time(from=007, -n='a\nb')]",
              R"(mcp.get-time({"from": 7, "-n": "a\nb"})!)");
  test::Check(kPythonic, R"([f(a='\ud83d\ude00 \ud83d \ude00\ud83d')])",
              "f({\"a\": \"😀 \uFFFD \uFFFD\uFFFD\"})!");
  test::Check(kPythonic, "[f(a=1e999, b=0.10000000000000000001)]",
              R"(f({"a": 1e999, "b": 0.10000000000000000001})!)");
}

TEST(Pythonic, WhatBreaksInsideTheArgumentsIsAnIncompleteCall) {
  test::Check(kPythonic, "[f(a=1, b=Paris)]", R"(f({"a": 1, "b": )'Paris)]')");
  test::Check(kPythonic, "[f(a=1, 2)]", R"(f({"a": 1)'2)]')");
  test::Check(kPythonic, "[f(), g(a='b", R"(f({})g({"a": "b))");
  test::Check(kPythonic, R"([f(a='\N{DASH}')])", R"(f({"a": ")'N{DASH}')]')");
  test::Check(kPythonic, "[f(a=0x10000000000000000)]", R"(f({"a": )'0x10000000000000000)]')");
  test::Check(kPythonic, "[f(a=1), g", R"(f({"a": 1})' g'!)");
  test::Check(kPythonic, "[f(a=1)", R"(f({"a": 1})!)");
}

TEST(Pythonic, ArgumentsStreamBeforeTheCallEnds) {
  MessageParser parser(kPythonic);
  parser.Append("[f(a=[1, {'k': 'ab");
  EXPECT_EQ(test::Show(parser.TakePieces()), R"(f({"a": [1, {"k": "ab))");
}

TEST(Pythonic, FollowsReasoningAndStandsBesideAnotherMarkup) {
  test::Check({.reasoning = &Qwen3Reasoning(), .calls = &PythonicCalls()}, "[g()]</think>\n[f()]",
              "~[g()]~f({})!");
  test::Check({.calls = &HermesCalls(), .other_calls = &PythonicCalls()},
              R"([f(a='<tool_call>{"name": "g"}')])",
              R"(f({"a": "<tool_call>{\"name\": \"g\"}"})!)");
  test::Check({.calls = &LlamaJsonCalls(), .other_calls = &PythonicCalls()}, "<|python_tag|>[f()]",
              "f({})!");
}

TEST(Pythonic, AnyJumbleGivesOneResultAndCompleteCallsAreJson) {
  int complete = 0;
  for (int seed = 0; seed < 4000; ++seed) {
    test::Dice dice(seed);
    std::string text = "[f(a=";
    for (int left = dice.Between(1, 7); left > 0; --left) {
      text += dice.Pick({"(",    ")",     "[",    "]", "{",  "}",  ",", ":", "'",
                         "\"",   "'k'",   "1",    "1", " ",  "\\", "é", "r", "None",
                         ", b=", "{1:2}", "(1,)", "#", "\n", "-",  "."});
    }
    text += ")]";
    ASSERT_EQ(test::Parse(kPythonic, test::CutAtRandom(text, dice)), test::Parse(kPythonic, {text}))
        << text;
    for (const Json& call : CompleteCalls(text)) {
      ASSERT_TRUE(IsJson(call[1].get<std::string>())) << text;
      ++complete;
    }
  }
  EXPECT_GT(complete, 200);
}

// A parser that recursed would overflow its stack, and one that went back would need hours.
TEST(Pythonic, DeepAndLongValuesAreReadOnce) {
  constexpr std::size_t kCount = 200'000;
  for (const auto& [opener, closer] : {std::pair{"(", ",)"}, {"{", "}"}, {"{1:", "}"}}) {
    std::string text = "[f(a=";
    for (std::size_t i = 0; i < kCount; ++i) text += opener;
    text += '1';
    for (std::size_t i = 0; i < kCount; ++i) text += closer;
    const std::string shown = test::Parse(kPythonic, {text + ")]"});
    EXPECT_GT(shown.size(), 2 * kCount);
    EXPECT_TRUE(shown.ends_with('!'));
  }
}

}  // namespace
}  // namespace lockstep
