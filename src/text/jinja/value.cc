#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "text/jinja/dict.h"
#include "text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

// What a shared object costs beside its content.
constexpr std::size_t kObjectBytes = 96;

// With this capacity a string's bytes are on the heap, and keep their address when it is moved.
constexpr std::size_t kHeapCapacity = sizeof(std::string);

}  // namespace

Value Value::Bool(bool value) {
  Value result(Kind::kBool);
  result.integer_ = value ? 1 : 0;
  return result;
}

Value Value::Integer(Int value) {
  Value result(Kind::kInt);
  result.integer_ = value;
  return result;
}

Value Value::Float(double value) {
  Value result(Kind::kFloat);
  result.float_ = value;
  return result;
}

Value Value::View(Kind kind, std::string_view text) {
  Value result(kind);
  result.view_ = {text.data(), text.size()};
  return result;
}

Value Value::Object(Kind kind, std::shared_ptr<void> object, int content_depth) {
  if (content_depth >= kMaxValueDepth) {
    throw Error("a value is nested more than {} levels deep", kMaxValueDepth);
  }
  Value result(kind);
  result.owner_ = std::move(object);
  result.depth_ = content_depth + 1;
  return result;
}

bool Value::IsTrue() const {
  if (Is(Kind::kUndefined) || Is(Kind::kNone)) return false;
  if (IsInteger()) return integer_ != 0;
  if (Is(Kind::kFloat)) return float_ != 0;
  if (Is(Kind::kDict)) return !object<Dict>().entries().empty();
  if (Is(Kind::kString) || (HasItems() && !Is(Kind::kGenerator))) return view_.size != 0;
  return true;
}

std::string_view Value::TypeName() const {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"undefined", "None", "bool", "int", "float", "str", "list", "tuple", "range", "dict_keys",
       "dict_values", "dict_items", "generator", "dict", "namespace", "loop", "macro", "method",
       "function"});
  static_assert(kNames.size() == static_cast<std::size_t>(Kind::kFunction) + 1);
  return kNames[static_cast<std::size_t>(kind_)];
}

Value Value::WithMarkup(bool markup) const {
  Value result = *this;
  result.markup_ = markup;
  return result;
}

Int Value::integer() const {
  if (!IsInteger()) Reject("an integer");
  return integer_;
}

double Value::number() const {
  if (!IsNumber()) Reject("a number");
  return IsInteger() ? static_cast<double>(integer_) : float_;
}

std::string_view Value::string() const {
  if (!Is(Kind::kString)) Reject("a string");
  return name();
}

Value Value::Substring(std::string_view part) const {
  Value result = *this;
  result.view_ = {part.data(), part.size()};
  return result;
}

Value Value::Sublist(Kind kind, std::size_t start, std::size_t count) const {
  Value result = *this;
  result.kind_ = kind;
  result.view_ = {items().data() + start, count};
  return result;
}

Value Value::Consume(std::size_t count) const {
  std::size_t& consumed = object<ListBuilder>().consumed_;
  count = std::min(count, view_.size - consumed);
  return Sublist(Kind::kList, std::exchange(consumed, consumed + count), count);
}

Value Value::Concat(std::string_view tail, Budget& budget) const {
  const std::string_view head = string();
  const std::size_t size = head.size() + tail.size();
  if (owner_ != nullptr) {
    // No value sees the room after a buffer's last byte, and filling it moves nothing.
    auto& buffer = object<StringBuilder>();
    const std::string& bytes = buffer.bytes_;
    if (head.data() + head.size() == bytes.data() + bytes.size() &&
        bytes.capacity() >= kHeapCapacity &&
        bytes.size() + tail.size() <= std::min(bytes.capacity(), kMaxStringBytes)) {
      buffer.Append(tail);
      return Substring(std::string_view(bytes).substr(bytes.size() - size));
    }
  }
  StringBuilder builder(budget);
  builder.Reserve(std::max(size, std::min(2 * head.size(), kMaxStringBytes)));
  builder.Append(head);
  builder.Append(tail);
  return std::move(builder).Finish().WithMarkup(markup_);
}

