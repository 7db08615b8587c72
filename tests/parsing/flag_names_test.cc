#include "cli/parsing/flag_names.h"

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace lockstep {
namespace {

TEST(SuggestName, NeverSuggestsTheOpposite) {
  const std::map<std::string, std::string> opposites{
      {"--disable-cache", "--enable-cache"},     {"--disabel-cache", "--enable-cache"},
      {"--enable-cache", "--disable-cache"},     {"--no-headless", "--headless"},
      {"--min-model-len", "--max-model-len"},    {"--include-tools", "--exclude-tools"},
      {"--disallow-cookies", "--allow-cookies"}, {"--sync-scheduling", "--async-scheduling"}};
  for (const auto& [typed, opposite] : opposites) {
    EXPECT_EQ(SuggestName(typed, std::vector{opposite}), std::nullopt) << typed;
  }
}

TEST(SuggestName, FindsAnotherWayToSayTheSame) {
  const std::vector<std::string> names{"--eager", "--no-eager", "--enable-cache",
                                       "--disable-cache"};
  EXPECT_EQ(SuggestName("--disable-eager", names), "--no-eager");
  EXPECT_EQ(SuggestName("--enable-eager", names), "--eager");
  EXPECT_EQ(SuggestName("--no-cache", names), "--disable-cache");
  EXPECT_EQ(SuggestName("--disabel-cache", names), "--disable-cache");
}

TEST(SuggestName, ASlipOfOneLetterNeverLeadsToAnotherSpelling) {
  const std::vector<std::string> names{"--enable-caching", "--disable-caching", "--no-eager-mode",
                                       "--eager-mode"};
  int suggested = 0;
  for (int seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const std::string& meant = names[random() % names.size()];
    std::string typed = meant;
    const std::size_t at = 2 + random() % (typed.size() - 2);
    const std::size_t removed = random() % 2;
    typed.replace(at, removed, 1, static_cast<char>('a' + random() % 26));
    const auto name = SuggestName(typed, names);
    EXPECT_EQ(name.value_or(meant), meant) << typed;
    suggested += name ? 1 : 0;
  }
  EXPECT_GT(suggested, 400);
}

}  // namespace
}  // namespace lockstep
