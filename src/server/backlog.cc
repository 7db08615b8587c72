#include "server/backlog.h"

#include <algorithm>

namespace lockstep {

void Backlog::Add() {
  const std::lock_guard lock(mutex_);
  if (requests_++ == 0) silent_since_ = SteadyNow();
}

void Backlog::Record(const EngineReport& report) {
  const std::lock_guard lock(mutex_);
  requests_ -= Count(report.finished);
  load_ = {.waiting = report.waiting, .cache_usage = report.cache_usage};
  silent_since_ = SteadyNow();
}

std::shared_ptr<const void> Backlog::QueuePrompt(int tokens) {
  queued_tokens_ += tokens;
  return {this, [this, tokens](const void* /*backlog*/) { queued_tokens_ -= tokens; }};
}

int Backlog::size() const {
  const std::lock_guard lock(mutex_);
  return std::max(requests_, 0);
}

bool Backlog::full() const {
  const std::lock_guard lock(mutex_);
  return requests_ >= options_.max_requests;
}

bool Backlog::full_of_tokens() const {
  return options_.max_tokens && queued_tokens_ >= *options_.max_tokens;
}

Backlog::Load Backlog::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

std::optional<Seconds> Backlog::Stall(Seconds timeout) const {
  const std::lock_guard lock(mutex_);
  const Seconds silence = SteadyNow() - silent_since_;
  if (requests_ <= 0 || silence <= timeout) return std::nullopt;
  return silence;
}

}  // namespace lockstep
