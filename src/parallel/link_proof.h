#pragma once

#include <string>

#include "base/clock.h"
#include "parallel/rank_group.h"

namespace lockstep {

// Shows that the other end of a TCP connection is a rank of this group. Each end sends an HMAC of
// the two ranks' numbers and of the connection's addresses, so a proof is of no use on another
// connection, to a relay, or in another start. The traffic that follows is not encrypted.
class LinkProof {
 public:
  // All ranks call this together. The key is made of their secret and a nonce from each. On one
  // host the nonces cross no network, so they keep other users out even without a secret.
  explicit LinkProof(const RankGroup& ranks);

  // These take a connected socket, and the rank that should be at its other end. They throw Error.
  // Send does not wait for that rank.
  void Send(int socket, int peer) const;
  void Expect(int socket, int peer) const;

 private:
  int rank_;
  Seconds timeout_;
  std::string key_;
};

}  // namespace lockstep
