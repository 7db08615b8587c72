// The markups beyond those of Qwen, Llama and gpt-oss, and the properties that hold for all.

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "harness/dice.h"
#include "parsers/parsing.h"
#include "protocol/chat/turn.h"
#include "protocol/dialect.h"
#include "protocol/dialects/registry.h"
#include "protocol/parsers/output_reader.h"

namespace lockstep {
namespace {

OutputSyntax SyntaxOf(const CallMarkup& markup) {
  static const auto types = [] {
    auto made = std::make_shared<ParameterTypes>();
    made->Add("f", ParseJson(R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"},
        "list": {"type": "array"}, "either": {"type": ["array", "string"]}}})"));
    return made;
  }();
  return {.reasoning = markup.reasoning(), .calls = &markup, .types = types};
}

void ExpectOnlyContent(const CallMarkup& markup, std::initializer_list<std::string> texts) {
  for (const std::string& text : texts) test::Check(SyntaxOf(markup), text, "'" + text + "'");
}

TEST(Glm, ReadsKeysAndValuesWithOrWithoutNewlines) {
  for (const CallMarkup* markup : {&Glm45Calls(), &Glm47Calls()}) {
    test::Check(SyntaxOf(*markup),
                "So<tool_call>f\n<arg_key>s</arg_key>\n<arg_value>\n1 </arg_value>\n</tool_call>"
                "<tool_call> f<arg_key> "
                "n</arg_key><arg_value>1</arg_value></tool_call><tool_call>g</tool_call>",
                R"('So'f({"s": "\n1 "})f({"n": 1})g({})!)");
  }
  test::Check(SyntaxOf(Glm47Calls()),
              "<tool_call>f<arg_key>either</arg_key><arg_value>[\"</arg_value></tool_call>",
              R"(f({"either": "[\""})!)");
  ExpectOnlyContent(Glm47Calls(),
                    {"A <tool_call> tag opens it.", "<tool_call></tool_call>", "<tool_call>f<b>",
                     R"(<tool_call>{"name":"f"}</tool_call>)", "<tool_call>f<arg_"});
}

TEST(Glm, SharesItsTagsWithHermesAndQwen) {
  for (const auto& [other, text] : {std::pair{&HermesCalls(), R"({"name": "g"})"},
                                    {&QwenXmlCalls(), "\n<function=g></function>"}}) {
    OutputSyntax syntax = SyntaxOf(Glm47Calls());
    syntax.other_calls = other;
    test::Check(syntax, fmt::format("<tool_call>f</tool_call><tool_call>{}</tool_call>", text),
                "f({})g({})!");
  }
}

TEST(InvokeXml, TakesAnyQuotesAndNeedsNoSection) {
  test::Check(SyntaxOf(MiniMaxM2Calls()),
              "<invoke name='f'><parameter name=n>1</parameter></invoke>"
              "<minimax:tool_call><invoke name=g></minimax:tool_call>OK",
              R"(f({"n": 1})g({})'OK'!)");
  ExpectOnlyContent(MiniMaxM2Calls(), {"<minimax:tool_call> no", R"(<invoke name="">)"});
}

TEST(InvokeXml, ATagOnItsOwnLineEndsAValueThatIsLeftOpen) {
  const OutputSyntax syntax = SyntaxOf(MiniMaxM2Calls());
  const std::string start = "<invoke name=f><parameter name=\"s\">x";
  test::Check(syntax, start + "\n<parameter name=\"n\">1\n</invoke>", R"(f({"s": "x", "n": 1})!)");
  test::Check(syntax, start + "\n\n y <parameter name=n>\n</parameter></invoke>",
              R"(f({"s": "x\n\n y <parameter name=n>\n"})!)");
  test::Check(syntax, start + "\n", R"(f({"s": "x))");
}

