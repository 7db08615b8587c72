#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include <boost/pfr/core.hpp>

#include "base/check.h"
#include "base/clock.h"
#include "executor/executor_options.h"
#include "sampling/sampling_rules.h"
#include "workers/wire.h"

// Takes a value apart for a WireWriter, or puts it together from a WireReader. No struct's fields
// are listed anywhere: a new one crosses by itself, or has a type that does not compile.
namespace lockstep::workers {

template <typename Type, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

// Crosses as it lies in memory, since any bytes make one.
template <typename Type>
concept Plain = !std::is_same_v<Type, bool> &&
                (std::is_arithmetic_v<Type> || std::is_enum_v<Type> ||
                 std::is_same_v<Type, Seconds> || std::is_same_v<Type, TokenValue>);
static_assert(sizeof(TokenValue) == sizeof(TokenId) + sizeof(float));

constexpr std::uint64_t Within(std::uint64_t place, std::uint64_t index) {
  const std::uint64_t mixed = (place + index + 1) * 0x9E3779B97F4A7C15;
  return mixed ^ mixed >> 32;
}

// `Value` is const for a writer. `place` is as for WireWriter::List.
template <typename Coder, typename Value>
void Serialize(Coder& coder, Value& value, std::uint64_t place);

// Each request's lists have places of their own, wherever it is in the batch.
template <typename Coder, typename Fields>
void SerializeFields(Coder& coder, const Fields& fields, std::uint64_t place) {
  std::uint64_t index = 0;
  const auto carry = [&]<typename Field>(Field& field) {
    Serialize(coder, field, Within(place, index++));
    if constexpr (std::is_same_v<std::remove_const_t<Field>, RequestId>) {
      place = Within(place, ToIndex(field));
    }
  };
  std::apply([&](auto&... field) { (carry(field), ...); }, fields);
}

// Structs share a place, so that a row's lists are told as changes from those of the row before.
template <typename Coder, typename Elements>
void SerializeElements(Coder& coder, Elements& elements, std::uint64_t place) {
  using Element = typename Elements::value_type;
  if constexpr (Plain<Element> && Coder::kReads) {
    AssignBytes(coder.List(place), elements);
  } else if constexpr (Plain<Element>) {
    coder.List(BytesOf(elements), place);
  } else {
    std::size_t count = elements.size();
    if constexpr (Coder::kReads) {
      count = coder.Length();
    } else {
      coder.Number(count);
    }
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (Coder::kReads) elements.emplace_back();
      Serialize(coder, elements[i], Within(place, kIs<Element, std::vector> ? i : 0));
    }
  }
}

template <typename Coder, typename Value>
void Serialize(Coder& coder, Value& value, std::uint64_t place) {
  using Type = std::remove_const_t<Value>;
  if constexpr (std::is_same_v<Type, bool>) {
    if constexpr (Coder::kReads) {
      value = coder.Number(1) == 1;
    } else {
      coder.Number(value ? 1 : 0);
    }
  } else if constexpr (Plain<Type>) {
    if constexpr (Coder::kReads) {
      coder.Raw(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    } else {
      coder.Raw(&value, sizeof value);
    }
  } else if constexpr (std::is_same_v<Type, std::shared_ptr<const TokenMask>>) {
    if constexpr (Coder::kReads) {
      value = coder.Mask();
    } else {
      coder.Mask(value);
    }
  } else if constexpr (kIs<Type, std::optional>) {
    bool present = value.has_value();
    Serialize(coder, present, place);
    if (!present) return;
    if constexpr (Coder::kReads) value.emplace();
    Serialize(coder, *value, place);
  } else if constexpr (std::is_same_v<Type, std::filesystem::path>) {
    std::string text = value.string();
    Serialize(coder, text, place);
    if constexpr (Coder::kReads) value = text;
  } else if constexpr (std::is_same_v<Type, LogitsObserver>) {
    CHECK(!value, "a function cannot cross to a worker");
  } else if constexpr (requires { value.data(); }) {
    SerializeElements(coder, value, place);
  } else if constexpr (std::is_same_v<Type, SamplingRules>) {
    SerializeFields(coder, SamplingRules::Members(value), place);
  } else if constexpr (kIs<Type, std::pair>) {
    SerializeFields(coder, std::tie(value.first, value.second), place);
  } else {
    static_assert(std::is_aggregate_v<Type>, "say here how this type crosses to a worker");
    SerializeFields(coder, boost::pfr::structure_tie(value), place);
  }
}

template <typename Value>
std::string Encode(const Value& value, ListHistory* history) {
  WireWriter writer(history);
  Serialize(writer, value, 0);
  return std::move(writer).Finish();
}

template <typename Value>
Value Decode(std::string_view bytes, ListHistory* history) {
  WireReader reader(bytes, history);
  Value value{};
  Serialize(reader, value, 0);
  reader.Finish();
  return value;
}

}  // namespace lockstep::workers
