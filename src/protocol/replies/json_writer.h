#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/ids.h"

namespace lockstep {

class ReplyText;

// Appends compact JSON to a string. A reply can hold millions of log-probabilities, which as a
// tree would take ten times the memory of their text.
class JsonWriter {
 public:
  using ItemWriter = std::function<void(int index, JsonWriter& json)>;

  explicit JsonWriter(std::string& out) : out_(out) {}

  // `contents` writes the members, or the items.
  template <typename Contents>
  void Object(const Contents& contents) {
    Nest('{', contents, '}');
  }
  template <typename Contents>
  void Array(const Contents& contents) {
    Nest('[', contents, ']');
  }

  // An array of `count` items, which `write` writes one by one, in order. Within a ReplyText
  // that happens only as the text is taken, so what `write` refers to must last until then.
  void List(int count, ItemWriter write);

  // The next value belongs to `name`.
  JsonWriter& Key(std::string_view name);

  void Null();
  void Bool(bool value);
  void Int(std::int64_t value);
  // `value` is finite. Read as a double or as a float, the text gives exactly it.
  void Float(float value);
  // Bytes that are not UTF-8 become U+FFFD.
  void String(std::string_view value);
  // `json` is the text of one value.
  void Raw(std::string_view json) { Next() += json; }
  // The same for text that has lists still to be written. Only a ReplyText's writer can do this.
  void Insert(ReplyText json);
  // Writes the ids as a List, so they must last as long.
  void Tokens(std::span<const TokenId> tokens);

 private:
  friend class ReplyText;
  JsonWriter(std::string& out, ReplyText* owner) : out_(out), owner_(owner) {}

  template <typename Contents>
  void Nest(char open, const Contents& contents, char close) {
    Next() += open;
    after_value_ = false;
    contents();
    out_ += close;
    after_value_ = true;
  }

  // The output, ready for one more value.
  std::string& Next();

  std::string& out_;
  ReplyText* owner_ = nullptr;  // The text that `out_` belongs to, if any.
  bool after_value_ = false;
};

// The text of the object whose members `contents(writer)` writes.
template <typename Contents>
std::string WriteObject(const Contents& contents) {
  std::string text;
  JsonWriter json(text);
  json.Object([&] { contents(json); });
  return text;
}

}  // namespace lockstep
