// Only a rank of the group gets a link to another.

#include "parallel/link_proof.h"

#include <sys/socket.h>

#include <array>
#include <optional>
#include <vector>

#include <gmock/gmock.h>

#include "base/rank_fault.h"
#include "parallel/gloo_communicator.h"
#include "ranks.h"
#include "workers/socket.h"

namespace lockstep::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using workers::Socket;

// A connection over loopback.
struct Wire {
  Wire() {
    const Socket listener = Socket::Listen("127.0.0.1", 0);
    near = Socket::Connect("127.0.0.1", listener.local().port, Seconds(600));
    Poll(listener, POLLIN, Seconds(600));
    far = listener.Accept(Seconds(600)).value();
  }

  Socket near;
  Socket far;
};

// Those of one start, by rank. They have no secret, as on one host.
std::vector<std::optional<LinkProof>> StartProofs(int size) {
  const std::vector<RankGroup> group = MakeGroup(size);
  std::vector<std::optional<LinkProof>> proofs(size);
  OnEachRank(size, [&](int rank) { proofs[rank].emplace(group[rank]); });
  return proofs;
}

void CopyProof(const Socket& from, const Socket& to) {
  std::array<char, 32> proof{};
  Poll(from, POLLIN, Seconds(600));
  ASSERT_EQ(recv(from.descriptor(), proof.data(), proof.size(), 0), proof.size());
  ASSERT_EQ(send(to.descriptor(), proof.data(), proof.size(), 0), proof.size());
}

void ExpectRefusal(const LinkProof& proof, const Socket& socket, int peer, const char* why) {
  EXPECT_THAT([&] { proof.Expect(socket.descriptor(), peer); },
              ThrowsMessage<Error>(HasSubstr(why)));
}

TEST(LinkProof, HoldsForOneStartOnePairOfRanksOneConnectionAndOneDirection) {
  const auto proofs = StartProofs(3);
  const Wire wire;
  proofs[0]->Send(wire.near.descriptor(), 1);
  EXPECT_NO_THROW(proofs[1]->Expect(wire.far.descriptor(), 0));

  StartProofs(3)[0]->Send(wire.near.descriptor(), 1);
  ExpectRefusal(*proofs[1], wire.far, 0, "did not prove");

  proofs[2]->Send(wire.near.descriptor(), 1);
  ExpectRefusal(*proofs[1], wire.far, 0, "did not prove");

  const Wire relayed;
  proofs[0]->Send(wire.near.descriptor(), 1);
  CopyProof(wire.far, relayed.near);
  ExpectRefusal(*proofs[1], relayed.far, 0, "did not prove");

  proofs[0]->Send(wire.near.descriptor(), 1);
  CopyProof(wire.far, wire.far);
  ExpectRefusal(*proofs[0], wire.near, 1, "did not prove");
}

TEST(LinkProof, IsNotAwaitedForEver) {
  const LinkProof proof({.timeout = Seconds(0.01),
                         .exchange = [](const std::string& own) { return std::vector{own}; }});
  Wire wire;
  ExpectRefusal(proof, wire.far, 1, "sent no proof");
  wire.near = {};
  Poll(wire.far, POLLIN, Seconds(600));
  ExpectRefusal(*StartProofs(2)[0], wire.far, 1, "closed");
}

TEST(LinkProof, GlooLinksNoRanksWhoseSecretsDiffer) {
  std::vector<RankGroup> group = MakeGroup(2);
  group[0].secret = "correct horse battery staple";
  group[1].secret = "correct horse battery stable";
  std::array<std::string, 2> errors;
  OnEachRank(2, [&](int rank) {
    try {
      ConnectGloo(group[rank]);
    } catch (const RankFault& fault) {
      errors[rank] = fault.what();
    }
  });
  // The first to notice hangs up, which may be all that the other sees.
  EXPECT_THAT(errors, testing::Each(HasSubstr("lost rank")));
  EXPECT_THAT(errors, testing::Contains(HasSubstr("did not prove the secret")));
}

}  // namespace
}  // namespace lockstep::test
