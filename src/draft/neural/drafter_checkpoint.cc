#include "draft/neural/drafter_checkpoint.h"

#include <algorithm>
#include <array>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "base/check.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "draft/neural/dspark.h"
#include "draft/neural/parts.h"

namespace lockstep {
namespace {

using enum DraftMethod;

// The speculators library nests a head's shapes, and a multimodal model its language model's.
Config ReadConfig(const Checkpoint& stored, const TargetCheckpoint& target) {
  const Config whole = stored.ReadConfig();
  if (whole.IsText("model_type", "muse_glimmer_assistant")) {
    // This is a DFlash head, whose config leaves out what its own class knows.
    Json completed = ParseJson(whole.Dump());
    completed.emplace("vocab_size", target.architecture.blueprint.vocab_size);
    completed.emplace("dflash_config", Json{{"causal", false}});
    return {completed, (stored.path() / "config.json").string()};
  }
  return whole.Within("transformer_layer_config").Within("text_config");
}

std::unique_ptr<TensorSource> OpenTensors(const TargetCheckpoint& target, const Checkpoint& stored,
                                          const Config& config) {
  QuantizationConfig quantization = stored.ReadQuantization(config);
  return target.dummy_weights
             ? CreateRandomTensors(target.tensors.PrevailingDType(), std::move(quantization))
             : stored.OpenTensors(std::move(quantization));
}

// Networks whose configs resemble those of DFlash, DSpark or EAGLE-3, by a part of their
// architectures' names.
constexpr auto kOtherNetworks = std::to_array<std::string_view>(
    {"DFly", "Domino", "DSpine", "LiLiCorr", "PEagle", "XPress", "DFlashLaguna", "DFlash2Beam",
     "DFlash2Ricursive", "DSparkMiniMax", "DSparkV41", "CohereDSpark", "Gemma4DSpark",
     "Inkling2DSpark", "K3DSpark", "MistralLarge4DSpark", "MuseSparkDSpark", "Eagle3Deepseek"});

constexpr auto kSpeculatorsTypes =
    std::to_array<std::string_view>({"eagle3", "dflash", "dflash2", "dspark"});

void RefuseOtherNetworks(const Checkpoint& stored, const Config& config) {
  const auto refuse = [&](std::string_view kind) {
    throw ConfigError(
        "{} holds a {:.40} drafter, which is not supported. Use an EAGLE, EAGLE-3, DFlash, DFlash "
        "2 or DSpark head with Llama's or Qwen3's layers, or a smaller model of the target's "
        "family.",
        stored.path().string(), kind);
  };
  for (const std::string_view kind : kOtherNetworks) {
    if (HasArchitecture(config, kind)) refuse(kind);
  }
  if (IsDspark(config) && config.FindText("model_type").value_or("").starts_with("deepseek")) {
    refuse("DeepSeek-V4 DSpark");
  }
  const auto projector = config.Within("dflash_config").FindText("projector_type");
  if (projector && projector != "dspark") refuse(*projector);
  const auto type = config.FindText("speculators_model_type");
  if (type && std::ranges::count(kSpeculatorsTypes, *type) == 0) refuse("speculators " + *type);
}

bool DraftsBlocks(std::optional<DraftMethod> method) {
  return method == kDflash || method == kDspark;
}

// What the files show themselves to be. Random weights leave a plain Llama config open.
std::optional<DraftMethod> Recognise(const Config& config, const TensorSource& tensors) {
  if (config.Has("backbone_hidden_size")) return kAssistant;
  if (IsDspark(config.Within("dflash_config"))) return kDspark;
  if (HasArchitecture(config, "DFlash") || config.Has("dflash_config") ||
      config.FindText("speculators_model_type").value_or("").starts_with("dflash")) {
    return kDflash;
  }
  if (HasArchitecture(config, "Eagle3") || config.Has("speculators_model_type") ||
      config.Has("draft_vocab_size") || tensors.Has("midlayer.")) {
    return kEagle3;
  }
  if (HasArchitecture(config, "Eagle") || tensors.Has("fc.")) return kEagle;
  if (tensors.Has("model.")) return kDraftModel;
  return std::nullopt;
}

DraftMethod ChooseMethod(std::optional<DraftMethod> named, const Checkpoint& stored,
                         const Config& config, const TensorSource& tensors) {
  RefuseOtherNetworks(stored, config);
  const std::optional<DraftMethod> found = Recognise(config, tensors);
  // The makers of DSpark publish DFlash heads in its layout, under names that say "dflash".
  if (DraftsBlocks(named) && DraftsBlocks(found)) return found.value();
  if (named && found && named != found) {
    throw ConfigError(
        R"(--speculative-config: the method is {0}, but {1} holds a drafter for {2}. Set "method": "{2}".)",
        NameOf(*named), stored.path().string(), NameOf(*found));
  }
  return named.value_or(found.value_or(kDraftModel));
}

bool FamilyHasMtp(const TargetCheckpoint& target) {
  return target.architecture.blueprint.mtp.has_value();
}

// The module whose presence shows that the checkpoint has its family's head.
std::string MtpProjection(const TargetCheckpoint& target) {
  const MtpOptions& mtp = target.architecture.blueprint.mtp.value();
  return mtp.prefix + mtp.names.projection;
}

void WarnIfCopyIsNoSmaller(const Ops& ops, const TargetCheckpoint& target) {
  const auto bytes = [&](Quantization quantization) {
    SizingLoader sizer(ops, target.tensors, quantization);
    BuildBody(target.architecture.blueprint, sizer);
    return sizer.bytes();
  };
  if (4 * bytes(Quantization::kInt4) <= 3 * bytes(target.quantization)) return;
  LogWarning(
      "--speculative-config: \"self\" drafts with a 4-bit copy of the model, which takes memory "
      "and is no faster here: {}. Choose another method.",
      target.quantization == Quantization::kInt4
          ? "--quantization int4 makes the model 4-bit already"
          : "the checkpoint is quantised already, and such weights are not narrowed further");
}

NeuralDrafter LoadMethod(DraftMethod method, const DrafterSource& source) {
  if (source.target.streams() > 1 &&
      (method == kEagle || method == kEagle3 || DraftsBlocks(method))) {
    throw ConfigError(
        "--speculative-config: {} reads one residual stream, but this model has {}. Use the method "
        "mtp.",
        NameOf(method), source.target.streams());
  }
  if (method == kAssistant) return LoadAssistant(source);
  if (method == kEagle) return LoadEagle(source);
  if (method == kEagle3) return LoadEagle3(source);
  if (method == kMtp) return LoadMtp(source);
  if (DraftsBlocks(method)) return LoadDflash(source);
  if (method == kDraftModel) return LoadDraftModel(source);
  CHECK(method == kSelf, "{} has no weights", NameOf(method));
  return LoadSelf(source);
}

}  // namespace

bool HasMtpHead(const TargetCheckpoint& target) {
  return FamilyHasMtp(target) && target.tensors.Has(MtpProjection(target) + ".");
}

DrafterCheckpoint::DrafterCheckpoint(const TargetCheckpoint& target,
                                     std::optional<DraftMethod> method,
                                     const std::optional<std::filesystem::path>& folder)
    : target_(target),
      own_(folder ? OpenCheckpoint(*folder) : nullptr),
      stored_(own_ ? *own_ : target.stored),
      config_(folder ? ReadConfig(stored_, target) : target.architecture.config),
      tensors_(OpenTensors(target, stored_, config_)),
      method_(folder ? ChooseMethod(method, stored_, config_, *tensors_) : method.value()) {
  if (method_ == kMtp && !(target.dummy_weights ? FamilyHasMtp(target) : HasMtpHead(target))) {
    throw ConfigError(
        "--speculative-config: the method is mtp, but the checkpoint in {} has no MTP head{}. "
        "Choose another method.",
        stored_.path().string(),
        FamilyHasMtp(target) ? fmt::format(" ({}.weight), which quantised copies often leave out",
                                           MtpProjection(target))
                             : "");
  }
}

template <typename Loaders, typename Device>
NeuralDrafter DrafterCheckpoint::Build(Device& ops, const Model& model, Loaders& loaders) {
  const auto loader_for = [&](TensorSource& tensors, Quantization quantization) -> WeightLoader& {
    return loaders.emplace_back(ops, tensors, quantization, model.shard, model.kv.front().dtype);
  };
  return LoadMethod(method_, {ops, target_, model, stored_, config_, *tensors_, loader_for});
}

DrafterCheckpoint::Outline DrafterCheckpoint::EstimateMemory(const Ops& ops, const Model& model) {
  std::deque<SizingLoader> sizers;
  Outline outline{Build(ops, model, sizers)};
  for (const SizingLoader& sizer : sizers) outline.weight_bytes += sizer.bytes();
  if (method_ != kSelf) tensors_->CheckAllClaimed();
  return outline;
}

NeuralDrafter DrafterCheckpoint::Load(Ops& ops, const Model& model) {
  std::deque<DeviceLoader> loaders;
  NeuralDrafter drafter = Build(ops, model, loaders);
  if (model.shard.rank > 0) return drafter;
  if (method_ == kSelf) WarnIfCopyIsNoSmaller(ops, target_);
  if (drafter.features && drafter.features->fc) {
    LogInfo("The {} drafter reads the residual stream after {} of the target's {} layers.",
            NameOf(method_), fmt::join(drafter.features->boundaries, ", "), model.layers.size());
  } else if (drafter.features || drafter.anchored) {
    LogInfo("The {} drafter reads the target's final state{}.", NameOf(method_),
            drafter.anchored ? " and its cache" : "");
  }
  return drafter;
}

}  // namespace lockstep
