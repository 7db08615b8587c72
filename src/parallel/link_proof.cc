#include "parallel/link_proof.h"

#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <string_view>

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "base/check.h"
#include "base/error.h"
#include "base/ids.h"

namespace lockstep {
namespace {

constexpr int kMacBytes = 32;

unsigned char* Unsigned(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

std::string Mac(const std::string& key, std::string text) {
  std::string mac(kMacBytes, '\0');
  const unsigned char* made = HMAC(EVP_sha256(), key.c_str(), Count(key), Unsigned(text),
                                   text.size(), Unsigned(mac), nullptr);
  CHECK(made != nullptr, "OpenSSL has no HMAC with SHA-256");
  return mac;
}

// One end of a connection, in words that are the same on both hosts.
std::string DescribeEnd(int rank, int socket, decltype(getsockname)& ask) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(socket, address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw Error("the link has closed");
  }
  const std::string_view numbers = host.data();  // After a '%' comes this host's interface.
  return fmt::format("rank {} at {} {};", rank, numbers.substr(0, numbers.find('%')), port.data());
}

}  // namespace

LinkProof::LinkProof(const RankGroup& ranks) : rank_(ranks.rank), timeout_(ranks.timeout) {
  std::string nonce(kMacBytes, '\0');
  CHECK(RAND_bytes(Unsigned(nonce), kMacBytes) == 1, "OpenSSL has no random numbers");
  std::string nonces = "lockstep link ";
  for (const std::string& each : ranks.exchange(nonce)) nonces += each;
  key_ = Mac(ranks.secret, nonces);
}

void LinkProof::Send(int socket, int peer) const {
  const std::string proof =
      Mac(key_, DescribeEnd(rank_, socket, getsockname) + DescribeEnd(peer, socket, getpeername));
  // A new socket's buffer has room for all of it.
  if (send(socket, proof.data(), proof.size(), MSG_NOSIGNAL) != kMacBytes) {
    throw Error("{}", std::strerror(errno));
  }
}

void LinkProof::Expect(int socket, int peer) const {
  const std::string expected =
      Mac(key_, DescribeEnd(peer, socket, getpeername) + DescribeEnd(rank_, socket, getsockname));
  std::array<char, kMacBytes> proof{};
  const Seconds deadline = SteadyNow() + timeout_;
  for (std::size_t have = 0; have < proof.size();) {
    const Seconds left = deadline - SteadyNow();
    if (left <= Seconds{}) throw Error("it sent no proof for {} s", timeout_.count());
    pollfd watched{socket, POLLIN};
    if (poll(&watched, 1, static_cast<int>(std::ceil(left.count() * 1000))) <= 0) continue;
    const ssize_t size = recv(socket, proof.data() + have, proof.size() - have, MSG_DONTWAIT);
    if (size > 0) {
      have += size;
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
      throw Error("the link closed before its proof came");
    }
  }
  if (CRYPTO_memcmp(proof.data(), expected.data(), proof.size()) == 0) return;
  throw Error(
      "the other end did not prove the secret. A stranger has connected, or the network "
      "translates addresses between the ranks");
}

}  // namespace lockstep
