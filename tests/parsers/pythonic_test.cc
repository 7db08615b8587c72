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

struct Reading {
  Json calls = Json::array();  // Each call's name and arguments, whether or not it is complete.
  std::string content;
};

Reading ReadPythonic(std::string_view text) {
  MessageParser parser(kPythonic);
  parser.Append(text);
  parser.Finish();
  Reading reading;
  for (const MessagePiece& piece : parser.TakePieces()) {
    if (piece.part == Part::kCallName) reading.calls.push_back(Json::array({piece.text, ""}));
    if (piece.part == Part::kArguments) reading.calls.back()[1] = piece.text;
    if (piece.part == Part::kContent) reading.content += piece.text;
  }
  EXPECT_EQ(parser.calls_complete(), !reading.calls.empty()) << text;
  return reading;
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
    const auto [calls, content] = ReadPythonic(text);
    EXPECT_EQ(content, sample["calls"].empty() ? text : "") << text;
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
  test::Check(kPythonic, "[f(b=0.10000000000000000001)]", R"(f({"b": 0.10000000000000000001})!)");
}

TEST(Pythonic, AListThatBreaksOrIsCutOffIsContentToTheByte) {
  for (const std::string text :
       {"[plot(x=t) shows it]", "[plot(x=1) shows it]", "[f(a=1, b=Paris)]", "[f(a=1, 2)]",
        R"([f(path="C:\Users\me")])", R"([f(a=("long text" + x))])", R"([f(a='\N{DASH}')])",
        "[f(a=0x10000000000000000)]", "[f(a=1e999)]", "[f(a=1), 2]", "[f(a=1), g",
        "[f(), g(a='b"}) {
    test::Check(kPythonic, text, "'" + text + "'");
  }
  test::Check(kPythonic, "[f()] [g(a=b)]", "f({})' [g(a=b)]'!");
}

TEST(Pythonic, OnlyTheLastBracketMayBeMissing) {
  test::Check(kPythonic, "[f(a=1)", R"(f({"a": 1})!)");
}

// The parser reads what it holds at certain lengths, and blanks move each byte to such a length.
TEST(Pythonic, AValidListIsNeverGivenUpBeforeItsEnd) {
  const std::string calls = R"(f(a=['' r'\'' """a""b""", f'{{', -1e+3], # So.
      b = {True: ('\x41\101\ud83d\ude00\U0001F600é',)}), g()])";
  const std::string expected = test::Parse(kPythonic, {"[" + calls});
  ASSERT_TRUE(expected.ends_with("g({})!"));
  for (std::size_t blanks = 0; blanks < 256; ++blanks) {
    EXPECT_EQ(test::Parse(kPythonic, {"[" + std::string(blanks, ' ') + calls}), expected) << blanks;
  }
}

TEST(Pythonic, ProseStreamsSoonAfterItStopsLookingLikeCalls) {
  for (const std::string text : {"H", "[it's so", "[plot(x=t) shows"}) {
    MessageParser parser(kPythonic);
    parser.Append(text);
    EXPECT_EQ(test::Show(parser.TakePieces()), "'" + text + "'");
  }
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

TEST(Pythonic, AnyJumbleIsCallsInJsonOrLosesNoText) {
  int called = 0;
  int prose = 0;
  for (int seed = 0; seed < 8000; ++seed) {
    test::Dice dice(seed);
    std::string text = dice.Pick({"[f(a=", "[f(a='word'", "[f(a=('word'", "[g(), f(a={'word'"});
    for (int left = dice.Between(1, 5); left > 0; --left) {
      text += dice.Pick({"(",    ")",     "[",    "]", "{",  "}",  ",", ":", "'",
                         "\"",   "'k'",   "1",    "1", " ",  "\\", "é", "r", "None",
                         ", b=", "{1:2}", "(1,)", "#", "\n", "-",  "."});
    }
    text += dice.Pick({")]", ")]", "))]", "})]", ""});
    ASSERT_EQ(test::Parse(kPythonic, test::CutAtRandom(text, dice)), test::Parse(kPythonic, {text}))
        << text;
    const auto [calls, content] = ReadPythonic(text);
    if (calls.empty()) {
      ASSERT_EQ(content, text);
      ++prose;
      continue;
    }
    ++called;
    const auto arguments = calls.back()[1].get<std::string>();
    ASSERT_TRUE(IsJson(arguments)) << text;
    ASSERT_EQ(arguments.find("word") == std::string::npos, text.find("word") == std::string::npos);
    ASSERT_TRUE(text.ends_with(content)) << text;
  }
  EXPECT_GT(called, 100);
  EXPECT_GT(prose, 100);
}

std::string NestedCall(std::string_view opener, std::string_view closer, int depth) {
  std::string text = "[f(a=";
  for (int i = 0; i < depth; ++i) text += opener;
  text += '1';
  for (int i = 0; i < depth; ++i) text += closer;
  return text + ")]";
}

TEST(Pythonic, ArgumentsNestNoDeeperThanARequestMay) {
  for (const auto& [opener, closer] : {std::pair{"(", ",)"}, {"{", "}"}, {"{1:", "}"}}) {
    EXPECT_EQ(ReadPythonic(NestedCall(opener, closer, kMaxJsonDepth - 1)).calls.size(), 1);
    for (const int depth : {kMaxJsonDepth, 200'000}) {
      const std::string text = NestedCall(opener, closer, depth);
      EXPECT_TRUE(ReadPythonic(text).content == text);
    }
  }
}

// A parser that read all that it holds at each byte or bracket would need hours.
TEST(Pythonic, LongListsTakeLinearTime) {
  std::string text = "[f(a=[";
  for (int i = 0; i < 200'000; ++i) text += "[']'],";
  EXPECT_EQ(ReadPythonic(text + "])]").calls.size(), 1);
}

}  // namespace
}  // namespace lockstep
