#include "text/chat_template.h"

#include <array>
#include <cstdlib>
#include <ctime>
#include <string>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/sha.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "support/environment.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;

class PinnedDate {
 public:
  explicit PinnedDate(const std::string& date) { setenv(kName, date.c_str(), 1); }
  ~PinnedDate() { unsetenv(kName); }

 private:
  static constexpr const char* kName = "VLLM_SYSTEM_START_DATE";
};

std::string Render(std::string_view source, const Json& variables = Json::object()) {
  return ChatTemplate(source).Render(variables);
}

// The message of the Error, or nothing if it renders.
std::string Failure(std::string_view source, const Json& variables = Json::object()) {
  try {
    Render(source, variables);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string Repeat(std::string_view text, int count) {
  std::string out;
  for (int i = 0; i < count; ++i) out += text;
  return out;
}

std::string Digest(const std::string& text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), hash.data());
  return fmt::format("{}:{:02x}", text.size(), fmt::join(hash.begin(), hash.begin() + 8, ""));
}

// `digests` has an entry for each case of the fixture; null where transformers raises.
void ExpectDigests(const ChatTemplate& chat, const Json& fixture, const Json& digests) {
  const PinnedDate date(fixture.at("date"));
  ASSERT_EQ(digests.size(), fixture.at("cases").size());
  for (std::size_t i = 0; i < digests.size(); ++i) {
    const Json& names = fixture.at("cases")[i];
    SCOPED_TRACE(names.dump());
    Json variables = fixture.at("options").at(names[2].get<std::string>());
    variables.update(fixture.at("special_tokens"));
    variables["messages"] = fixture.at("conversations").at(names[0].get<std::string>());
    variables["tools"] = fixture.at("tools").at(names[1].get<std::string>());
    if (digests[i].is_null()) {
      EXPECT_THROW(chat.Render(variables), Error);
    } else {
      const std::string text = chat.Render(variables);
      EXPECT_EQ(Digest(text), digests[i].get<std::string>()) << text;
    }
  }
}

TEST(ChatTemplate, SnippetsRenderAsInTransformers) {
  const Json fixture = ReadJsonFile(test::Fixture("templates/snippets.json"));
  const PinnedDate date(fixture.at("date"));
  const Json& variables = fixture.at("variables");
  ASSERT_GT(fixture.at("cases").size(), 100);
  for (const Json& snippet : fixture.at("cases")) {
    const std::string source = snippet.at("source");
    SCOPED_TRACE(source);
    const std::string failure = Failure(source, variables);
    EXPECT_EQ(!failure.empty(), snippet.at("text").is_null()) << failure;
    if (failure.empty()) {
      EXPECT_EQ(Json(Render(source, variables)).dump(), snippet.at("text").dump());
    }
  }
}

TEST(ChatTemplate, ADamagedTemplateRendersOrThrowsAnError) {
  const Json fixture = ReadJsonFile(test::Fixture("templates/snippets.json"));
  for (const Json& snippet : fixture.at("cases")) {
    const std::string source = snippet.at("source");
    for (std::size_t i = 0; i < source.size(); ++i) {
      for (const std::string& damaged : {source.substr(0, i), std::string(source).erase(i, 1)}) {
        EXPECT_NO_THROW(Failure(damaged, fixture.at("variables"))) << damaged;
      }
    }
  }
}

TEST(ChatTemplate, PublishedTemplatesRenderAsInTransformers) {
  const auto folder = test::ExternalData("chat_templates");
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_DATA has no chat_templates";
  const Json fixture = ReadJsonFile(test::Fixture("templates/conversations.json"));
  ASSERT_EQ(fixture.at("templates").size(), 16);
  for (const auto& [name, digests] : fixture.at("templates").items()) {
    SCOPED_TRACE(name);
    const ChatTemplate chat(ReadTextFile(*folder / (name + ".jinja")));
    ExpectDigests(chat, fixture, digests);
  }
}

TEST(ChatTemplate, TheRealModelsTemplateRendersAsInTransformers) {
  const auto folder = test::RealModel();
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_MODEL is not set";
  const Json fixture = ReadJsonFile(test::Fixture("templates/conversations.json"));
  const std::string source = ReadJsonFile(*folder / "tokenizer_config.json").at("chat_template");
  ExpectDigests(ChatTemplate(source), fixture, fixture.at("models").at("SmolLM2"));
}

