#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "draft/drafter.h"

namespace lockstep::test {

class CallbackDrafter final : public Drafter {
 public:
  explicit CallbackDrafter(std::function<Draft(const DraftQuery&)> propose)
      : propose_(std::move(propose)) {}

  std::string_view name() const override { return "scripted"; }
  Draft Propose(const DraftQuery& query) override { return propose_(query); }

 private:
  std::function<Draft(const DraftQuery&)> propose_;
};

// For EngineServices::lookups.
inline std::vector<std::unique_ptr<Drafter>> OneLookup(
    std::function<Draft(const DraftQuery&)> propose) {
  std::vector<std::unique_ptr<Drafter>> lookups;
  lookups.push_back(std::make_unique<CallbackDrafter>(std::move(propose)));
  return lookups;
}

}  // namespace lockstep::test
