#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "checkpoint/hub.h"
#include "executor/executor_options.h"
#include "workers/messages.h"

// How another host joins, on one connection for each of its ranks:
//
//   server: kChallenge, a nonce
//   host:   kJoin, a JoinRequest with a nonce of its own, sealed for the server's
//   server: kVerdict, sealed for the host's
//
// A host first asks without credentials and hears the terms. It fetches the model, and asks again.
// Once a rank is admitted, the connection is that rank's. Nothing here touches a socket.
namespace lockstep::workers {

// Ranks inherit it from the server or node that starts them.
inline constexpr const char* kSecretVariable = "LOCKSTEP_JOIN_SECRET";

inline constexpr std::size_t kMaxJoinBytes = 1 << 16;
inline constexpr std::size_t kShortestSecret = 16;  // Beyond loopback.
inline constexpr Seconds kJoinPatience{10};         // For the other side's next message.

// Each flag that can change a reply and was given, with its value.
using NumericFlags = std::vector<std::pair<std::string, std::string>>;
NumericFlags NumericFlagsOf(const ExecutorOptions& options);

// A folder or a hub id.
struct ModelName {
  std::string name;
  std::string revision = "main";
};

// What the server was started with, for other hosts to do likewise.
struct Launch {
  ModelName model;
  std::optional<ModelName> drafter;
  NumericFlags numeric;
  ModelLayout layout = ModelLayout::kAuto;  // Of the model, and not of its drafter.
};

struct Terms {
  Launch launch;
  bool dummy_weights = false;
  int ranks = 1;
  int nodes = 1;
  Seconds timeout{};   // As in WorkerOptions.
  Seconds patience{};  // How long the server waits for a host that has left.
};

struct Checkpoints {
  std::uint64_t model = 0;
  std::uint64_t drafter = 0;
};

struct Credentials {
  Checkpoints digests;
  NumericFlags numeric;  // What the host leaves out, it takes from the server.
  HostSettings host;
  std::optional<int> node;  // By default the first that is free.
  int local_rank = 0;
};

struct JoinRequest {
  std::string nonce;
  std::uint64_t build = 0;
  std::string credentials;  // Encoded Credentials, which only the same build can read, or nothing.
};

struct Verdict {
  enum class Outcome { kRefused, kLater, kTerms, kAdmitted };

  Outcome outcome = Outcome::kRefused;
  std::string text;  // The reason for a refusal or a delay, or else the encoded Terms.
  int node = 0;      // If admitted.
};

class WrongSecret : public Error {
 public:
  using Error::Error;
};

std::string MakeNonce();

// Puts an HMAC before `message`, which shows that it was made for this `kind` of frame and this
// `nonce` by one who knows `secret`.
std::string Seal(Kind kind, std::string_view message, std::string_view nonce,
                 std::string_view secret);
// Throws WrongSecret.
std::string_view Unseal(Kind kind, std::string_view sealed, std::string_view nonce,
                        std::string_view secret);

// Reads the body of a kJoin frame, from anyone. Throws WrongSecret or MalformedMessage.
JoinRequest ParseJoinRequest(std::string_view body, std::string_view nonce,
                             std::string_view secret);

// Why a host with `credentials` cannot work under `terms`, if it cannot.
std::optional<std::string> FindMismatch(const Credentials& credentials, const Terms& terms,
                                        const Checkpoints& digests);

}  // namespace lockstep::workers
