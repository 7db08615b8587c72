// The scales with which a checkpoint was calibrated for a KV cache in FP8.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "checkpoint/formats/formats.h"

namespace lockstep {
namespace {

constexpr std::string_view kCacheRemedy =
    "Leave out --kv-cache-dtype, since a wider cache needs no scales, or calibrate the model "
    "again.";

// The names that vLLM accepts below an attention module. `side` is 'k' or 'v'.
std::vector<std::string> CacheScaleNames(char side, const QuantizationConfig& quantization) {
  std::vector<std::string> names{fmt::format("{}_cache.scale", side)};
  for (const char* owner : {"", "attn.", "k_proj.", "v_proj.", "qkv_proj.", "qkqkv_proj."}) {
    names.push_back(fmt::format("{}{}_scale", owner, side));
  }
  if (side == 'k') names.emplace_back("kv_scale");
  // Under other methods, this name belongs to the projection.
  if (quantization.method() == "fp8") names.push_back(fmt::format("{}_proj.output_scale", side));
  return names;
}

std::vector<float> ReadHeadScales(const Tensor& tensor, int kv_heads) {
  const Shape& shape = tensor.shape();
  const auto is_one = [](std::int64_t extent) { return extent == 1; };
  const bool shared = std::ranges::all_of(shape, is_one);
  if (!shared && (shape[0] != kv_heads || !std::all_of(shape.begin() + 1, shape.end(), is_one))) {
    tensor.Refuse(fmt::format("must hold one scale, or one for each of the {} KV heads. {}",
                              kv_heads, kCacheRemedy));
  }
  std::vector<float> scales = tensor.Floats()();
  for (const float scale : scales) {
    if (scale > 0 && std::isnormal(scale) && std::isnormal(1 / scale)) continue;
    tensor.Refuse(fmt::format("holds {}, which is not a scale. {}", scale, kCacheRemedy));
  }
  if (shared) scales = std::vector(kv_heads, scales.front());
  return scales;
}

void RequireNoZeroPoint(const TensorTable& table, const std::string& attention, char side) {
  for (const char* owner : {"", "attn."}) {
    const auto tensor = table.Find(fmt::format("{}.{}{}_zero_point", attention, owner, side));
    const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
    if (!tensor || std::ranges::all_of(tensor->bytes(), is_zero)) continue;
    tensor->Refuse(fmt::format("is not zero, but an FP8 cache is symmetric. {}", kCacheRemedy));
  }
}

// Returns a scale for each head, or none if the checkpoint has none.
std::vector<float> ReadSide(const TensorTable& table, const QuantizationConfig& quantization,
                            const std::string& attention, int kv_heads, char side) {
  RequireNoZeroPoint(table, attention, side);
  std::vector<float> scales;
  std::string found;
  for (const std::string& name : CacheScaleNames(side, quantization)) {
    const std::string full_name = fmt::format("{}.{}", attention, name);
    const std::optional<Tensor> tensor = table.Find(full_name);
    if (!tensor) continue;
    std::vector<float> stored = ReadHeadScales(*tensor, kv_heads);
    if (!scales.empty() && stored != scales) {
      tensor->Refuse(fmt::format("contradicts {}. {}", found, kCacheRemedy));
    }
    scales = std::move(stored);
    found = full_name;
  }
  return scales;
}

}  // namespace

std::optional<CacheScales> FindCacheScales(const TensorTable& table,
                                           const QuantizationConfig& quantization,
                                           const std::string& attention, int kv_heads) {
  CacheScales scales{ReadSide(table, quantization, attention, kv_heads, 'k'),
                     ReadSide(table, quantization, attention, kv_heads, 'v')};
  // As in vLLM, a lone scale for the keys serves the values too, except in compressed-tensors.
  if (scales.values.empty() && quantization.method() != "compressed-tensors") {
    scales.values = scales.keys;
  }
  const std::vector<float> ones(kv_heads, 1);
  if (scales.keys.empty()) scales.keys = ones;
  if (scales.values.empty()) scales.values = ones;
  if (scales.keys == ones && scales.values == ones) return std::nullopt;
  return scales;
}

}  // namespace lockstep
