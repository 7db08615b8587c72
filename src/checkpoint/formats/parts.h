#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "checkpoint/formats/formats.h"

// What several formats have in common. A function that takes a tensor throws a ConfigError that
// names it if it does not fit.
namespace lockstep {

inline std::uint32_t WordAt(const Tensor& tensor, std::size_t index) {
  std::uint32_t word = 0;
  std::memcpy(&word, tensor.bytes().data() + index * sizeof word, sizeof word);
  return word;
}

// Fields count from the low end.
constexpr std::uint8_t FieldOf(std::uint32_t word, int field, int bits) {
  return static_cast<std::uint8_t>(word >> (field * bits) & ((1U << bits) - 1));
}

// Of the bit widths that the config mentions, returns the one for which `shape_for(bits)` is the
// shape of `codes`, which are I32.
int ChooseBits(const Module& module, const Tensor& codes,
               const std::function<Shape(int bits)>& shape_for);

// Reads the one positive factor of a whole tensor.
float ReadGlobalScale(const Tensor& tensor);

void RequireWholeWords(const Module& module, const Tensor& codes, int bits);

// Of the group sizes that the config mentions, returns the one that cuts `extent` into `groups`. If
// none does, it returns another, and the caller's check of the shape reports the mismatch.
int ChooseGroupSize(const Module& module, int extent, std::int64_t groups);

// The matrix without pointers, given floating-point scales for each tensor, output, group or block.
HostMatrix ScaledOutline(const Module& module, CodeType code_type, const Tensor& scales);

// The same, given scales of [groups, outputs].
HostMatrix TransposedOutline(const Module& module, int bits, const Tensor& scales);

// The same for FP8, given scales of [blocks of inputs, blocks of outputs].
HostMatrix TransposedBlocksOutline(const Module& module, const Tensor& scales);

// What the config says of the module, unless the tensors have shown it to be wrong.
std::optional<Encoding> Declared(const Module& module, const HostMatrix& outline);

// Claims the module's tensor `name`, if it has or should have one, which holds the group of each
// input. Returns Encoding::input_order, or nothing if the inputs are in order already.
std::vector<std::int32_t> ClaimInputOrder(const Module& module, const char* name,
                                          const HostMatrix& outline);

// The data that goes with an outline while a matrix is read. Zero points and order are empty if the
// format has none.
struct Contents {
  const std::byte* codes = nullptr;
  const std::byte* scales = nullptr;
  std::span<const std::uint8_t> zero_points;
  std::span<const std::int32_t> input_order;
};

HostMatrix Filled(HostMatrix outline, const Contents& contents);

// A matrix that is read without a copy, because its tensors already have an Encoding's layout.
StoredMatrix InPlace(const HostMatrix& outline, const Tensor& codes, const Tensor& scales);

}  // namespace lockstep
