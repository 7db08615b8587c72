#include "checkpoint/formats/module.h"

#include <string_view>

#include <fmt/format.h>

namespace lockstep {

std::string Module::NameOf(const char* tensor) const {
  std::string dotted = fmt::format("{}.{}", name, tensor);
  if (!stack || table.Find(dotted)) return dotted;
  // A fused matrix is a parameter and not a module, so writers append to its name: ModelOpt has
  // gate_up_proj_weight_scale, and transformers gate_up_proj_scale_inv.
  constexpr std::string_view kWeight = "weight";
  if (const std::string_view part = tensor; part.starts_with(kWeight)) {
    std::string shorter = name + std::string(part.substr(kWeight.size()));
    if (part == kWeight || table.Find(shorter)) return shorter;
  }
  return fmt::format("{}_{}", name, tensor);
}

Tensor Module::Claim(const char* tensor) const {
  const Tensor whole = table.Claim(NameOf(tensor));
  const Shape shape = whole.shape();
  if (!stack || shape.empty() || shape == Shape{1}) return whole;
  if (shape.front() != stack->count) {
    whole.Refuse(fmt::format("has the shape [{:.200}], but config.json implies {} experts. {}",
                             fmt::to_string(fmt::join(shape, ", ")), stack->count,
                             kMismatchRemedy));
  }
  return whole.Slice(stack->index);
}

}  // namespace lockstep