TEST(ChatTemplate, AnErrorGivesTheLineAndTheCause) {
  EXPECT_EQ(Failure("a\r\n{# \n #}\n{{ raise_exception(\n'No system role.') }}"),
            "chat template, line 4: No system role.");
  EXPECT_EQ(Failure("\n{{ 'a\n' + user.name }}"), "chat template, line 3: 'user' is undefined");
  EXPECT_EQ(Failure("\n{% if a b %}"),
            "chat template, line 2: expected the end of the tag, but found 'b'");
  EXPECT_EQ(Failure("\n\xff"), "chat template, line 1: the text is not UTF-8");
}

TEST(ChatTemplate, WhatIsNotSupportedIsRefused) {
  for (const std::string source : {
           "{% include 'a' %}",
           "{% call f() %}{% endcall %}",
           "{% for a in [] recursive %}{% endfor %}",
           "{{ 'a' | wordwrap }}",
           "{% if true %}{{ 'a' | wordwrap }}{% endif %}",
           "{{ 'a'.swapcase() }}",
           "{{ '{:>4}'.format(1) }}",
           "{{ '%x' % 1 }}",
           "{{ joiner() }}",
           "{{ [1] | select }}",
           "{{ 2 ** 200 }}",
           "{% set ns = namespace() %}{% set ns.a = ns %}{{ ns }}",
           ("{% set ns = namespace() %}{% with %}{% macro f() %}{% endmacro %}{% set ns.f = f %}"
            "{% endwith %}{{ ns.f() }}"),
           ("{% set ns = namespace() %}{% for a in [1, 2] if a %}{% set ns.l = loop %}{% break %}"
            "{% endfor %}{{ ns.l.last }}"),
       }) {
    EXPECT_THAT(Failure("\n" + source), testing::ContainsRegex("line 2: .*not supported"))
        << source;
  }
}

TEST(ChatTemplate, TheDateIsTodayUnlessPinned) {
  const char* source = "{{ strftime_now('%Y') }}";
  {
    const PinnedDate date("2025-02-30");
    EXPECT_THAT(Failure(source), HasSubstr("VLLM_SYSTEM_START_DATE is '2025-02-30'"));
  }
  const auto year = [] {
    const std::time_t now = std::time(nullptr);
    return std::to_string(1900 + std::localtime(&now)->tm_year);
  };
  const std::string before = year();
  const std::string rendered = Render(source);
  EXPECT_THAT(rendered, testing::AnyOf(before, year()));
}

TEST(Limits, DeepSyntaxIsRefused) {
  constexpr int kCount = 20'000;
  for (const char* opening :
       {"(", "[", "{1:", "not ", "-", "f(", "a[", "1 if 1 else ", "1 is eq ["}) {
    EXPECT_THAT(Failure("{{ " + Repeat(opening, kCount) +
                        Repeat(opening[0] == '{' ? "}" : "", kCount) + " }}"),
                HasSubstr("levels deep"))
        << opening;
  }
  for (const char* link :
       {"+1", "~1", " or 1", " and 1", "|trim", ".a", "[0]", "()", " if 1", " is odd()"}) {
    EXPECT_THAT(Failure("{{ a" + Repeat(link, kCount) + " }}"), HasSubstr("chains more than"))
        << link;
  }
  EXPECT_THAT(Failure(Repeat("{% if 1 %}", kCount)), HasSubstr("levels deep"));
  EXPECT_THAT(Failure("{% set " + Repeat("(", kCount) + " %}"), HasSubstr("levels deep"));
  EXPECT_THAT(Failure(std::string(2 << 20, 'a')), HasSubstr("longer than"));
  EXPECT_EQ(Render("{% if 0 %}" + Repeat("{% elif 0 %}", kCount) + "{% else %}a{% endif %}"), "a");
}

// Applies `ns.a = update` many times.
std::string Grow(std::string_view start, std::string_view update, int times,
                 std::string_view then) {
  return fmt::format(
      "{{% set ns = namespace(a={}) %}}{{% for i in range({}) %}}{{% set ns.a = {} %}}"
      "{{% endfor %}}{}",
      start, times, update, then);
}

