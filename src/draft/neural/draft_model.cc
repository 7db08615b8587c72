// Whole models as drafters: another checkpoint, or the target itself in 4 bits.

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "draft/neural/parts.h"
#include "models/embedding_scale.h"

namespace lockstep {
namespace {

class ModelNetwork final : public DraftNetwork {
 public:
  explicit ModelNetwork(Model model) : model_(std::move(model)) {}

  std::int64_t ScratchWidth() const override { return lockstep::ScratchWidth(model_); }

  void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix /*features*/,
           Scratch scratch, Matrix out) const override {
    Forward(ops, model_, input, memory, scratch, out);
  }

 private:
  Model model_;
};

// A smaller model stays in the processor's cache, and would be no quicker in fewer bits.
constexpr std::int64_t kLeastBytesToNarrow = std::int64_t{32} << 20;

bool IsWorthNarrowing(const DrafterSource& source, const Blueprint& blueprint) {
  if (source.checkpoint.dtype == DType::kFloat32) return false;
  SizingLoader sizer(source.ops, source.tensors, Quantization::kNone);
  BuildModel(blueprint, sizer);
  return sizer.bytes() >= kLeastBytesToNarrow;
}

NeuralDrafter MakeModelDrafter(Model model, OutputMatrix head) {
  model.head.reset();
  NeuralDrafter drafter{.head = {.weight = std::move(head), .transform = model.logits},
                        .width = model.hidden(),
                        .known_tokens = model.vocab_size(),
                        .state = model.state,
                        .lookback = model.lookback};
  drafter.network = std::make_unique<ModelNetwork>(std::move(model));
  return drafter;
}

}  // namespace

// It is narrowed as a trained head is. Otherwise it has the server's numeric settings, so that a
// tiny model that drafts for itself is always right.
NeuralDrafter LoadDraftModel(const DrafterSource& source) {
  Architecture architecture = ReadArchitecture(source.stored);
  RoundEmbeddingScale(source.checkpoint.dtype, architecture.blueprint);
  CheckVocabulary(source, architecture.config, architecture.blueprint.vocab_size);
  const bool narrowed = IsWorthNarrowing(source, architecture.blueprint);
  WeightLoader& loader = narrowed
                             ? LayerLoader(source)
                             : source.loader_for(source.tensors, source.checkpoint.quantization);
  Model model = BuildModel(architecture.blueprint, loader);
  OutputMatrix head = model.head;
  if (narrowed) {
    head = LoadNarrowOutput(source, source.tensors, HeadModule(architecture.blueprint, loader),
                            model.vocab_size(), model.hidden());
  }
  std::vector<KvShape> kv = AssignDrafterGroups(model.layers, 0);
  NeuralDrafter drafter = MakeModelDrafter(std::move(model), std::move(head));
  drafter.kv = std::move(kv);
  drafter.positions = architecture.blueprint.positions;
  return drafter;
}

// The last tenth of the layers keep 8 bits. Their errors reach the logits most directly: in
// SmolLM2-135M, they cause over a third of the disagreements with the target.
NeuralDrafter LoadSelf(const DrafterSource& source) {
  const Blueprint& blueprint = source.checkpoint.architecture.blueprint;
  OutputMatrix head = BorrowHead(source);
  WeightLoader& coarse = source.loader_for(source.checkpoint.tensors, Quantization::kInt4);
  WeightLoader& fine = source.loader_for(source.checkpoint.tensors, Quantization::kInt8);
  const int first_fine = Count(blueprint.layers) - Count(blueprint.layers) / 10;
  Model model = BuildBody(
      blueprint, [&](int layer) -> WeightLoader& { return layer < first_fine ? coarse : fine; });
  model.embedding = source.target.embedding;
  model.layer_embeddings = source.target.layer_embeddings;
  return MakeModelDrafter(std::move(model), std::move(head));
}

}  // namespace lockstep
