#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace lockstep {

enum class TokenId : std::int32_t {};    // An entry of the vocabulary.
enum class BlockId : std::int32_t {};    // A page of the KV cache.
enum class RequestId : std::int64_t {};  // A live request. Free for reuse once that has ended.

template <typename Id>
  requires std::is_enum_v<Id>
constexpr std::underlying_type_t<Id> ToIndex(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

// The size of a container whose length is bounded by a model or a context.
template <typename Container>
constexpr int Count(const Container& container) {
  return static_cast<int>(container.size());
}

template <typename Integer>
constexpr Integer CeilDiv(Integer value, Integer divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Integer>
constexpr Integer RoundUp(Integer value, Integer multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace lockstep
