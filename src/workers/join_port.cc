#include "workers/join_port.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "workers/identity.h"
#include "workers/wire.h"

namespace lockstep::workers {
namespace {

constexpr Seconds kAcceptTick{0.1};
constexpr std::size_t kMaxWarnings = 1000;

// Strangers must leave the descriptors that a restart needs.
std::size_t MaxCallers() { return std::clamp(sysconf(_SC_OPEN_MAX) / 16, 1L, 128L); }

Socket ListenOn(const JoinAddress& address) try {
  Socket listener = Socket::Listen(address.host, address.port);
  if (!listener.local().is_loopback() && address.secret.size() < kShortestSecret) {
    throw ConfigError(
        "Other hosts can reach --master-addr {}, so joining needs a secret. Set "
        "LOCKSTEP_JOIN_SECRET to the same {} or more characters on every host, such as those from "
        "`openssl rand -hex 16`.",
        address.host, kShortestSecret);
  }
  return listener;
} catch (const std::system_error& error) {
  throw ConfigError(
      "Cannot listen for workers on {}, port {}: {}. Choose another --master-addr or "
      "--master-port.",
      address.host, address.port, error.code().message());
}

}  // namespace

JoinPort::JoinPort(const JoinAddress& address, Terms terms, const HostSettings& host)
    : secret_(address.secret),
      terms_(std::move(terms)),
      listener_(ListenOn(address)),
      build_(BuildDigest()),
      digests_{CheckpointDigest(host.folder, terms_.dummy_weights),
               CheckpointDigest(host.drafter_folder, terms_.dummy_weights)},
      seats_(terms_.ranks - terms_.ranks / terms_.nodes),
      thread_([this] { Run(); }) {
  const Socket::Address bound = listener_.local();
  const bool is_v6 = bound.host.find(':') != std::string::npos;
  LogInfo("Waiting for {} more of {} nodes. On each, run: lockstep worker --join {}:{}",
          terms_.nodes - 1, terms_.nodes, is_v6 ? "[" + bound.host + "]" : bound.host, bound.port);
  // Many systems give their own name a loopback address.
  if (bound.is_loopback() && address.host != bound.host && address.host != "localhost") {
    LogWarning("--master-addr {} is {} here, which no other host can reach. Give it in numbers.",
               address.host, bound.host);
  }
}

JoinPort::~JoinPort() {
  stopping_ = true;
  thread_.join();
}

void JoinPort::Open() {
  const std::lock_guard lock(mutex_);
  open_ = true;
}

std::optional<std::vector<Recruit>> JoinPort::Take(Seconds patience) {
  std::unique_lock lock(mutex_);
  const auto full = [this] {
    FreeAbandonedSeats();
    return std::ranges::all_of(seats_, [](const auto& seat) { return seat.has_value(); });
  };
  if (!seated_.wait_for(lock, patience, full)) return std::nullopt;
  open_ = false;
  std::vector<Recruit> recruits;
  recruits.reserve(seats_.size());
  for (auto& seat : seats_) recruits.push_back(*std::exchange(seat, std::nullopt));
  return recruits;
}

void JoinPort::Run() {
  while (!stopping_) {
    std::vector<pollfd> watched{{listener_.descriptor(), POLLIN}};
    for (const Caller& caller : callers_) {
      watched.push_back({caller.channel.socket().descriptor(), POLLIN});
    }
    Poll(watched, kAcceptTick);
    for (auto caller = callers_.begin(); caller != callers_.end();) {
      caller = Hear(*caller) ? callers_.erase(caller) : caller + 1;
    }
    if (watched.front().revents != 0) Greet();
  }
}

void JoinPort::Greet() try {
  std::optional<Socket> socket = listener_.Accept(terms_.timeout);
  // Out of descriptors, most likely: trying again at once would spin.
  if (!socket) return std::this_thread::sleep_for(kAcceptTick);
  Caller caller{Channel(std::move(*socket)), MakeNonce(), SteadyNow() + kJoinPatience};
  caller.channel.Send(MakeFrame(Kind::kChallenge, caller.nonce), {});
  if (callers_.size() >= MaxCallers()) callers_.pop_front();
  callers_.push_back(std::move(caller));
} catch (const Disconnected& error) {
  LogDebug("A caller left the port for workers: {}.", error.what());
}

// Returns whether that is the end of the call.
bool JoinPort::Hear(Caller& caller) try {
  const std::optional<Frame> frame = caller.channel.TryReceive(kMaxJoinBytes);
  if (!frame) return SteadyNow() > caller.deadline;
  if (frame->kind != Kind::kJoin) return true;
  JoinRequest request;
  try {
    request = ParseJoinRequest(frame->body, caller.nonce, secret_);
  } catch (const WrongSecret& error) {
    WarnOnce(caller, error.what());
    // With no seal: one would let the caller try guesses of the secret at leisure.
    caller.channel.Send(MakeFrame(Kind::kVerdict, {}), {});
    return true;
  }

  const std::lock_guard lock(mutex_);
  Credentials credentials;
  const Verdict verdict = Judge(request, credentials);
  if (verdict.outcome == Verdict::Outcome::kRefused) WarnOnce(caller, verdict.text);
  const std::string sealed = Seal(Kind::kVerdict, Encode(verdict), request.nonce, secret_);
  caller.channel.Send(MakeFrame(Kind::kVerdict, sealed), kAcceptTick);
  if (verdict.outcome != Verdict::Outcome::kAdmitted) return true;

  const std::string peer = caller.channel.socket().peer().host;
  if (credentials.local_rank == 0) LogInfo("{} has joined as node {}.", peer, verdict.node);
  Seat(verdict.node, credentials.local_rank)
      .emplace(Recruit{std::move(caller.channel), std::move(credentials.host), peer});
  seated_.notify_one();
  return true;
} catch (const Error& error) {
  LogDebug("A caller at the port for workers is none: {}", error.what());
  return true;
}

Verdict JoinPort::Judge(const JoinRequest& request, Credentials& credentials) {
  using enum Verdict::Outcome;
  if (request.build != build_) {
    return {kRefused,
            fmt::format("The worker is build {:016x} of lockstep, and the server build {:016x}. "
                        "Copy one program to every host.",
                        request.build, build_)};
  }
  if (request.credentials.empty()) return {kTerms, Encode(terms_)};
  credentials = Decode<Credentials>(request.credentials);
  if (auto mismatch = FindMismatch(credentials, terms_, digests_)) {
    return {kRefused, std::move(*mismatch)};
  }
  if (const auto node = FreeNode(credentials)) return {.outcome = kAdmitted, .node = *node};
  return {kLater, "Another worker has its place."};
}

std::optional<int> JoinPort::FreeNode(const Credentials& credentials) {
  FreeAbandonedSeats();
  for (int node = 1; open_ && node < terms_.nodes; ++node) {
    if (node == credentials.node.value_or(node) && !Seat(node, credentials.local_rank)) return node;
  }
  return std::nullopt;
}

// A node joins as a whole, so its other ranks are sent away too, for it to ask again.
void JoinPort::FreeAbandonedSeats() {
  const auto abandoned = [](const auto& seat) { return seat && HasHungUp(seat->channel.socket()); };
  const int each = terms_.ranks / terms_.nodes;
  for (int first = 0; first < Count(seats_); first += each) {
    const auto node = std::span(seats_).subspan(first, each);
    if (std::ranges::none_of(node, abandoned)) continue;
    for (auto& seat : node) seat.reset();
  }
}

std::optional<Recruit>& JoinPort::Seat(int node, int local_rank) {
  return seats_.at((node - 1) * (terms_.ranks / terms_.nodes) + local_rank);
}

// A worker that its service manager starts again and again must not fill the log.
void JoinPort::WarnOnce(const Caller& caller, const std::string& reason) {
  const std::string line = fmt::format("A worker at {} was turned away. {}",
                                       caller.channel.socket().peer().host, reason);
  if (warned_.size() == kMaxWarnings) warned_.clear();
  if (warned_.insert(line).second) Log(LogLevel::kWarning, line);
}

}  // namespace lockstep::workers