void Value::Reject(std::string_view expected) const {
  if (Is(Kind::kUndefined) && !name().empty()) throw Error("'{}' is undefined", Excerpt(name()));
  throw Error("expected {}, but got {}", expected, TypeName());
}

StringBuilder::~StringBuilder() {
  if (has_quotations_) budget().authorship().Forget(bytes_);
}

void StringBuilder::Reserve(std::size_t size) {
  if (size > kMaxStringBytes) {
    throw Error("the output or a string is longer than {} MiB", kMaxStringBytes >> 20);
  }
  if (size <= bytes_.capacity()) return;
  const std::size_t capacity = std::max(size, 2 * bytes_.capacity());
  lease_.Grow(capacity - bytes_.capacity());
  if (!has_quotations_) return bytes_.reserve(capacity);

  Authorship& authorship = budget().authorship();
  const std::vector<Quotation> quotations = authorship.Find(bytes_);
  authorship.Forget(bytes_);
  bytes_.reserve(capacity);
  for (const auto& [begin, end, author] : quotations) {
    authorship.Mark(std::string_view(bytes_).substr(begin, end - begin), author);
  }
}

void StringBuilder::Append(std::string_view text, std::span<const Quotation> quotations) {
  constexpr std::size_t kStepsPerStretch = 8;
  const std::size_t start = bytes_.size();
  Reserve(std::max(start + text.size(), quotations.empty() ? 0 : kHeapCapacity));
  budget().Scan(text.size());
  bytes_.append(text);
  for (const auto& [begin, end, author] : quotations) {
    has_quotations_ = true;
    const std::string_view copy = std::string_view(bytes_).substr(start + begin, end - begin);
    if (!budget().authorship().Mark(copy, author)) continue;
    budget().Spend(kStepsPerStretch);
    lease_.Grow(Authorship::kBytesPerStretch);
  }
}

void StringBuilder::Append(std::string_view text) {
  Append(text, budget().authorship().Find(text));
}

void StringBuilder::AppendFor(std::string_view origin, std::string_view text) {
  const Quotation whole{0, text.size(), LeastTrusted(budget().authorship().Find(origin))};
  Append(text, std::span(&whole, whole.author == Author::kOperator ? 0 : 1));
}

void StringBuilder::Punctuate(std::string_view text) {
  AppendFor(std::string_view(bytes_).substr(bytes_.empty() ? 0 : bytes_.size() - 1), text);
}

void StringBuilder::Repeat(std::string_view text, Int count) {
  if (text.empty() || count <= 0) return;
  const std::size_t start = bytes_.size();
  const std::size_t size = text.size() * std::min<Int>(count, kMaxStringBytes + 1);
  Reserve(start + size);
  Append(text);
  for (std::size_t done = text.size(); done < size; done *= 2) {
    Append(std::string_view(bytes_).substr(start, std::min(done, size - done)));
  }
}

Value StringBuilder::Finish() && {
  lease_.Grow(kObjectBytes);
  auto storage = std::make_shared<StringBuilder>(std::move(*this));
  Value result = Value::Borrow(storage->bytes_);
  result.owner_ = std::move(storage);
  return result;
}

void ListBuilder::Add(Value item) {
  if (items_.size() == kMaxItems) throw Error("a list has more than {} items", kMaxItems);
  lease_.budget().Spend(1);
  if (items_.size() == items_.capacity()) {
    const std::size_t more = std::max<std::size_t>(items_.size(), 2);
    lease_.Grow(more * sizeof(Value));
    items_.reserve(items_.size() + more);
  }
  depth_ = std::max(depth_, item.depth());
  items_.push_back(std::move(item));
}

void ListBuilder::Extend(std::span<const Value> items) {
  for (const Value& item : items) Add(item);
}

Value ListBuilder::Finish(Kind kind) && {
  lease_.Grow(kObjectBytes);
  const auto storage = std::make_shared<ListBuilder>(std::move(*this));
  Value result = Value::Object(kind, storage, storage->depth_);
  result.view_ = {storage->items_.data(), storage->items_.size()};
  return result;
}

std::string_view Excerpt(std::string_view text, std::size_t characters) {
  return text.substr(0, CharOffset(text, characters));
}

}  // namespace lockstep::jinja
