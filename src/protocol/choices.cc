#include "protocol/choices.h"

namespace lockstep {

void Choices::Add(Request first) {
  bytes_ += BytesOf(first) * n_;
  prompts_.push_back({std::move(first.prompt), first.stopping.max_tokens});
}

Request Choices::operator[](int index) const {
  const Prompt& prompt = prompts_[index / n_];
  Request request = options_;
  request.prompt = prompt.tokens;
  request.stopping.max_tokens = prompt.max_tokens;
  request.sampling.seed += index % n_;
  return request;
}

}  // namespace lockstep
