#pragma once

#include <algorithm>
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
#include "workers/wire.h"

// Takes a value apart for a WireWriter, or puts it together from a WireReader. No struct's fields
// are listed anywhere: a new one crosses by itself, or has a type that does not compile.
namespace lockstep::workers {

template <typename Type, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIs<Template<Arguments...>, Template> = true;

// A type that crosses as it lies in memory, since any bytes make a value of it.
template <typename Type>
concept Plain = !std::is_same_v<Type, bool> &&
                (std::is_arithmetic_v<Type> || std::is_enum_v<Type> ||
                 std::is_same_v<Type, Seconds> || std::is_same_v<Type, TokenValue>);
static_assert(sizeof(TokenValue) == sizeof(TokenId) + sizeof(float));

// `Value` is const for a writer.
template <typename Coder, typename Value>
void Serialize(Coder& coder, Value& value);

template <typename Coder, typename Fields>
void SerializeFields(Coder& coder, const Fields& fields) {
  std::apply([&](auto&... field) { (Serialize(coder, field), ...); }, fields);
}

template <typename Coder, typename Elements>
void SerializeElements(Coder& coder, Elements& elements) {
  using Element = typename Elements::value_type;
  if constexpr (Plain<Element> && Coder::kReads) {
    AssignBytes(coder.List(), elements);
  } else if constexpr (Plain<Element>) {
    coder.List(BytesOf(elements));
  } else {
    std::size_t count = elements.size();
    if constexpr (Coder::kReads) {
      count = coder.Length();
      // Only so many, since a damaged message could name a great number of large elements.
      elements.reserve(std::min<std::size_t>(count, 256));
    } else {
      coder.Number(count);
    }
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (Coder::kReads) elements.emplace_back();
      Serialize(coder, elements[i]);
    }
  }
}

template <typename Coder, typename Value>
void Serialize(Coder& coder, Value& value) {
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
    Serialize(coder, present);
    if (!present) return;
    if constexpr (Coder::kReads) value.emplace();
    Serialize(coder, *value);
  } else if constexpr (std::is_same_v<Type, std::filesystem::path>) {
    std::string text = value.string();
    Serialize(coder, text);
    if constexpr (Coder::kReads) value = text;
  } else if constexpr (std::is_same_v<Type, LogitsObserver>) {
    CHECK(!value, "a function cannot cross to a worker");
  } else if constexpr (requires { value.data(); }) {
    SerializeElements(coder, value);
  } else if constexpr (kIs<Type, std::pair>) {
    SerializeFields(coder, std::tie(value.first, value.second));
  } else {
    static_assert(std::is_aggregate_v<Type>, "say here how this type crosses to a worker");
    SerializeFields(coder, boost::pfr::structure_tie(value));
  }
}

template <typename Value>
std::string Encode(const Value& value, MaskCache* masks) {
  WireWriter writer(masks);
  Serialize(writer, value);
  return std::move(writer).Finish();
}

template <typename Value>
Value Decode(std::string_view bytes, MaskCache* masks) {
  WireReader reader(bytes, masks);
  Value value{};
  Serialize(reader, value);
  reader.Finish();
  return value;
}

}  // namespace lockstep::workers
