#pragma once

#include <string_view>

#include "draft/drafter.h"

namespace lockstep {

// Proposes the text that a request's grammar forces. It is verified like any draft, since the model
// may cut the same text into other tokens.
class GrammarDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "grammar"; }

  Draft Propose(const DraftQuery& query) override {
    constexpr int kAsGoodAsAMatchOf = 16;
    return {{query.forced.begin(), query.forced.end()}, kAsGoodAsAMatchOf};
  }
};

}  // namespace lockstep
