// Whole models as drafters: another checkpoint, or the target itself in 4 bits.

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

NeuralDrafter MakeModelDrafter(Model model) {
  NeuralDrafter drafter{.head = {.weight = model.head},
                        .width = model.hidden(),
                        .known_tokens = model.vocab_size(),
                        .state = model.state};
  drafter.network = std::make_unique<ModelNetwork>(std::move(model));
  return drafter;
}

}  // namespace

// It has the server's numeric settings, so a model that drafts for itself is always right.
NeuralDrafter LoadDraftModel(const DrafterSource& source) {
  Architecture architecture = ReadArchitecture(source.stored);
  RoundEmbeddingScale(source.checkpoint.dtype, architecture.blueprint);
  CheckVocabulary(source, architecture.config, architecture.blueprint.vocab_size);
  Model model = BuildModel(architecture.blueprint,
                           source.loader_for(source.tensors, source.checkpoint.quantization));
  std::vector<KvShape> kv = AssignDrafterGroups(model.layers, 0);
  NeuralDrafter drafter = MakeModelDrafter(std::move(model));
  drafter.kv = std::move(kv);
  drafter.positions = architecture.blueprint.positions;
  return drafter;
}

NeuralDrafter LoadSelf(const DrafterSource& source) {
  const Blueprint& blueprint = source.checkpoint.architecture.blueprint;
  TokenMatrix head = BorrowHead(source);
  Model model =
      BuildBody(blueprint, source.loader_for(source.checkpoint.tensors, Quantization::kInt4));
  model.embedding = source.target.embedding;
  model.head = std::move(head);
  return MakeModelDrafter(std::move(model));
}

}  // namespace lockstep