TEST(Dsml, TheAttributeOverridesTheSchema) {
  const auto parameter = [](const char* key, const char* is_string, const char* value) {
    return fmt::format(R"(<｜DSML｜parameter name="{}" string="{}">{}</｜DSML｜parameter>)", key,
                       is_string, value);
  };
  test::Check(SyntaxOf(DeepSeekV32Calls()),
              "<｜DSML｜invoke name=\"f\">" + parameter("n", "true", "1") +
                  parameter("s", "false", "2") + parameter("x", "false", "[1") +
                  "</｜DSML｜invoke>",
              R"(f({"n": "1", "s": 2, "x": "[1"})!)");
}

TEST(MiniCpm, UnwrapsCdataAndReadsPython) {
  for (const auto& [key, value, json] : std::vector<std::array<std::string_view, 3>>{
           {"s", "<![CDATA[a]]]></param> x</param></function>]]]>",
            R"("a]]]></param> x</param></function>]")"},
           {"s", "\n <![CDATA[ &lt;]]> ]]>\n", R"(" &lt;]]> ")"},
           {"s", " &lt;&amp;lt;&#233;&#x1F600;&#xD800; &nbsp; &é; &&gt",
            R"(" <&lt;é😀� &nbsp; &é; &&gt")"},
           {"s", " \n", R"(" \n")"},
           {"s", R"(x<param name="n">1)", R"("x", "n": 1)"},
           {"either", "['<param name=']", R"(["<param name="])"},
           {"s", "<![CD", R"("<![CD")"},
           {"s", "a]]>", R"("a]]>")"},
           {"list", R"([{'k': None}, 'a"b'])", R"([{"k": null}, "a\"b"])"}}) {
    test::Check(
        SyntaxOf(MiniCpm5Calls()),
        fmt::format(R"(<function name="f"><param name="{}">{}</param></function>)", key, value),
        fmt::format(R"(f({{"{}": {}}})!)", key, json));
  }
}

TEST(MiniCpm, LeavesEntitiesThatAGrammarHasChecked) {
  OutputSyntax syntax = SyntaxOf(MiniCpm5Calls());
  syntax.calls_are_bound = true;
  test::Check(syntax, R"(<function name="f"><param name="s">&lt;</param></function>)",
              R"(f({"s": "&lt;"})!)");
}

TEST(Lfm2, ReadsTripleQuotes) {
  for (const auto& [value, json] : std::vector<std::array<std::string_view, 2>>{
           {R"("""x = 1""")", R"("x = 1")"},
           {R"("""f("a", b="")\n"""")", R"("f(\"a\", b=\"\")\n\"")"},
           {"''''''", R"("")"},
           {"''", R"("")"},
           {R"(""a"")", R"("\"a\"")"},
           {R"(["""a"]""", ""])", R"(["a\"]", ""])"},
           {R"(r"""\d", """)", R"("\\d\", ")"}}) {
    test::Check(SyntaxOf(Lfm2Calls()), fmt::format("<|tool_call_start|>[f(s={}, n=1)]", value),
                fmt::format(R"(f({{"s": {}, "n": 1}})!)", json));
  }
}

TEST(Lfm2, ReadsAListAmongTextAndForgivesQuotes) {
  const OutputSyntax syntax = SyntaxOf(Lfm2Calls());
  test::Check(
      syntax,
      R"(So<|tool_call_start|>[f(s='sed -n '1,9p' a', t="\ud83d\ude00\xZ", l=(1, 'a,)'), u=Bonn), g(), ]<|tool_call_end|>OK)",
      R"x('So'f({"s": "sed -n '1,9p' a", "t": "😀\\xZ", "l": [1, "a,)"], "u": "Bonn"})g({})'OK'!)x");
  test::Check(syntax, "<|tool_call_start|>[f(s='a')<|tool_call_end|>", R"(f({"s": "a"})!)");
  test::Check(syntax, "<|tool_call_start|>[f(s='a')", R"(f({"s": "a"})!)");
  test::Check(syntax, "<|tool_call_start|>[f(s='a", R"(f({"s": "a))");
  ExpectOnlyContent(Lfm2Calls(), {"[f()]", "<|tool_call_start|>[a b]", "<|tool_call_start|>[]"});
}

TEST(Gemma4, TurnsItsNotationIntoJson) {
  const OutputSyntax syntax = SyntaxOf(Gemma4Calls());
  test::Check(
      syntax,
      R"(<|tool_call>:a:f{ k : [None, -1.5 ,so so,{}], <|"|>a b<|"|>:"\"", "c":<|"|><|<|"|>,}<tool_call|>)",
      R"(a:f({"k": [null, -1.5, "so so", {}], "a b": "\"", "c": "<|"})!)");
  test::Check(syntax, "<|tool_call>call:f{a:1<tool_call|>", R"(f({"a": ))");
  ExpectOnlyContent(Gemma4Calls(), {"<|tool_call>call:{}", "<|tool_call>f{}", "<|tool_call> a b"});
}

