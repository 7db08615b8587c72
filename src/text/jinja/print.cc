#include "text/jinja/print.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>

#include "base/error.h"
#include "text/jinja/compare.h"
#include "text/jinja/dict.h"
#include "text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

// fmt, like Python, prints the fewest digits that round-trip, with an exponent below 1e-4 and
// from 1e16.
std::string FloatText(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".ei") == std::string::npos) text += ".0";
  return text;
}

// `escape` spells a character that is not plain ASCII, or returns nothing to leave it as it is.
template <typename Escape>
void PrintQuoted(std::string_view text, std::string_view quote, Escape escape, StringBuilder& out) {
  out.Punctuate(quote);
  while (!text.empty()) {
    std::size_t plain = 0;
    while (plain < text.size() && text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '\\' &&
           text[plain] != quote[0]) {
      ++plain;
    }
    if (plain > 0) out.Append(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) break;
    const std::string_view character = PopFront(text);
    const std::uint32_t code = Decode(character);
    if (code == '\n' || code == '\r' || code == '\t') {
      out.AppendFor(character, code == '\n' ? "\\n" : (code == '\r' ? "\\r" : "\\t"));
    } else if (code == '\\' || character == quote) {
      out.AppendFor(character, "\\");
      out.Append(character);
    } else {
      const std::string escaped = escape(code);
      out.AppendFor(character, escaped.empty() ? character : escaped);
    }
  }
  out.Punctuate(quote);
}

void PrintStringRepr(const Value& value, StringBuilder& out) {
  const auto escape = [](std::uint32_t code) -> std::string {
    if (IsPrintable(code)) return "";
    if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
    return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  };
  const std::string_view text = value.string();
  const bool double_quotes =
      text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
  if (value.markup()) out.Append("Markup(");
  PrintQuoted(text, double_quotes ? "\"" : "'", escape, out);
  if (value.markup()) out.Append(")");
}

void PrintItems(const Value& sequence, std::string_view open, std::string_view close,
                StringBuilder& out) {
  out.Append(open);
  for (std::string_view separator; const Value& item : sequence.items()) {
    out.Punctuate(std::exchange(separator, ", "));
    PrintRepr(item, out);
  }
  out.Append(close);
}

class JsonPrinter {
 public:
  JsonPrinter(const JsonStyle& style, StringBuilder& out) : style_(style), out_(out) {}

  void Write(const Value& value) {
    if (value.Is(Kind::kString)) {
      WriteString(value.string());
    } else if (value.IsListOrTuple()) {
      WriteEach(value, "[", "]", [&](const Value& item) { Write(item); });
    } else if (value.Is(Kind::kDict)) {
      WriteDict(value.object<Dict>());
    } else {
      out_.Punctuate(ScalarText(value));
    }
  }

 private:
  static std::string ScalarText(const Value& value) {
    if (value.Is(Kind::kNone)) return "null";
    if (value.Is(Kind::kBool)) return value.IsTrue() ? "true" : "false";
    if (value.Is(Kind::kInt)) return fmt::format("{}", value.integer());
    if (!value.Is(Kind::kFloat)) value.Reject("a value that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
    return FloatText(value.number());
  }

  void WriteString(std::string_view text) {
    const auto escape = [&](std::uint32_t code) -> std::string {
      if (code == '\b' || code == '\f') return code == '\b' ? "\\b" : "\\f";
      if (code >= ' ' && !style_.ensure_ascii) return "";
      if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
      code -= 0x10000;
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + (code >> 10), 0xDC00 + (code & 0x3FF));
    };
    PrintQuoted(text, "\"", escape, out_);
  }

  void WriteDict(const Dict& dict) {
    Value keys = dict.View(Kind::kDictKeys);
    if (style_.sort_keys) keys = Sort(keys.items(), keys.items(), false, out_.budget());
    WriteEach(keys, "{", "}", [&](const Value& key) {
      WriteString(key.Is(Kind::kString) ? key.string() : ScalarText(key));
      out_.Punctuate(style_.key_separator);
      Write(*dict.Find(key));
    });
  }

  template <typename WriteOne>
  void WriteEach(const Value& sequence, std::string_view open, std::string_view close,
                 WriteOne write_one) {
    out_.Punctuate(open);
    ++level_;
    for (std::string_view separator; const Value& item : sequence.items()) {
      out_.Punctuate(std::exchange(separator, style_.item_separator));
      BreakLine();
      write_one(item);
    }
    --level_;
    if (!sequence.items().empty()) BreakLine();
    out_.Punctuate(close);
  }

  void BreakLine() {
    if (!style_.indent) return;
    out_.Append("\n");
    out_.Repeat(*style_.indent, level_);
  }

  const JsonStyle& style_;
  StringBuilder& out_;
  int level_ = 0;
};

}  // namespace

void Print(const Value& value, StringBuilder& out) {
  if (value.Is(Kind::kString)) {
    out.Append(value.string());
  } else if (!value.Is(Kind::kUndefined)) {
    PrintRepr(value, out);
  }
}

Value ToString(const Value& value, Budget& budget) {
  if (value.Is(Kind::kString)) return value;
  StringBuilder out(budget);
  Print(value, out);
  return std::move(out).Finish();
}

void PrintRepr(const Value& value, StringBuilder& out) {
  switch (value.kind()) {
    case Kind::kUndefined:
      return out.Append("Undefined");
    case Kind::kNone:
      return out.Append("None");
    case Kind::kBool:
      return out.Append(value.IsTrue() ? "True" : "False");
    case Kind::kInt:
      return out.Append(fmt::format("{}", value.integer()));
    case Kind::kFloat:
      return out.Append(FloatText(value.number()));
    case Kind::kString:
      return PrintStringRepr(value, out);
    case Kind::kList:
      return PrintItems(value, "[", "]", out);
    case Kind::kTuple:
      return PrintItems(value, "(", value.items().size() == 1 ? ",)" : ")", out);
    case Kind::kDictKeys:
    case Kind::kDictValues:
    case Kind::kDictItems:
      out.Append(value.TypeName());
      return PrintItems(value, "([", "])", out);
    case Kind::kDict:
      out.Append("{");
      for (std::string_view separator; const Dict::Entry& entry : value.object<Dict>().entries()) {
        out.Punctuate(std::exchange(separator, ", "));
        PrintRepr(entry.key, out);
        out.Punctuate(": ");
        PrintRepr(entry.value, out);
      }
      return out.Append("}");
    default:
      throw Error("printing a {} is not supported", value.TypeName());
  }
}

void PrintJson(const Value& value, const JsonStyle& style, StringBuilder& out) {
  JsonPrinter(style, out).Write(value);
}

}  // namespace lockstep::jinja
