#pragma once

#include <string_view>

#include "draft/drafter.h"

namespace lockstep {

// Prompt lookup across one small edit. When a copy has just inserted, replaced or dropped a token
// or two, an exact match is short or lies elsewhere, but the text before the edit still says where
// the copy will go on.
class EditDrafter final : public Drafter {
 public:
  std::string_view name() const override { return "ngram"; }
  Draft Propose(const DraftQuery& query) override;
};

}  // namespace lockstep
