#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "draft/neural/features.h"
#include "draft/neural/output_matrix.h"
#include "draft/neural/transition_head.h"
#include "models/forward_context.h"
#include "models/layer_parts.h"
#include "models/logit_transform.h"
#include "models/residual.h"
#include "models/rope.h"
#include "models/scratch.h"
#include "models/split_linear.h"

// A drafter with weights. Like a Model it keeps nothing between calls: the executor owns its
// memory, and decides which rows it runs.
namespace lockstep {

class DraftNetwork {
 public:
  virtual ~DraftNetwork() = default;

  // The floats of scratch that Run takes for each row, at most.
  virtual std::int64_t ScratchWidth() const = 0;

  // Records every row in `memory`, and writes the wanted rows' results to `out`, [wanted, width].
  // `features`, [rows, width], matters only to a drafter that reads the target's. It may be `out`.
  virtual void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix features,
                   Scratch scratch, Matrix out) const = 0;
};

// Turns a network's results into logits.
struct DraftHead {
  int first_column = 0;  // It reads a result from here on.
  std::optional<NormWeights> norm;
  std::unique_ptr<const Residual> mixture;  // Makes one of several streams, in place of that norm.
  OutputMatrix weight;
  LogitTransform transform;
  std::vector<int> target_ids;  // Of each output, all different. If empty, output i is token i.
  std::unique_ptr<const TransitionHead> transitions;  // Only a drafter of blocks may have one.
};

// A network that drafts all tokens at once, from the last token and a row of masks. It is given
// either such blocks, or rows of the context: those have features, and none of them is wanted.
struct DraftBlock {
  int size = 0;  // The most rows.
  TokenId mask{};
  int first_draft = 1;  // The row that yields the first draft.
};

struct NeuralDrafter {
  std::unique_ptr<const DraftNetwork> network;
  DraftHead head;
  int width = 0;
  int known_tokens = 0;           // It has no embedding for ids from here on.
  int positions = kMaxPositions;  // It drafts no further.

  // The groups of its own KV cache, which all follow the block table of the target's first group.
  // If there are none, it reads the target's cache.
  std::vector<KvShape> kv;
  StateSize state;
  int lookback = 0;  // As in Model.

  std::optional<FeatureWeights> features;
  // If 1, the row of a token takes the features of the position before it, so position 0 has no
  // row; and the row of a draft takes the result that yielded that draft.
  int shift = 0;
  std::optional<DraftBlock> block;
  // If true, it keeps nothing. Each pass has one row for a request, at the position of the last
  // committed token, which sees the target's cache before that. The first pass has the target's
  // final state there in the first columns of its features, and later ones the results of the last.
  bool anchored = false;
};

}  // namespace lockstep
