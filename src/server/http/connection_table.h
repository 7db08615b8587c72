#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "server/http/http_connection.h"

namespace lockstep {

struct ConnectionLimits {
  std::size_t served = 0;
  std::size_t turned_away = 0;  // Those that are being told that there is no room.
  // A connection that has kept the server waiting for this long may be evicted for any other.
  Seconds grace{};
};

// A server's open connections. When there are too many, or they buffer too much, it evicts one
// whose client keeps the server waiting: from the address with the most connections, and of those
// the one that has waited longest. I/O thread only.
class ConnectionTable {
 public:
  using Connection = std::shared_ptr<HttpConnection>;

  explicit ConnectionTable(const ConnectionLimits& limits) : limits_(limits) {}

  // Serves a new connection, or turns it away.
  void Admit(const Connection& connection);
  void Forget(const Connection& connection);

  // These two implement the callbacks of ConnectionContext.
  void LimitBuffers(const ConnectionContext& context);
  bool MakeRoomForBody(const HttpConnection& claimant);

  void Drain();
  void DropAll();

  std::size_t served() const { return served_.size(); }

 private:
  using Counts = std::map<std::string, std::size_t, std::less<>>;

  struct Candidate {
    std::size_t siblings = 0;  // The connections from its address, itself included.
    Seconds waited{};
    Connection connection;

    bool GivesWayBefore(const Candidate& other) const;
  };

  template <typename Filter>
  std::vector<Candidate> Candidates(const Filter& filter) const;
  template <typename Filter>
  Connection FirstToGiveWay(const Filter& filter) const;
  bool MakeRoomFor(const HttpConnection& newcomer);

  const ConnectionLimits limits_;
  Counts by_address_;
  std::unordered_map<Connection, Counts::iterator> served_;
  std::deque<Connection> turned_away_;  // The oldest first.
};

}  // namespace lockstep
