#include "protocol/parsers/xml_call.h"

namespace lockstep {
namespace {

// The value of the attribute with which `text` begins, whether or not that is in quotes.
std::string_view AttributeValue(std::string_view text) {
  text = Trimmed(text);
  if (!text.starts_with('"') && !text.starts_with('\'')) {
    return text.substr(0, text.find_first_of(kBlanks));
  }
  return text.substr(1, text.find(text.front(), 1) - 1);
}

// Takes "NAME.SUFFIX" for the function NAME, unless it may mean a missing sibling of that.
std::string_view WithoutSuffix(std::string_view name, const ParameterTypes& offered) {
  const std::size_t dot = name.find('.');
  const std::string_view head = name.substr(0, dot);
  if (offered.Has(name) || !offered.Has(head)) return name;
  const bool repeats = name.substr(dot + 1) == head;
  return repeats || !offered.HasNameStartingWith(name.substr(0, dot + 1)) ? head : name;
}

}  // namespace

std::vector<std::string_view> XmlTags::Markers() const {
  std::vector markers{function, function_end, parameter, parameter_end, name_end, key_end, value};
  std::erase(markers, "");
  return markers;
}

CallStep XmlCallReader::Take(char byte) {
  if (!arguments_) {
    const CallStep step = tags_.form == XmlTags::Form::kPairs ? TakeBareName(byte) : TakeName(byte);
    if (step != CallStep::kForeign) raw_ += byte;
    return step;
  }
  if (state_ == State::kKey) {
    TakeKey(byte);
    return CallStep::kMore;
  }
  const auto [text, found] =
      scanner_.Take(byte, {tags_.parameter, tags_.parameter_end, tags_.function_end, outer_end_});
  if (!found.empty()) return TakeMarker(found);
  TakeText(text);
  return CallStep::kMore;
}

bool XmlCallReader::Finish() {
  if (!arguments_) {
    out_.Put(Part::kContent, raw_);
    return false;
  }
  if (state_ == State::kAfterValue && !IsBlank(closing_)) EndValue();
  Write(arguments_->Release());
  return true;
}

CallStep XmlCallReader::TakeName(char byte) {
  if (byte == '<' || byte == '\n') return CallStep::kForeign;
  if (byte != '>') {
    name_ += byte;
    return CallStep::kMore;
  }
  const std::string_view name =
      tags_.form == XmlTags::Form::kAttributes ? AttributeValue(name_) : name_;
  if (name.empty()) return CallStep::kForeign;
  Announce(name);
  return CallStep::kMore;
}

// Prose may follow a stray tag, so a word is a name only if a tag of the call comes next.
CallStep XmlCallReader::TakeBareName(char byte) {
  if (state_ == State::kName && IsBareNameByte(byte)) {
    name_ += byte;
    return CallStep::kMore;
  }
  if (name_.empty()) return IsBlank(byte) ? CallStep::kMore : CallStep::kForeign;
  state_ = State::kAfterName;
  const auto [text, found] =
      scanner_.Take(byte, {tags_.name_end, tags_.parameter, tags_.function_end});
  if (found.empty()) return IsBlank(text) ? CallStep::kMore : CallStep::kForeign;
  Announce(name_);
  return found == tags_.name_end ? CallStep::kMore : TakeMarker(found);
}

void XmlCallReader::Announce(std::string_view name) {
  if (tags_.names_get_suffixes) name = WithoutSuffix(name, types_);
  out_.Put(Part::kCallName, name);
  arguments_.emplace(types_.Find(name), tags_.python);
  Write("{");
  state_ = State::kBetween;
}

void XmlCallReader::TakeKey(char byte) {
  key_ += byte;
  const std::string_view end = tags_.form == XmlTags::Form::kPairs ? tags_.value : ">";
  if (!key_.ends_with(end)) return;
  const std::string_view text = std::string_view(key_).substr(0, key_.size() - end.size());
  if (tags_.form == XmlTags::Form::kOwnLines) {
    BeginValue(text, std::nullopt);
  } else if (tags_.form == XmlTags::Form::kPairs) {
    BeginValue(Trimmed(text.substr(0, text.find(tags_.key_end))), std::nullopt);
  } else {
    const bool is_string = text.ends_with(R"( string="true")");
    const bool stated = tags_.states_types && (is_string || text.ends_with(R"( string="false")"));
    BeginValue(AttributeValue(text), stated ? std::optional(is_string) : std::nullopt);
  }
  key_.clear();
}

void XmlCallReader::BeginValue(std::string_view key, std::optional<bool> is_string) {
  Write(arguments_->Begin(std::string(key), is_string));
  state_ = State::kValue;
  const bool own_lines = tags_.form == XmlTags::Form::kOwnLines;
  wrap_start_ = own_lines ? "\n" : tags_.cdata ? "<![CDATA[" : "";
  wrap_end_ = own_lines ? "\n" : "";
}

void XmlCallReader::TakeText(std::string_view text) {
  if (state_ == State::kBetween || text.empty()) return;
  if ((state_ == State::kAfterValue || AfterCdata()) && IsBlank(text)) {
    closing_ += text;
    state_ = State::kAfterValue;
    return;
  }
  const bool may_end = tags_.end_is_optional && wrap_end_.empty() && text.ends_with('\n');
  if (may_end) text.remove_suffix(1);
  AddToValue(std::exchange(closing_, may_end ? "\n" : "").append(text));
  state_ = may_end ? State::kAfterValue : State::kValue;
}

// No string of JSON goes on past the end of its line. Where the markup has no such end, a value
// that may be a string is not taken for JSON, since its quotes need not be balanced.
bool XmlCallReader::InsideQuotes() const {
  if (tags_.form == XmlTags::Form::kOwnLines) return held_.empty() && arguments_->in_json_string();
  if (!wrap_end_.empty()) return held_ != wrap_end_;
  return arguments_->in_json_string() && !arguments_->may_be_string();
}

CallStep XmlCallReader::TakeMarker(std::string_view found) {
  if (state_ == State::kValue && InsideQuotes()) {
    AddToValue(found);
    return CallStep::kMore;
  }
  if (found == tags_.parameter_end) {
    if (state_ == State::kBetween) return CallStep::kMore;
    if (!AfterCdata() || !IsBlank(closing_)) AddToValue(std::exchange(closing_, {}));
    closing_ += found;
    state_ = State::kAfterValue;
    return CallStep::kMore;
  }
  const bool left_open =
      tags_.cdata ? !arguments_->in_json_string() : held_ == "\n" && found != outer_end_;
  if (state_ == State::kValue && !left_open) {
    AddToValue(found);
    return CallStep::kMore;
  }
  if (state_ != State::kBetween) EndValue();
  if (found == tags_.parameter) {
    state_ = State::kKey;
    return CallStep::kMore;
  }
  Write(arguments_->Release() + "}");
  out_.Put(Part::kCallEnd, "");
  return CallStep::kLast;
}

void XmlCallReader::AddToValue(std::string_view text) {
  std::string value;
  for (const char byte : text) {
    if (tags_.cdata && !wrap_start_.empty() && held_.empty() && IsBlank(byte)) {
      indent_ += byte;
      continue;
    }
    held_ += byte;
    if (wrap_start_.starts_with(held_)) {
      if (held_ != wrap_start_) continue;
      held_.clear();
      indent_.clear();
      if (tags_.cdata) wrap_end_ = "]]>";
    }
    wrap_start_ = {};
    value += std::exchange(indent_, {});
    for (; !wrap_end_.starts_with(held_); held_.erase(0, 1)) value += held_.front();
  }
  WriteValue(value);
}

void XmlCallReader::WriteValue(std::string_view text) {
  const bool escaped = has_entities_ && wrap_end_.empty();
  Write(escaped ? arguments_->Append(entities_.Take(text)) : arguments_->Append(text));
}

void XmlCallReader::EndValue() {
  WriteValue(std::exchange(indent_, {}) + (held_ != wrap_end_ ? held_ : ""));
  Write(arguments_->Append(entities_.Release()));
  Write(arguments_->End());
  held_.clear();
  closing_.clear();
  state_ = State::kBetween;
}

}  // namespace lockstep
