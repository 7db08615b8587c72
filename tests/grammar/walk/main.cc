// Answers each line of input, {"kind", "text", "walks", "probes"}, with a line that holds either
// "error", or the "outputs" of the random walks that finished and whether each probe is "accepted".
// Both have the processor "seconds" that compiling took.

#include <array>
#include <ctime>
#include <iostream>
#include <map>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "grammar/grammar_compiler.h"
#include "grammar/outputs.h"
#include "support/environment.h"
#include "text/utf8.h"

namespace lockstep::test {
namespace {

constexpr int kHeadSize = 512;
constexpr std::array kStop = {TokenId{2}};

Json Answer(const Json& question, const Tokenizer& tokenizer, const GrammarCompiler& compiler) {
  static const std::map<std::string, Constraint::Kind> kinds = {
      {"json", Constraint::Kind::kJsonSchema},
      {"regex", Constraint::Kind::kRegex},
      {"structural_tag", Constraint::Kind::kStructuralTag}};
  const auto seconds = [begin = std::clock()] {
    return static_cast<double>(std::clock() - begin) / CLOCKS_PER_SEC;
  };
  std::unique_ptr<GrammarState> start;
  try {
    start =
        compiler.Start({.kind = kinds.at(question.at("kind")), .text = question.at("text")}, kStop);
  } catch (const RequestError& error) {
    return {{"error", error.what()}, {"seconds", seconds()}};
  }

  Json answer = {{"outputs", Json::array()}, {"accepted", Json::array()}, {"seconds", seconds()}};
  for (int walk = 0; walk < question.at("walks"); ++walk) {
    std::mt19937 random(walk);
    const std::optional<std::string> output =
        Walk(*start->Fork(), tokenizer, kHeadSize, kStop[0], random);
    if (output && question.at("kind") != "structural_tag" && !IsUtf8(*output))
      throw Error("An output is not UTF-8: {}", *output);
    if (output) answer["outputs"].push_back(*output);
  }
  for (const Json& probe : question.at("probes")) {
    const std::unique_ptr<GrammarState> state = start->Fork();
    answer["accepted"].push_back(Feed(*state, tokenizer, probe.get<std::string>()) &&
                                 Contains(*state->Mask(), kStop[0]));
  }
  return answer;
}

}  // namespace
}  // namespace lockstep::test

int main() try {
  const lockstep::Tokenizer tokenizer(lockstep::test::Fixture("models/qwen3/tokenizer.json"));
  const lockstep::GrammarCompiler compiler(tokenizer, lockstep::test::kHeadSize);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << lockstep::DumpJson(
                     lockstep::test::Answer(lockstep::ParseJson(line), tokenizer, compiler))
              << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
