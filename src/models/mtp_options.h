#pragma once

#include <string>
#include <vector>

#include "models/layer.h"

namespace lockstep {

// The modules of an MTP head that belong to none of its layers.
struct MtpNames {
  std::string embedding_norm = "enorm";
  std::string feature_norm = "hnorm";
  std::string projection = "eh_proj";  // A checkpoint that stores this has the head.
  // With several residual streams, the embedding has this projection, and each stream the one
  // above.
  std::string embedding_projection;
  std::string final_norm = "shared_head.norm";
  // The prefixes of tensors that are not needed, such as copies of the target's embedding and
  // output matrix. As in vLLM, a head always borrows those two.
  std::vector<std::string> skipped;
};

// Describes the head for multi-token prediction that a family's checkpoints may hold.
struct MtpOptions {
  std::string prefix;  // Begins the names of all its tensors, and goes before `names`.
  MtpNames names;
  // Their modules are whole names. At least one has a mixer, and none has recurrent state. The
  // head's own norms are like those of the first.
  std::vector<LayerOptions> layers;
};

}  // namespace lockstep
