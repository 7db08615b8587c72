#include "base/json.h"

#include <cstddef>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/file.h"

namespace lockstep {
namespace {

// The library's own builder searches an ordered object for every key that it adds, and recurses
// without limit when a value is copied or printed. A client could exploit both.
class TreeBuilder final : public Json::json_sax_t {
 public:
  Json TakeRoot() { return std::move(root_); }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return Add(value); }
  bool string(string_t& value) override { return Add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_object(std::size_t /*size*/) override { return Open(); }
  bool start_array(std::size_t /*size*/) override { return Open(); }

  bool key(string_t& name) override {
    Level& level = open_.back();
    const auto [entry, added] = level.keys.try_emplace(std::move(name), level.values.size());
    if (added) level.values.emplace_back();
    level.current = entry->second;
    return true;
  }

  bool end_object() override {
    Level level = Close();
    std::vector<const std::string*> names(level.keys.size());
    for (const auto& [name, index] : level.keys) names[index] = &name;
    Json::object_t object;
    object.reserve(names.size());
    for (std::size_t i = 0; i < names.size(); ++i) {
      object.emplace_back(*names[i], std::move(level.values[i]));
    }
    return Add(std::move(object));
  }

  bool end_array() override { return Add(Close().values); }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    constexpr std::size_t kMaxLength = 200;  // The message quotes the token, however long.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    throw Error("invalid JSON: {}", message.substr(0, kMaxLength));
  }

 private:
  struct Level {
    Json::array_t values;
    std::unordered_map<std::string, std::size_t> keys;  // Into `values`. Empty for an array.
    std::size_t current = 0;
  };

  bool Open() {
    if (open_.size() == kMaxJsonDepth) {
      throw Error("the JSON is nested more than {} levels deep", kMaxJsonDepth);
    }
    open_.emplace_back();
    return true;
  }

  Level Close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    return level;
  }

  bool Add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Level& level = open_.back(); level.keys.empty()) {
      level.values.push_back(std::move(value));
    } else {
      level.values[level.current] = std::move(value);
    }
    return true;
  }

  Json root_ = Json::value_t::null;
  std::vector<Level> open_;
};

}  // namespace

Json ParseJson(std::string_view text) {
  TreeBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.TakeRoot();
}

Json ReadJsonFile(const std::filesystem::path& path) {
  const std::string text = ReadTextFile(path);
  try {
    return ParseJson(text);
  } catch (const Error& error) {
    throw ConfigError("{}: {}. Correct the file, or fetch it again.", path.string(), error.what());
  }
}

std::string DumpJson(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lockstep
