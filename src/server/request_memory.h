#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/client_id.h"

namespace lockstep {

// Bounds the memory that admitted requests and their unsent replies hold together. Any thread.
//
// What a request needs from the start is reserved, or the request is refused. Its reply is counted
// as it grows, since to reserve the longest one that it could get would admit only a few requests.
// If the total then exceeds the capacity, the client that holds the most loses its largest request.
class RequestMemory : public std::enable_shared_from_this<RequestMemory> {
  struct Holding {
    ClientId client{};
    std::int64_t reserved = 0;
    std::int64_t total = 0;  // With the reply.
    bool evictable = true;
    bool evicted = false;  // Then it counts for nothing.
    std::function<void()> on_eviction;
  };

 public:
  // What one request holds, until this is destroyed.
  class Share {
   public:
    Share(Share&& other) noexcept = default;
    ~Share();

    // Reserves memory for more input. Throws OverloadedError, or an Error if so much could never
    // fit.
    void Reserve(std::int64_t bytes);
    void Unreserve(std::int64_t bytes);

    // Counts the reply's growth. `bytes` may be negative.
    void Grow(std::int64_t bytes);

    // Calls `callback` once if the request is evicted, or has been. That may happen on any thread,
    // inside a call of any share, so it should only hand the work on.
    void OnEviction(std::function<void()> callback);

   private:
    friend class RequestMemory;
    Share(std::shared_ptr<RequestMemory> memory, std::list<Holding>::iterator holding)
        : memory_(std::move(memory)), holding_(holding) {}

    std::shared_ptr<RequestMemory> memory_;
    std::list<Holding>::iterator holding_;
  };

  // Must be owned by a shared_ptr.
  RequestMemory(std::int64_t capacity, int clients) : capacity_(capacity), clients_(clients) {}

  // Throws what Share::Reserve throws. Memory that an eviction would not free, such as a grammar
  // that several requests use, is not `evictable`.
  Share Admit(ClientId client, std::int64_t bytes, bool evictable = true);

  // Whether `client` holds less than some other client.
  bool HoldsLittle(ClientId client) const;

 private:
  struct Sum {
    std::int64_t reserved = 0;
    std::int64_t total = 0;
  };

  void Change(Holding& holding, std::int64_t reserved, std::int64_t total);
  bool MayReserve(ClientId client, std::int64_t bytes) const;
  void EvictSurplus(std::unique_lock<std::mutex> lock);

  const std::int64_t capacity_;
  mutable std::mutex mutex_;
  std::list<Holding> holdings_;
  std::vector<Sum> clients_;
  Sum all_;
};

}  // namespace lockstep
