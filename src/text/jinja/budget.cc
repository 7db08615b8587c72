#include "text/jinja/budget.h"

#include "base/error.h"

namespace lockstep::jinja {

void Budget::FailOnSteps() { throw Error("rendering takes more than {} steps", kMaxSteps); }

void Lease::Grow(std::size_t bytes) {
  if (bytes > kMaxMemoryBytes - budget_->bytes_) {
    throw Error("rendering takes more than {} MiB of memory", kMaxMemoryBytes >> 20);
  }
  budget_->bytes_ += bytes;
  bytes_ += bytes;
}

void Nesting::Fail(int limit) {
  throw Error("blocks, expressions and calls are nested more than {} levels deep", limit);
}

}  // namespace lockstep::jinja
