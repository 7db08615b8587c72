#include "protocol/replies/json_writer.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/json.h"
#include "protocol/replies/reply_text.h"

namespace lockstep {

std::string& JsonWriter::Next() {
  if (after_value_) out_ += ',';
  after_value_ = true;
  return out_;
}

JsonWriter& JsonWriter::Key(std::string_view name) {
  String(name);
  out_ += ':';
  after_value_ = false;
  return *this;
}

void JsonWriter::Null() { Next() += "null"; }

void JsonWriter::Bool(bool value) { Next() += value ? "true" : "false"; }

void JsonWriter::Int(std::int64_t value) { Next() += std::to_string(value); }

void JsonWriter::Float(float value) {
  const std::string text = fmt::format("{}", double{value});
  Next() += text;
  // Without this, clients read an integer, and -0 loses its sign.
  if (text.find_first_of(".e") == std::string::npos) out_ += ".0";
}

void JsonWriter::String(std::string_view value) {
  const auto plain = [](unsigned char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(value, plain)) {
    Next().append("\"").append(value).append("\"");
  } else {
    Next() += DumpJson(value);
  }
}

void JsonWriter::List(int count, ItemWriter write) {
  Array([&] {
    if (owner_ != nullptr) return owner_->AppendItems(count, std::move(write));
    for (int index = 0; index < count; ++index) write(index, *this);
  });
}

void JsonWriter::Insert(ReplyText json) {
  Next();
  *owner_ += std::move(json);
}

void JsonWriter::Tokens(std::span<const TokenId> tokens) {
  List(Count(tokens), [tokens](int index, JsonWriter& json) { json.Int(ToIndex(tokens[index])); });
}

}  // namespace lockstep
