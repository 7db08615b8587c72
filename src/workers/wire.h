#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "workers/list_history.h"

// The bytes of a message, value by value. fields.h says in which order they come.
namespace lockstep::workers {

class MalformedMessage : public Error {
 public:
  using Error::Error;
};

class WireWriter {
 public:
  static constexpr bool kReads = false;

  // Without a history, every list is written whole.
  explicit WireWriter(ListHistory* history) : history_(history) {}

  void Raw(const void* data, std::size_t size);
  void Number(std::uint64_t number);  // Seven bits to a byte.

  // `place` names lists that tend to be alike, such as one request's block table in each step.
  void List(std::string_view list, std::uint64_t place);
  void Mask(const std::shared_ptr<const TokenMask>& mask);

  std::string Finish() &&;

 private:
  ListHistory* history_;
  std::string bytes_;
};

// Throws MalformedMessage rather than read past the end of `bytes`, which must outlive it.
class WireReader {
 public:
  static constexpr bool kReads = true;

  WireReader(std::string_view bytes, ListHistory* history) : history_(history), rest_(bytes) {}

  std::string_view Raw(std::size_t size);
  std::uint64_t Number(std::uint64_t most);
  // Of things that take a byte or more each.
  std::size_t Length() { return Number(rest_.size()); }

  // Valid until the next call.
  std::string_view List(std::uint64_t place);
  std::shared_ptr<const TokenMask> Mask();

  void Finish();

 private:
  ListHistory* history_;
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