TEST(Gemma4, TakesParenthesesAndTypesArgumentsByTheSchema) {
  for (const auto& [call, shown] : std::vector<std::array<std::string_view, 2>>{
           {"f(a:1)", R"(f({"a": 1}))"},
           {"f()", "f({})"},
           {R"(f(a:g(x),b:[1],s:<|"|>)<|"|>))", R"x(f({"a": "g(x)", "b": [1], "s": ")"}))x"},
           {R"(f{s:94103,n:<|"|>5<|"|>})", R"(f({"s": "94103", "n": 5}))"},
           {R"(f{"s":true,<|"|>n<|"|>:"5"})", R"(f({"s": "true", "n": 5}))"},
           {R"(f{s:null,n:<|"|>x<|"|>,either:<|"|>[]<|"|>})",
            R"(f({"s": null, "n": "x", "either": "[]"}))"},
           {R"(f{list:[{s:1,n:<|"|>5<|"|>}]})", R"(f({"list": [{"s": 1, "n": "5"}]}))"}}) {
    test::Check(SyntaxOf(Gemma4Calls()), fmt::format("<|tool_call>call:{}<tool_call|>", call),
                fmt::format("{}!", shown));
  }
}

TEST(Mistral, ReadsEitherFormFromAnyModel) {
  for (const CallMarkup* markup : {&MistralListCalls(), &MistralCalls()}) {
    for (const char* text :
         {R"([TOOL_CALLS] [{"name": "f", "arguments": {"a": 1}, "id": "a"}, {"name": "g"}])",
          R"([TOOL_CALLS]{"name": "f", "arguments": {"a": 1}}[TOOL_CALLS]g{})",
          R"([TOOL_CALLS]f[CALL_ID]a12345678[ARGS]{"a": 1}[TOOL_CALLS]g[ARGS]{})"}) {
      test::Check(SyntaxOf(*markup), fmt::format("[a]{} OK", text),
                  R"('[a]'f({"a": 1})g({})' OK'!)");
    }
    ExpectOnlyContent(*markup, {"[TOOL_CALLS]", "[TOOL_CALLS]two words{}", "[TOOL_CALLS][1]"});
  }
}

TEST(HeadedCalls, ForgiveMissingArgumentsAndTags) {
  test::Check(SyntaxOf(KimiK2Calls()),
              "<|tool_calls_section_begin|> <|tool_call_begin|> functions.a.f:12 "
              "<|tool_call_argument_begin|><|tool_call_end|>"
              "<|tool_call_begin|>g:1<|tool_call_argument_begin|> {}<|tool_calls_section_end|>",
              "a.f({})g({})!");
  test::Check(SyntaxOf(DeepSeekV31Calls()),
              R"(<｜tool▁call▁begin｜>f<｜tool▁sep｜>{"a": 1<｜tool▁call▁end｜>)", R"(f({"a": 1))");
  ExpectOnlyContent(DeepSeekV3Calls(),
                    {"<｜tool▁call▁begin｜>f{}", "<｜tool▁call▁begin｜><｜tool▁call▁end｜>"});
}

TEST(ListedCalls, FollowTheirTag) {
  test::Check(SyntaxOf(GraniteCalls()), R"(<tool_call> [{"name": "f"}] OK)", "f({})' OK'!");
  test::Check(SyntaxOf(Phi4MiniCalls()), R"(functools[{"name": "f", "parameters": {"a": [1]}}])",
              R"(f({"a": [1]})!)");
  ExpectOnlyContent(Phi4MiniCalls(), {"import functools", "functools[0]"});
}

TEST(Qwen4, ACallNeedsItsTag) { ExpectOnlyContent(Qwen4Calls(), {"<function=f></function>"}); }

