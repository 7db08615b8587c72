#include "grammar/json_layout.h"

namespace lockstep::grammar {
namespace {

// Bounds what is remembered, and so the cost of a copy.
constexpr std::size_t kLongest = 128;

bool Opens(char byte) { return byte == '{' || byte == '['; }
bool Closes(char byte) { return byte == '}' || byte == ']'; }

}  // namespace

void JsonLayout::Read(std::string_view bytes) {
  for (const char byte : bytes) {
    // No JSON string holds a newline, so one makes up for a stray quote in prose.
    if (!in_string_ || byte == '\n') {
      ReadOutsideString(byte);
    } else {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
    }
  }
}

void JsonLayout::ReadOutsideString(char byte) {
  in_string_ = byte == '"';
  escaped_ = false;
  if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n') {
    if (spaces_.size() < kLongest) spaces_ += byte;
    return;
  }
  Learn(byte);
  if (Closes(byte) && !broken_.empty()) broken_.pop_back();
  last_ = byte;
  spaces_.clear();
}

void JsonLayout::Learn(char next) {
  const std::size_t newline = spaces_.rfind('\n');
  const bool breaks = newline != std::string::npos;
  const std::string indent = breaks ? spaces_.substr(newline + 1) : indent_;
  if (last_ == ':' && !breaks) after_colon_ = spaces_;
  if (last_ == ',' && !breaks) after_comma_ = spaces_;
  if (Opens(last_) && broken_.size() < kLongest) broken_ += static_cast<char>(breaks);
  if (Opens(last_) && !Closes(next)) {
    if (last_ == '{') breaks_objects_ = breaks;
    if (last_ == '[') breaks_arrays_ = breaks;
    if (breaks && indent.starts_with(indent_)) step_ = indent.substr(indent_.size());
  }
  indent_ = indent;
}

std::string JsonLayout::GuessBefore(char next) const {
  const bool broken = !broken_.empty() && broken_.back() != 0;
  std::string guess;
  if (last_ == ':') {
    guess = after_colon_;
  } else if (last_ == ',') {
    guess = broken ? "\n" + indent_ : after_comma_.value_or(after_colon_);
  } else if (Opens(last_)) {
    const bool breaks = last_ == '[' ? breaks_arrays_.value_or(breaks_objects_) : breaks_objects_;
    if (breaks && !Closes(next)) guess = "\n" + indent_ + step_;
  } else if (Closes(next) && broken && indent_.ends_with(step_)) {
    guess = "\n" + indent_.substr(0, indent_.size() - step_.size());
  }
  return guess.starts_with(spaces_) ? guess.substr(spaces_.size()) : "";
}

}  // namespace lockstep::grammar
