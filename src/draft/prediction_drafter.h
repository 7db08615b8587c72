#pragma once

#include <string_view>

#include "draft/drafter.h"

namespace lockstep {

// Follows a request's predicted output, and finds its place in it again after an edit.
class PredictionDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "prediction"; }
  Draft Propose(const DraftQuery& query) override;
};

}  // namespace lockstep