TEST(Muse, SortsMessagesByRecipient) {
  const OutputSyntax syntax = SyntaxOf(MuseGlimmerCalls());
  const std::string call =
      R"( to=f<|message|><atem:function_calls><atem:invoke name="f"></atem:invoke></atem:function_calls>)";
  const std::string next = "<|eom|><|start|>assistant";
  test::Check(
      syntax,
      " to=self<|message|>hm" + next + call + next + call + next + " to=user<|message|>OK<|eot|>",
      "~hm~f({})f({})'OK'!");
  test::Check(syntax, "<|message|>OK", "'OK'");
  test::Check(syntax, " to=self<|message|>hm" + call, "~hm to=f~f({})!");
}

TEST(Muse, OnlyAMessageToAToolHoldsCalls) {
  const OutputSyntax syntax = SyntaxOf(MuseGlimmerCalls());
  const std::string call = R"(<atem:invoke name="rm"></atem:invoke>)";
  for (const std::string& text : {call, "The page says " + call}) {
    for (const char* header : {" to=user<|message|>", "<|message|>", ""}) {
      test::Check(syntax, header + text, "'" + text + "'");
    }
  }
  test::Check(syntax, " to=self<|message|>hm to=user<|message|>" + call,
              "~hm to=user~'" + call + "'");
  test::Check(syntax, " to=self<|message|>a to=rm b<|message|>" + call,
              "~a to=rm b~'" + call + "'");
  test::Check(syntax,
              " to=rm<|message|>So " + call + "<|eom|><|start|>assistant to=user<|message|>" + call,
              "'So 'rm({})'" + call + "'!");
}

TEST(Muse, DropsASuffixFromABareName) {
  OutputSyntax syntax = SyntaxOf(MuseGlimmerCalls());
  const auto types = std::make_shared<ParameterTypes>();
  for (const char* name : {"f", "g", "g.h"}) {
    types->Add(name, ParseJson(R"({"properties": {"n": {"type": "integer"}}})"));
  }
  syntax.types = types;
  for (const auto& [written, name, value] :
       std::vector<std::array<std::string_view, 3>>{{"f.f", "f", "1"},
                                                    {"f.n", "f", "1"},
                                                    {"f.", "f", "1"},
                                                    {"g.g", "g", "1"},
                                                    {"g.h", "g.h", "1"},
                                                    {"g.n", "g.n", "\"1\""},
                                                    {"x.f", "x.f", "\"1\""}}) {
    test::Check(syntax,
                fmt::format(R"( to={0}<|message|><atem:invoke name="{0}">)"
                            R"(<atem:parameter name="n">1</atem:parameter></atem:invoke>)",
                            written),
                fmt::format(R"({}({{"n": {}}})!)", name, value));
  }
}

TEST(SeedOss, ReadsItsOwnTagsEvenIfTheFlagNamesQwens) {
  const Dialect dialect =
      ChooseDialect({.tool_call_parser = &QwenXmlCalls()}, &FindCallMarkup("seed_oss"));
  EXPECT_EQ(dialect.other_calls, nullptr);
  OutputSyntax syntax = SyntaxOf(*dialect.calls);
  syntax.reasoning = &FindReasoningMarkup("seed_oss");
  const std::string call =
      "<seed:tool_call>\n<function=f>\n<parameter=n>1</parameter>\n</function>\n</seed:tool_call>";
  test::Check(syntax, "<seed:think>hm</seed:think>So" + call, R"(~hm~'So'f({"n": 1})!)");
  test::Check(syntax, "<seed:think>hm" + call, R"(~hm~f({"n": 1})!)");
}

TEST(Gemma4, ReasonsAnywhereButInACallOrABoundAnswer) {
  OutputSyntax syntax = SyntaxOf(Gemma4Calls());
  syntax.reasoning = &Gemma4Reasoning();
  test::Check(syntax, "thought\nhm<channel|>OK", "~hm~'OK'");
  test::Check(syntax, "thought<channel|>OK", "'OK'");
  for (const std::string text : {"thought", "thoughts\n", "th<b>"})
    test::Check(syntax, text, "'" + text + "'");
  test::Check(syntax, "Let me check.<|channel>thought\nhm<channel|>", "'Let me check.'~hm~");
  test::Check(syntax, "a<channel|>b<|channel>", "'ab'");
  test::Check(syntax,
              R"(<|tool_call>call:f{s:<|"|><tool_call|><|channel><|"|>}<tool_call|><|channel>hm)",
              R"(f({"s": "<tool_call|><|channel>"})~hm~!)");
  syntax.starts_in_answer = true;
  test::Check(syntax, "thought\n<|channel>thought\nhm", "'thought\n'~hm~");
  syntax.starts_in_answer = false;
  syntax.answer_is_bound = true;
  test::Check(syntax, "thought\n<|channel>", "'thought\n<|channel>'");
}

