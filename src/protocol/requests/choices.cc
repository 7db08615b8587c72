#include "protocol/requests/choices.h"

namespace lockstep {

void Choices::Add(Request first) {
  bytes_ += BytesOf(first) * n_;
  inputs_.push_back({std::move(first.prompt), first.stopping.max_tokens});
}

Request Choices::operator[](int index) const {
  const Input& input = inputs_[index / n_];
  Request request = options_;
  request.prompt = input.prompt;
  request.stopping.max_tokens = input.max_tokens;
  if (input.grammar) request.grammar = input.grammar;
  request.sampling.seed += index % n_;
  return request;
}

}  // namespace lockstep
