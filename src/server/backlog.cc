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

int Backlog::size() const {
  const std::lock_guard lock(mutex_);
  return std::max(requests_, 0);
}

bool Backlog::full() const {
  const std::lock_guard lock(mutex_);
  return requests_ >= options_.max_requests;
}

Backlog::Load Backlog::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

std::optional<Seconds> Backlog::Stall() const {
  const std::lock_guard lock(mutex_);
  const Seconds silence = SteadyNow() - silent_since_;
  if (requests_ <= 0 || silence <= options_.stall_timeout) return std::nullopt;
  return silence;
}

}  // namespace lockstep