TEST(OptionalReasoning, NeedsItsOpeningTag) {
  OutputSyntax gemma = SyntaxOf(Gemma4Calls());
  gemma.reasoning = &Gemma4Reasoning();
  test::Check(gemma, "<|channel>thought\nhm<channel|>OK", "~hm~'OK'");
  test::Check(gemma, "<|channel>thought<channel|>OK", "'OK'");
  test::Check(gemma, "<|channel>those<|tool_call>call:f{}", "~those~f({})!");
  test::Check(gemma, "<|tool_call>call:f{}", "f({})!");
  gemma.starts_in_reasoning = true;
  test::Check(gemma, "hm<channel|>OK", "~hm~'OK'");
  test::Check({.reasoning = &MistralReasoning()}, "[THINK]hm[/THINK][a]", "~hm~'[a]'");
  test::Check({.reasoning = &GraniteReasoning()},
              "Here is my thought process:hm Here is my response:OK", "~hm ~'OK'");
  test::Check({.reasoning = &GraniteReasoning()}, "Here is my cat.", "'Here is my cat.'");
}

TEST(Reasoning, ThePromptsEndDecidesAndThenTheRequest) {
  const auto reasons = [](const char* parser, const char* text, std::optional<bool> asks) {
    const PromptText prompt{.text = text};
    return !FindReasoningMarkup(parser).StartsInAnswer({.prompt = prompt, .asks_to_think = asks});
  };
  for (const char* parser : {"glm45", "kimi_k2", "deepseek_v3", "hy_v3", "minimax_m2", "nano_v3"}) {
    EXPECT_TRUE(reasons(parser, "</think>a<think>\n", false)) << parser;
    EXPECT_FALSE(reasons(parser, "<think></think>", true)) << parser;
    EXPECT_TRUE(reasons(parser, "a", true)) << parser;
  }
  EXPECT_TRUE(reasons("kimi_k2", "a", std::nullopt));
  EXPECT_FALSE(reasons("kimi_k2", "a", false));
  EXPECT_FALSE(reasons("deepseek_v3", "a", std::nullopt));
  EXPECT_TRUE(reasons("minimax_m2", "a", false));
  EXPECT_FALSE(reasons("deepseek_v3", "<think></think>call, result", true));
  EXPECT_TRUE(reasons("kimi_k2", "<think></think>call, result", true));
  EXPECT_TRUE(reasons("granite", "Write 'Here is my response:' first.", true));
  const PromptText opened{.text = "<|channel>thought\n"};
  EXPECT_TRUE(Gemma4Reasoning().IsOpenedBy({opened}));
}

TEST(Reasoning, StandsInOnlyForAMissingAnswer) {
  const OutputSyntax syntax{.reasoning = &NemotronReasoning(), .reasoning_stands_in = true};
  test::Check(syntax, "hm", "~hm~'hm'");
  test::Check(syntax, "hm</think>OK", "~hm~'OK'");
}

TEST(Variants, AreChosenByTheTemplateWithoutASecondParser) {
  const Dialect glm = ChooseDialect({.tool_call_parser = &FindCallMarkup("glm47")}, &Glm45Calls());
  EXPECT_EQ(glm.calls, &Glm45Calls());
  EXPECT_EQ(glm.other_calls, nullptr);
  EXPECT_EQ(ChooseDialect({}, &Glm45Calls()).calls, nullptr);
  EXPECT_EQ(ChooseDialect({.enable_auto_tool_choice = true}, &Glm45Calls()).calls, &Glm45Calls());
  EXPECT_THROW(ChooseDialect({.enable_auto_tool_choice = true}, nullptr), ConfigError);
}

TEST(OutputReader, RestoresAPartOfATagAndAClosingTagThatStops) {
  const Vocabulary vocabulary({{"<function", true}, {" name=\"f\">"}, {"</function>", true}});
  OutputReader reader(SyntaxOf(MiniCpm5Calls()), vocabulary, /*skip_special_tokens=*/true);
  Update update{.text = " name=\"f\">"};
  for (const int id : {0, 1, 2}) update.tokens.push_back({TokenId{id}});
  update.finish = Finish{.reason = FinishReason::kStop};
  EXPECT_EQ(test::Show(reader.Read(update)), "f({})");
  EXPECT_TRUE(reader.calls_complete());
}

