#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"

namespace lockstep::jinja {

// Holds any integer of JSON, signed or not. Going beyond it is an Error.
using Int = __int128;

// The Python types that a template can tell apart.
enum class Kind : std::uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInt,
  kFloat,
  kString,
  // These seven have items().
  kList,
  kTuple,
  kRange,
  kDictKeys,
  kDictValues,
  kDictItems,
  kGenerator,
  // These five have an object().
  kDict,
  kNamespace,
  kLoop,
  kMacro,
  kMethod,
  kFunction,
};

// A Python value. Copies, substrings and sublists share its storage, which belongs to one
// rendering and so to one thread. A value can own only values older than itself, so there are no
// cycles, and no deeper than kMaxValueDepth, so recursion over one is safe.
class Value {
 public:
  Value() = default;  // Undefined.
  static Value None() { return Value(Kind::kNone); }
  static Value Bool(bool value);
  static Value Integer(Int value);
  static Value Float(double value);

  // These keep a view: of the template, the variables or a constant.
  static Value Undefined(std::string_view name) { return View(Kind::kUndefined, name); }
  static Value Function(std::string_view name) { return View(Kind::kFunction, name); }
  static Value Borrow(std::string_view text) { return View(Kind::kString, text); }

  // `content_depth` is the greatest depth() among the values that `object` owns.
  static Value Object(Kind kind, std::shared_ptr<void> object, int content_depth);

  Kind kind() const { return kind_; }
  bool Is(Kind kind) const { return kind_ == kind; }
  bool IsInteger() const { return Is(Kind::kInt) || Is(Kind::kBool); }
  bool IsNumber() const { return IsInteger() || Is(Kind::kFloat); }
  bool IsListOrTuple() const { return Is(Kind::kList) || Is(Kind::kTuple); }
  bool IsIndexable() const { return IsListOrTuple() || Is(Kind::kRange); }
  bool HasItems() const { return kind_ >= Kind::kList && kind_ <= Kind::kGenerator; }
  bool IsBorrowed() const { return Is(Kind::kString) && owner_ == nullptr; }
  bool IsTrue() const;
  std::string_view TypeName() const;
  int depth() const { return depth_; }

  // A string that went through `safe` or `escape`. Adding a plain string to it escapes that one.
  bool markup() const { return markup_; }
  Value WithMarkup(bool markup) const;

  // These throw Error if the value is of another type.
  Int integer() const;
  double number() const;
  std::string_view string() const;

  // The caller has checked the kind.
  std::string_view name() const { return {static_cast<const char*>(view_.data), view_.size}; }
  std::span<const Value> items() const {
    return {static_cast<const Value*>(view_.data), view_.size};
  }
  template <typename T>
  T& object() const {
    return *static_cast<T*>(owner_.get());
  }

  // `part` lies within string().
  Value Substring(std::string_view part) const;
  Value Sublist(Kind kind, std::size_t start, std::size_t count) const;

  // Removes up to `count` items from a generator and all its copies. Returns them as a list.
  Value Consume(std::size_t count) const;

  // This string and then `tail`. Growing one string piece by piece takes linear time.
  Value Concat(std::string_view tail, Budget& budget) const;

  // Throws an Error saying that this value is undefined, or is not what was `expected`.
  [[noreturn]] void Reject(std::string_view expected) const;

 private:
  friend class StringBuilder;
  friend class ListBuilder;

  struct Extent {
    const void* data;
    std::size_t size;
  };

  explicit Value(Kind kind) : kind_(kind) {}
  static Value View(Kind kind, std::string_view text);

  std::shared_ptr<void> owner_;
  union {
    Extent view_ = {};
    Int integer_;
    double float_;
  };
  Kind kind_ = Kind::kUndefined;
  bool markup_ = false;
  int depth_ = 0;
};

// Makes a string of at most kMaxStringBytes. Each byte keeps the author of the byte that it copies.
class StringBuilder {
 public:
  explicit StringBuilder(Budget& budget) : lease_(budget) {}
  StringBuilder(StringBuilder&&) noexcept = default;
  ~StringBuilder();

  void Append(std::string_view text);
  // For a `text` that was computed from `origin`. It gets the least trusted of that one's authors.
  void AppendFor(std::string_view origin, std::string_view text);
  // For the punctuation of a printed value. It gets the author of the byte before it, so that a
  // schema of a million strings is one quotation.
  void Punctuate(std::string_view text);
  void Repeat(std::string_view text, Int count);
  Value Finish() &&;
  Budget& budget() const { return lease_.budget(); }

 private:
  friend class Value;
  void Reserve(std::size_t size);
  void Append(std::string_view text, std::span<const Quotation> quotations);

  std::string bytes_;
  bool has_quotations_ = false;
  Lease lease_;
};

// Makes a sequence of at most kMaxItems.
class ListBuilder {
 public:
  explicit ListBuilder(Budget& budget) : lease_(budget) {}

  void Add(Value item);
  void Extend(std::span<const Value> items);
  Value Finish(Kind kind = Kind::kList) &&;

 private:
  friend class Value;

  std::vector<Value> items_;
  Lease lease_;
  int depth_ = 0;
  std::size_t consumed_ = 0;  // The items that a generator has yielded.
};

// The start of `text`, short enough for an error message.
std::string_view Excerpt(std::string_view text, std::size_t characters = 60);

}  // namespace lockstep::jinja
