#include "server/http/body_budget.h"

namespace lockstep {

BodyBudget::Share::~Share() {
  const std::lock_guard lock(budget_.mutex_);
  budget_.held_[client_] -= bytes_;
  budget_.total_ -= bytes_;
}

bool BodyBudget::Share::GrowTo(std::size_t bytes) {
  if (bytes <= bytes_) return true;
  const std::lock_guard lock(budget_.mutex_);
  std::size_t& held = budget_.held_[client_];
  std::size_t allowance = kBytes - (budget_.total_ - held);
  if (budget_.held_.size() > 1) allowance /= 2;
  if (bytes > kSmallBytes) allowance -= allowance / 8;

  const std::size_t more = bytes - bytes_;
  if (held + more > allowance) return false;
  held += more;
  budget_.total_ += more;
  bytes_ = bytes;
  return true;
}

}  // namespace lockstep
