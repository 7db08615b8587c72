#include "server/request_memory.h"

#include <algorithm>

#include "base/ids.h"
#include "base/system.h"
#include "protocol/api_error.h"

namespace lockstep {

RequestMemory::Share::~Share() {
  if (!memory_) return;
  const std::lock_guard lock(memory_->mutex_);
  memory_->Change(*holding_, -holding_->reserved, -holding_->total);
  memory_->holdings_.erase(holding_);
}

void RequestMemory::Share::Reserve(std::int64_t bytes) {
  if (bytes > memory_->capacity_) {
    throw Error(
        "The request needs about {} of the server's memory, and --request-memory-bytes allows {} "
        "for all requests. Split it, or ask for fewer log-probabilities.",
        FormatBytes(bytes), FormatBytes(memory_->capacity_));
  }
  std::unique_lock lock(memory_->mutex_);
  if (!memory_->MayReserve(holding_->client, bytes)) {
    throw OverloadedError("The server's requests fill --request-memory-bytes. Try again.");
  }
  memory_->Change(*holding_, bytes, bytes);
  memory_->EvictSurplus(std::move(lock));
}

void RequestMemory::Share::Unreserve(std::int64_t bytes) {
  const std::lock_guard lock(memory_->mutex_);
  memory_->Change(*holding_, -bytes, -bytes);
}

void RequestMemory::Share::Grow(std::int64_t bytes) {
  std::unique_lock lock(memory_->mutex_);
  memory_->Change(*holding_, 0, bytes);
  memory_->EvictSurplus(std::move(lock));
}

void RequestMemory::Share::OnEviction(std::function<void()> callback) {
  std::unique_lock lock(memory_->mutex_);
  if (!holding_->evicted) {
    holding_->on_eviction = std::move(callback);
    return;
  }
  lock.unlock();
  callback();
}

RequestMemory::Share RequestMemory::Admit(ClientId client, std::int64_t bytes, bool evictable) {
  std::unique_lock lock(mutex_);
  Share share(shared_from_this(),
              holdings_.insert(holdings_.end(), {.client = client, .evictable = evictable}));
  lock.unlock();
  share.Reserve(bytes);
  return share;
}

bool RequestMemory::HoldsLittle(ClientId client) const {
  const std::lock_guard lock(mutex_);
  return clients_[ToIndex(client)].total < std::ranges::max(clients_, {}, &Sum::total).total;
}

void RequestMemory::Change(Holding& holding, std::int64_t reserved, std::int64_t total) {
  if (holding.evicted) return;
  holding.reserved += reserved;
  holding.total += total;
  for (Sum* sum : {&clients_[ToIndex(holding.client)], &all_}) {
    sum->reserved += reserved;
    sum->total += total;
  }
}

// A quarter of the capacity is left for replies, so that a flood of requests is refused and evicts
// nothing. However full the rest is, each client may reserve an equal share of it, or one request
// of any size.
bool RequestMemory::MayReserve(ClientId client, std::int64_t bytes) const {
  const std::int64_t limit = capacity_ - capacity_ / 4;
  const std::int64_t own = clients_[ToIndex(client)].reserved;
  return all_.reserved + bytes <= limit || own + bytes <= limit / Count(clients_) || own == 0;
}

void RequestMemory::EvictSurplus(std::unique_lock<std::mutex> lock) {
  std::vector<std::function<void()>> callbacks;
  while (all_.total > capacity_) {
    const auto client = std::ranges::max_element(clients_, {}, &Sum::total) - clients_.begin();
    const auto gain = [&](const Holding& holding) {
      return ToIndex(holding.client) == client && holding.evictable ? holding.total : 0;
    };
    Holding& largest = *std::ranges::max_element(holdings_, {}, gain);
    if (gain(largest) == 0) break;
    Change(largest, -largest.reserved, -largest.total);
    largest.evicted = true;
    if (largest.on_eviction) callbacks.push_back(std::move(largest.on_eviction));
  }
  lock.unlock();
  for (const auto& callback : callbacks) callback();
}

}  // namespace lockstep
