#include "server/http/body_budget.h"

namespace lockstep {

BodyBudget::Share::~Share() {
  const std::lock_guard lock(budget_.mutex_);
  budget_.reserved_[client_] -= bytes_;
  budget_.total_ -= bytes_;
}

bool BodyBudget::Share::GrowTo(std::size_t bytes) {
  if (bytes <= bytes_) return true;
  const std::lock_guard lock(budget_.mutex_);
  std::size_t& reserved = budget_.reserved_[client_];
  std::size_t allowance = kBytes - (budget_.total_ - reserved);
  if (budget_.reserved_.size() > 1) allowance /= 2;
  if (bytes > kSmallBytes) allowance -= allowance / 8;

  const std::size_t more = bytes - bytes_;
  if (reserved + more > allowance) return false;
  reserved += more;
  budget_.total_ += more;
  bytes_ = bytes;
  return true;
}

}  // namespace lockstep
