#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "draft/drafter.h"

namespace lockstep::test {

class CallbackDrafter final : public Drafter {
 public:
  explicit CallbackDrafter(std::function<std::vector<Draft>(std::span<const DraftQuery>)> propose)
      : propose_(std::move(propose)) {}
  std::vector<Draft> Propose(std::span<const DraftQuery> queries) override {
    return propose_(queries);
  }

 private:
  std::function<std::vector<Draft>(std::span<const DraftQuery>)> propose_;
};

}  // namespace lockstep::test
