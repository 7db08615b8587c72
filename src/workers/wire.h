#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "ops/sample.h"

// The bytes of a message, value by value. fields.h says in which order they come.
namespace lockstep::workers {

class MalformedMessage : public Error {
 public:
  using Error::Error;
};

// The masks that have crossed lately, by a hash of their content. A grammar returns to the same
// few, such as that for the inside of a string. Both ends of a stream of messages keep one, and the
// two stay alike because they see the same messages in the same order.
struct MaskCache {
  static constexpr std::size_t kSlots = 256;

  std::array<std::shared_ptr<const TokenMask>, kSlots> slots;
};

class WireWriter {
 public:
  static constexpr bool kReads = false;

  // Without a cache, every mask is written whole.
  explicit WireWriter(MaskCache* masks) : masks_(masks) {}

  void Raw(const void* data, std::size_t size) {
    if (size == 0) return;
    if (size > bytes_.size() - size_) bytes_.resize(2 * size_ + size);
    std::memcpy(bytes_.data() + size_, data, size);
    size_ += size;
  }

  // Writes seven bits to a byte.
  void Number(std::uint64_t number) {
    do {
      const auto byte = static_cast<unsigned char>(number < 0x80 ? number : number | 0x80);
      Raw(&byte, 1);
      number >>= 7;
    } while (number > 0);
  }
  void List(std::string_view list);
  void Mask(const std::shared_ptr<const TokenMask>& mask);

  std::string Finish() && {
    bytes_.resize(size_);
    return std::move(bytes_);
  }

 private:
  MaskCache* masks_;
  std::string bytes_;  // Only the first `size_` are written. Appending each field would be slower.
  std::size_t size_ = 0;
};

// Throws MalformedMessage rather than read past the end of `bytes`, which must outlive it.
class WireReader {
 public:
  static constexpr bool kReads = true;

  WireReader(std::string_view bytes, MaskCache* masks) : masks_(masks), rest_(bytes) {}

  std::string_view Raw(std::size_t size) {
    if (size > rest_.size()) ThrowCutShort();
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::uint64_t Number(std::uint64_t most) {
    const std::uint64_t first = rest_.empty() ? 0x80 : static_cast<unsigned char>(rest_.front());
    if (first >= 0x80 || first > most) return LongNumber(most);
    rest_.remove_prefix(1);
    return first;
  }

  // Reads the length of a list whose elements take a byte or more each.
  std::size_t Length() { return Number(rest_.size()); }

  std::string_view List() { return Raw(Length()); }
  std::shared_ptr<const TokenMask> Mask();

  void Finish() const;

 private:
  [[noreturn]] static void ThrowCutShort();
  std::uint64_t LongNumber(std::uint64_t most);

  MaskCache* masks_;
  std::string_view rest_;
};

template <typename Elements>
std::string_view BytesOf(const Elements& elements) {
  return {reinterpret_cast<const char*>(elements.data()),
          elements.size() * sizeof(*elements.data())};
}

// Sets a string, or a vector of plain values.
template <typename Elements>
void AssignBytes(std::string_view bytes, Elements& elements) {
  constexpr std::size_t kSize = sizeof(*elements.data());
  if (bytes.size() % kSize != 0) throw MalformedMessage("A list ends inside an element.");
  elements.resize(bytes.size() / kSize);
  bytes.copy(reinterpret_cast<char*>(elements.data()), bytes.size());
}

}  // namespace lockstep::workers
