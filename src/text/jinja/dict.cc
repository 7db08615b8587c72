#include "text/jinja/dict.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

namespace lockstep::jinja {
namespace {

constexpr std::size_t kMaxUnindexed = 8;

}  // namespace

Dict::Dict(Budget& budget) : lease_(budget) { lease_.Grow(sizeof(Dict)); }

// Equal numbers are one key: 1, 1.0 and True.
Dict::Key Dict::KeyOf(const Value& value) {
  if (value.Is(Kind::kString)) return {Kind::kString, 0, value.string()};
  if (value.IsInteger()) return {Kind::kInt, value.integer(), ""};
  if (value.Is(Kind::kNone) || value.Is(Kind::kUndefined)) return {value.kind(), 0, ""};
  if (!value.Is(Kind::kFloat)) value.Reject("a string, a number or None as a key");
  const double number = value.number();
  if (number == std::trunc(number) && std::abs(number) < 0x1p127) {
    return {Kind::kInt, static_cast<Int>(number), ""};
  }
  return {Kind::kFloat, std::bit_cast<std::int64_t>(number), ""};
}

std::size_t Dict::Position(const Value& key) const {
  const Key wanted = KeyOf(key);
  lease_.budget().Scan(std::get<std::string_view>(wanted).size() * std::bit_width(entries_.size()));
  if (index_.empty()) {
    std::size_t i = 0;
    while (i < entries_.size() && KeyOf(entries_[i].key) != wanted) ++i;
    return i;
  }
  const auto found = index_.find(wanted);
  return found == index_.end() ? entries_.size() : found->second;
}

void Dict::Set(const Value& key, Value value) {
  if (const std::size_t i = Position(key); i < entries_.size()) {
    entries_[i].value = std::move(value);
    return;
  }
  lease_.Grow(2 * sizeof(Entry));
  entries_.push_back({key, std::move(value)});
  if (entries_.size() <= kMaxUnindexed) return;
  for (std::size_t i = index_.size(); i < entries_.size(); ++i) {
    index_.emplace(KeyOf(entries_[i].key), i);
  }
}

const Value* Dict::Find(const Value& key) const {
  const std::size_t i = Position(key);
  return i < entries_.size() ? &entries_[i].value : nullptr;
}

Value Dict::View(Kind kind) const {
  ListBuilder view(lease_.budget());
  for (const auto& [key, value] : entries_) {
    if (kind == Kind::kDictItems) {
      ListBuilder pair(lease_.budget());
      pair.Add(key);
      pair.Add(value);
      view.Add(std::move(pair).Finish(Kind::kTuple));
    } else {
      view.Add(kind == Kind::kDictKeys ? key : value);
    }
  }
  return std::move(view).Finish(kind);
}

Value Dict::Finish() && {
  int depth = 0;
  for (const Entry& entry : entries_) depth = std::max(depth, entry.value.depth());
  return Value::Object(Kind::kDict, std::make_shared<Dict>(std::move(*this)), depth);
}

}  // namespace lockstep::jinja
