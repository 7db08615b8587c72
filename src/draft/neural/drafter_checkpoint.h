#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "draft/neural/drafter_source.h"
#include "draft/speculative_config.h"

namespace lockstep {

// Whether there is an MTP head among the target's tensors. Its config does not tell.
bool HasMtpHead(const TargetCheckpoint& target);

// A drafter's files, opened. Every method throws a ConfigError if they are unsound or do not fit
// the target, which must outlive this.
class DrafterCheckpoint {
 public:
  // `method` has weights. If it is unset, the files in `folder` decide. `folder` is unset for
  // "mtp" and "self" alone.
  DrafterCheckpoint(const TargetCheckpoint& target, std::optional<DraftMethod> method,
                    const std::optional<std::filesystem::path>& folder);

  DraftMethod method() const { return method_; }

  struct Outline {
    NeuralDrafter drafter;  // Its weights have shapes and no contents.
    std::int64_t weight_bytes = 0;
  };

  // Checks every name and shape. `model` is the target, and may be an outline itself.
  Outline EstimateMemory(const Ops& ops, const Model& model);

  // Logs what the drafter reads of the target.
  NeuralDrafter Load(Ops& ops, const Model& model);

 private:
  template <typename Loaders, typename Device>
  NeuralDrafter Build(Device& ops, const Model& model, Loaders& loaders);

  const TargetCheckpoint& target_;
  std::unique_ptr<const Checkpoint> own_;  // Null if the drafter is part of the target.
  const Checkpoint& stored_;
  Config config_;
  std::unique_ptr<TensorSource> tensors_;
  DraftMethod method_;
};

}  // namespace lockstep
