#include "cli/parsing/match_arguments.h"

#include <map>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace lockstep {
namespace {

using Words = std::vector<std::string>;
using Matches = std::map<std::string, Words>;

Matches Match(const Words& arguments, const Words& problems = {}) {
  using enum FlagSet::Kind;
  std::vector<FlagSet::Flag> flags{{"MODEL", kValue},
                                   {"--one", kValue, "N"},
                                   {"--many", kValues},
                                   {"--toggle", kToggle},
                                   {"--switch", kSwitch}};
  EXPECT_EQ(MatchArguments(arguments, flags), problems);
  Matches matches;
  for (const FlagSet::Flag& flag : flags) {
    if (!flag.values.empty()) matches[flag.name] = flag.values;
  }
  return matches;
}

TEST(MatchArguments, AFlagTakesItsFirstValueWhateverThatLooksLike) {
  EXPECT_EQ(Match({"--one", "--switch"}), (Matches{{"--one", {"--switch"}}}));
  EXPECT_EQ(Match({"--many", "-x", "-1"}), (Matches{{"--many", {"-x", "-1"}}}));
  EXPECT_EQ(Match({"--one", "[a,b]"}), (Matches{{"--one", {"[a,b]"}}}));
}

TEST(MatchArguments, SeveralValuesEndAtAFlagOrAtTwoDashes) {
  EXPECT_EQ(Match({"--many=[a,,b]", "c", "--", "model"}),
            (Matches{{"--many", {"a", "b", "c"}}, {"MODEL", {"model"}}}));
  EXPECT_EQ(Match({"--many", "a", "", "b", "--toggle=true"}),
            (Matches{{"--many", {"a", "", "b"}}, {"--toggle", {"true"}}}));
}

TEST(MatchArguments, AProblemNamesTheArgument) {
  const std::map<Words, std::string> errors{
      {{"a", "b"}, R"(Unexpected argument "b")"},
      {{"--many", "a", "-x"}, R"(Unexpected argument "-x")"},
      {{"--", "a"}, R"(Unexpected argument "--")"},
      {{"--no-switch"}, R"(Unexpected argument "--no-switch")"},
      {{"--one"}, "--one: 1 required N missing"},
      {{"--many", "[]"}, "--many: 1 required TEXT missing"},
      {{"--toggle=false"}, "toggle was given a disallowed flag override"}};
  for (const auto& [arguments, problem] : errors) Match(arguments, {problem});
}

TEST(MatchArguments, AProblemDoesNotEndTheMatch) {
  EXPECT_EQ(Match({"-x", "--switch", "--one"},
                  {R"(Unexpected argument "-x")", "--one: 1 required N missing"}),
            (Matches{{"--switch", {"true"}}}));
}

TEST(MatchArguments, TheLastOfEachFlagHoldsInAnyOrderAndSpelling) {
  const Words values{"a", "a=b", "-1", "-", "- item", "---", "[a", "two words"};
  for (int seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto value = [&] { return values[random() % values.size()]; };
    Words arguments{value()};
    Matches expected{{"MODEL", arguments}};
    for (int flags = random() % 8; flags > 0; --flags) {
      const std::string name = Words{"--one", "--many", "--toggle", "--switch"}[random() % 4];
      Words given{value()};
      if (name == "--toggle" || name == "--switch") {
        const bool negated = name == "--toggle" && random() % 2 == 0;
        arguments.push_back(negated ? "--no-toggle" : name);
        given = {negated ? "false" : "true"};
      } else if (random() % 2 == 0) {
        arguments.push_back(name + "=" + given.front());
      } else {
        arguments.insert(arguments.end(), {name, given.front()});
      }
      while (name == "--many" && random() % 2 == 0)
        arguments.push_back(given.emplace_back(value()));
      expected[name] = given;
    }
    EXPECT_EQ(Match(arguments), expected) << "seed " << seed;
  }
}

}  // namespace
}  // namespace lockstep
