#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

namespace lockstep {

// Bounds the total bytes of the requests that are arriving or waiting to be parsed. The limits on
// one body and on connections would allow hundreds of GiB. If there are several clients, each may
// hold half of what the others leave. Any thread may use the budget, which must outlive its shares.
class BodyBudget {
 public:
  static constexpr std::size_t kBytes = 128 << 20;
  // An eighth of a client's allowance is kept for requests up to this size, so that a flood of
  // large ones does not stop the usual ones.
  static constexpr std::size_t kSmallBytes = 64 << 10;

  // Clients are numbered from zero.
  explicit BodyBudget(int clients) : reserved_(clients) {}

  // What one request holds.
  class Share {
   public:
    Share(BodyBudget& budget, int client) : budget_(budget), client_(client) {}
    ~Share();
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

    // Returns false, and changes nothing, if there is no room for a request of this size.
    [[nodiscard]] bool GrowTo(std::size_t bytes);

    int client() const { return client_; }
    std::size_t bytes() const { return bytes_; }

   private:
    BodyBudget& budget_;
    const int client_;
    std::size_t bytes_ = 0;
  };

 private:
  std::mutex mutex_;
  std::vector<std::size_t> reserved_;  // By client.
  std::size_t total_ = 0;
};

}  // namespace lockstep
