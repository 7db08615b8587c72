#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "text/jinja/value.h"

namespace lockstep::jinja {

// The content of a dict or a namespace, in order of insertion. Keys are strings, numbers or None;
// any other is an Error. A look-up takes logarithmic time whichever keys a client chose.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  explicit Dict(Budget& budget);

  void Set(const Value& key, Value value);
  const Value* Find(const Value& key) const;
  std::span<const Entry> entries() const { return entries_; }

  // What keys(), values() or items() returns: `kind` says which.
  Value View(Kind kind) const;

  Value Finish() &&;

 private:
  using Key = std::tuple<Kind, Int, std::string_view>;
  static Key KeyOf(const Value& value);
  std::size_t Position(const Value& key) const;

  std::vector<Entry> entries_;
  std::map<Key, std::size_t> index_;  // Empty while the entries are few.
  Lease lease_;
};

}  // namespace lockstep::jinja