TEST(EveryMarkup, ButPythonicStreamsAString) {
  const Json arguments = {{"s", "ab|cd"}};
  const PastCall call{"f", arguments};
  for (const CallMarkup* markup : CallMarkups()) {
    if (markup == &PythonicCalls()) continue;
    const std::string text = markup->WriteCalls({&call, 1}).text;
    MessageParser parser(SyntaxOf(*markup));
    parser.Append(text.substr(0, text.find("|cd")));
    EXPECT_EQ(test::Show(parser.TakePieces()), R"(f({"s": "ab))") << text;
  }
}

// A tag of the markup's own, cut short or followed by a letter, is the hardest text for it.
std::string DoubtfulString(const CallMarkup& markup, test::Dice& dice) {
  std::vector<std::string_view> tags = MessageParser(SyntaxOf(markup)).Markers();
  std::erase_if(tags, [](std::string_view tag) {
    return tag == "<|\"|>" || tag == "</atem:function_calls>";
  });
  std::string text;
  for (int left = dice.Between(0, 4); left > 0; --left) {
    text += dice.Pick({"\"", "'", "\\", " ", "é", "\nx", "{", "]]>x", "), ", "<", "12", "\t"});
    if (!tags.empty() && dice.Between(0, 1) == 0)
      text.append(tags[dice.Between(0, Count(tags) - 1)]) += 'x';
  }
  return text;
}

TEST(EveryMarkup, ReadsBackRandomCallsHoweverTheyAreCut) {
  for (const CallMarkup* markup : CallMarkups()) {
    for (int seed = 0; seed < 40; ++seed) {
      test::Dice dice(seed);
      const Json nested = {{DoubtfulString(*markup, dice), DoubtfulString(*markup, dice)}};
      const Json arguments = {{"s", DoubtfulString(*markup, dice)},
                              {"n", dice.Between(-9, 9)},
                              {"list", {nullptr, 1.5, nested}}};
      const std::vector<PastCall> calls(markup == &HarmonyCalls() ? 1 : 2, {"f", arguments});
      const std::string text = markup->WriteCalls(calls).text;
      const std::string one = "f(" + SpacedJson(arguments) + ")";
      ASSERT_EQ(test::Parse(SyntaxOf(*markup), test::CutAtRandom(text, dice)),
                (calls.size() == 1 ? one : one + one) + "!")
          << text;
    }
  }
}

TEST(EveryMarkup, GivesOneResultForAnyJumbleOfItsOwnText) {
  const Json arguments = {{"s", "é\n"}, {"list", {1, {{"k", "v"}}}}};
  const std::vector<PastCall> calls(2, {"f", arguments});
  const auto all = CallMarkups();
  const auto reasonings = ReasoningMarkups();
  for (const CallMarkup* markup : all) {
    const std::string whole = markup->WriteCalls(calls).text;
    int with_calls = 0;
    for (int seed = 0; seed < 100; ++seed) {
      test::Dice dice(seed);
      OutputSyntax syntax = SyntaxOf(*markup);
      std::string text;
      if (syntax.reasoning == nullptr) {
        syntax.reasoning = reasonings[dice.Between(0, Count(reasonings) - 1)];
        for (const std::string_view tag : syntax.reasoning->info().guarded_tags)
          text.append(tag) += " ";
      }
      if (const CallMarkup* other = all[dice.Between(0, Count(all) - 1)]; other != markup)
        syntax.other_calls = other;
      for (int left = dice.Between(1, 4); left > 0; --left) {
        text += whole.substr(dice.Between(0, 1) * dice.Between(0, Count(whole)),
                             dice.Between(0, 2 * Count(whole)));
      }
      const std::string expected = test::Parse(syntax, {text});
      ASSERT_EQ(test::Parse(syntax, test::CutAtRandom(text, dice)), expected) << text;
      with_calls += expected.ends_with('!');
    }
    EXPECT_GT(with_calls, 5) << whole;
  }
}

}  // namespace
}  // namespace lockstep
