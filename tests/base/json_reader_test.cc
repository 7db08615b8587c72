#include "base/json_reader.h"

#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/json.h"

namespace lockstep {
namespace {

class PlainReader : public JsonReader<PlainReader> {
 public:
  explicit PlainReader(const Json& document, const char* name = "")
      : JsonReader(JsonCursor(document, name)) {}

  [[noreturn]] void Reject(std::string_view demand) const { throw Error("{} {}", Path(), demand); }
};

std::string RejectionOf(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

TEST(JsonReader, NamesThePathOfWhatItRejects) {
  const Json document = ParseJson(R"({"a": [{"b": 1}, {"b": "1", "c": null}]})");
  const PlainReader root(document);
  const PlainReader item = root["a"].Elements()[1];
  EXPECT_EQ(RejectionOf([&] { item["b"].Int(0, 9); }), "a[1].b must be an integer from 0 to 9");
  EXPECT_EQ(RejectionOf([&] { item["b"]["x"]; }), "a[1].b must be an object");
  EXPECT_EQ(RejectionOf([&] { item["c"]["d"]["e"].Required(); }), "a[1].c.d.e is required");
  EXPECT_EQ(RejectionOf([&] { root["x"].RequiredString(); }), "x is required");
  EXPECT_EQ(RejectionOf([&] { PlainReader(document, "top")["a"].Members(); }),
            "top.a must be an object");
}

TEST(JsonReader, ReadsNullAsAbsent) {
  const Json document = ParseJson(R"({"null": null})");
  for (const auto& [key, written] : {std::pair{"null", true}, {"absent", false}}) {
    const PlainReader value = PlainReader(document)[key];
    EXPECT_EQ(value.is_written(), written);
    EXPECT_FALSE(value || value.Bool() || value.Int() || value.Float() || value.String());
    EXPECT_TRUE(value.Elements().empty() && value.Members().empty());
  }
}

TEST(JsonReader, TakesWholeNumbersInAnySpellingAndNeverWrapsThem) {
  const auto read = [](const char* text) { return JsonCursor(ParseJson(text)).AsInteger(); };
  EXPECT_EQ(read("5.0"), 5);
  EXPECT_EQ(read("-5e2"), -500);
  EXPECT_EQ(read("9223372036854775807"), std::numeric_limits<std::int64_t>::max());
  for (const char* text : {"5.5", "9223372036854775808", "1e17", "true", "\"5\""}) {
    EXPECT_EQ(read(text), std::nullopt) << text;
  }
  EXPECT_THROW(PlainReader(ParseJson("2147483648")).Int(), Error);
  EXPECT_THROW(PlainReader(ParseJson("1e39")).Float(), Error);
}

// Each leaf of the tree is its own path.
Json TreeOfPaths(const std::string& path, int depth, std::minstd_rand& dice) {
  if (depth == 0 || dice() % 5 == 0) return path;
  const bool is_list = dice() % 2 == 0;
  Json tree = is_list ? Json::array() : Json::object();
  for (unsigned i = 0, count = dice() % 4; i < count; ++i) {
    const std::string key = fmt::format("k{}", i);
    is_list ? tree[i] = TreeOfPaths(fmt::format("{}[{}]", path, i), depth - 1, dice)
            : tree[key] = TreeOfPaths(fmt::format("{}.{}", path, key), depth - 1, dice);
  }
  return tree;
}

int CheckLeafPaths(const PlainReader& value) {
  if (value.is_string()) {
    EXPECT_EQ(value.Path(), value.RequiredString());
    return 1;
  }
  int leaves = 0;
  for (const PlainReader& child : value.is_list() ? value.Elements() : value.Members()) {
    leaves += CheckLeafPaths(value.is_list() ? child : value[child.key()]);
  }
  return leaves;
}

TEST(JsonReader, FindsThePathOfEveryValue) {
  int leaves = 0;
  for (unsigned seed = 1; seed <= 100; ++seed) {
    std::minstd_rand dice(seed);
    leaves += CheckLeafPaths(PlainReader(TreeOfPaths("root", 5, dice), "root"));
  }
  EXPECT_GT(leaves, 100);
}

}  // namespace
}  // namespace lockstep