TEST(Limits, DeepCallsAndValuesAreRefused) {
  EXPECT_THAT(Failure("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), HasSubstr("levels deep"));
  EXPECT_THAT(Failure("{% macro f(a=f()) %}{% endmacro %}{{ f() }}"), HasSubstr("levels deep"));
  for (const char* update : {"[ns.a]", "{'a': ns.a}", "[ns.a].copy"}) {
    EXPECT_THAT(Failure(Grow("1", update, 1000, "")), HasSubstr("levels deep")) << update;
  }
  EXPECT_EQ(Render(Grow("1", "namespace(next=ns.a, owner=ns)", 100'000, "done")), "done");

  Json deep = Json::array();
  for (int i = 0; i < 1000; ++i) deep = Json::array({std::move(deep)});
  EXPECT_THAT(Failure("", {{"deep", deep}}), HasSubstr("levels deep"));
}

TEST(Limits, AMacroCanWalkTheDeepestRequest) {
  const std::string nested = Repeat("[", kMaxJsonDepth) + Repeat("]", kMaxJsonDepth);
  EXPECT_EQ(Render("{% macro f(a) %}[{% for b in a %}{% if true %}{{ f(b) | trim }}{% endif %}"
                   "{% endfor %}]{% endmacro %}{{ f(a) }}",
                   {{"a", ParseJson(nested)}}),
            nested);
}

TEST(Limits, LargeValuesAreRefused) {
  for (const std::string& source : {
           std::string("{{ 'ab' * 10 ** 30 }}"),
           std::string("{{ [[1]] | tojson(indent=10 ** 9) }}"),
           std::string("{{ ('a' * 10000).replace('a', 'b' * 10000) }}"),
           std::string("{% for i in range(100) %}{{ 'a' * 10 ** 6 }}{% endfor %}"),
           Grow("'a'", "ns.a ~ ns.a", 100, ""),
           Grow("'a' * 1000", "[ns.a, ns.a]", 100, "{{ ns.a }}"),
       }) {
    EXPECT_THAT(Failure(source), HasSubstr("longer than 32 MiB")) << source;
  }
  EXPECT_THAT(Failure("{{ range(10 ** 30) }}"), HasSubstr("range has more than"));
  EXPECT_THAT(Failure("{{ [1] * 10 ** 30 }}"), HasSubstr("list has more than"));
  EXPECT_THAT(Failure(Grow("[1]", "ns.a + ns.a", 100, "")), HasSubstr("list has more than"));
  EXPECT_THAT(Failure(Grow("[]", "ns.a + ['a' * 10 ** 7]", 100, "")), HasSubstr("MiB of memory"));
  // Memory counts only while it is held.
  EXPECT_EQ(Render(Grow("''", "'a' * 10 ** 6", 400, "{{ ns.a | length }}")), "1000000");
}

TEST(Limits, EndlessWorkIsRefused) {
  for (const std::string& source : {
           std::string("{% set r = range(100000) %}{% for a in r %}{% for b in r %}{% endfor %}"
                       "{% endfor %}"),
           Grow("1", "[ns.a, ns.a]", 100, "{{ ns.a == ns.a }}"),
           "{% set s = 'a' * 10 ** 6 %}" + Grow("1", "'b' in s", 100'000, ""),
       }) {
    EXPECT_THAT(Failure(source), HasSubstr("steps")) << source;
  }
}

// Copying, searching and looking up all count as steps, so quadratic work would be refused.
TEST(Limits, ALongConversationIsWellWithinThem) {
  Json variables = {{"messages", Json::array()},
                    {"add_generation_prompt", true},
                    {"bos_token", "<s>"},
                    {"eos_token", "</s>"},
                    {"tools", Json::array()}};
  const std::string content = Repeat("wörd ", 700) + "end";
  const Json calls = ParseJson(
      R"([{"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {}}}])");
  const std::array<Json, 4> turn = {
      Json{{"role", "user"}, {"content", content}},
      Json{{"role", "assistant"}, {"content", ""}, {"tool_calls", calls}},
      Json{{"role", "tool"}, {"content", content}, {"tool_call_id", "call00001"}},
      Json{{"role", "assistant"}, {"content", content}}};
  for (int i = 0; i < 2000; ++i) variables["messages"].push_back(turn[i % 4]);
  const std::size_t size = 1500 * content.size();
  EXPECT_EQ(Render("{% set ns = namespace(out='') %}{% for m in messages %}"
                   "{% set ns.out = ns.out + messages[loop.index0:][0].content %}{% endfor %}"
                   "{{ ns.out }}",
                   variables)
                .size(),
            size);

  const auto folder = test::ExternalData("chat_templates");
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_DATA has no chat_templates";
  for (const auto& file : std::filesystem::directory_iterator(*folder)) {
    EXPECT_GT(Render(ReadTextFile(file.path()), variables).size(), size) << file.path();
  }
}

TEST(Limits, ADictMayHaveManyKeys) {
  std::string text = R"({"d": {"0": 0)";
  for (int i = 1; i < 100'000; ++i) text += fmt::format(R"(, "{0}": {0})", i);
  text += "}}";
  EXPECT_EQ(Render("{% for k in d if d[k] | string != k %}{{ k }}{% endfor %}{{ d == d }} "
                   "{{ d | tojson | length }}",
                   ParseJson(text)),
            fmt::format("True {}", text.size() - std::string_view(R"({"d": })").size()));
}

}  // namespace
}  // namespace lockstep
