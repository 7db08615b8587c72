#include "protocol/dialects/registry.h"

#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "base/json.h"
#include "parsers/parsing.h"
#include "protocol/dialect.h"

namespace lockstep {
namespace {

TEST(Markups, HaveIdsAndNamesOfTheirOwn) {
  const auto check = [](const auto& markups, auto find) {
    for (int id = 1; const auto* markup : markups) {
      EXPECT_EQ(markup->info().id, id++);
      EXPECT_FALSE(markup->info().names.empty());
      // A variant that the vocabulary chooses has the names of the markup before it.
      for (const std::string_view name : markup->info().names) {
        EXPECT_EQ(find(name).info().id, markup->info().id - (markup->info().token.empty() ? 0 : 1));
      }
    }
  };
  check(CallMarkups(), FindCallMarkup);
  check(ReasoningMarkups(), FindReasoningMarkup);
}

// Clients compare the fingerprints of replies that different releases made.
TEST(Markups, KeepTheirNumbersInTheFingerprint) {
  const auto describe = [](const char* reasoning, const char* named, const char* templated) {
    const DialectOptions flags{.tool_call_parser = &FindCallMarkup(named),
                               .reasoning_parser = &FindReasoningMarkup(reasoning)};
    return DescribeParsers(ChooseDialect(flags, &FindCallMarkup(templated)), flags);
  };
  EXPECT_EQ(describe("qwen3", "hermes", "qwen3_coder"), "1 2 1 false 1 false false");
  EXPECT_EQ(describe("deepseek_r1", "llama3_json", "llama4_json"), "2 3 0 false 1 false false");
  EXPECT_EQ(describe("openai_gptoss", "hermes", "hermes"), "3 4 1 true 1 false false");
}

TEST(Markups, ButPythonicAreDetectedInTheCallsThatTheyWrite) {
  const Json arguments = {{"a", "probe_value1"}};
  const PastCall call{"probe_call1", arguments};
  for (const CallMarkup* markup : CallMarkups()) {
    const std::string text = markup->WriteCalls({&call, 1}).text;
    const CallMarkup* shown = markup == &Qwen4Calls() ? &QwenXmlCalls() : markup;
    EXPECT_EQ(DetectCallMarkup(text), markup == &PythonicCalls() ? nullptr : shown) << text;
  }
}

TEST(Markups, ReadBackTheCallsThatTheyWrite) {
  const std::string text = R"({"s": "é\"'\\\n<)]", "any": [1.5, true, null, {"k": {}}]})";
  const Json arguments = ParseJson(text);
  const PastCall call{"get-time.v2", arguments};
  const auto types = std::make_shared<ParameterTypes>();
  types->Add(call.name, ParseJson(R"({"properties": {"any": {}}})"));
  for (const CallMarkup* markup : CallMarkups()) {
    test::Check({.reasoning = markup->reasoning(), .calls = markup, .types = types},
                markup->WriteCalls({&call, 1}).text, "get-time.v2(" + text + ")!");
  }
}

}  // namespace
}  // namespace lockstep
