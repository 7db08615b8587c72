#include "workers/node.h"

#include <algorithm>
#include <list>
#include <thread>
#include <utility>

#include "base/log.h"
#include "workers/channel.h"
#include "workers/identity.h"
#include "workers/rank_process.h"
#include "workers/wire.h"

namespace lockstep {
namespace workers {
namespace {

constexpr Seconds kRetryPause{0.2};
constexpr Seconds kNodeTick{0.05};

// The server cannot take this host now, and may later.
class NotNow : public Error {
 public:
  using Error::Error;
};

class Node {
 public:
  explicit Node(const NodeOptions& options)
      : options_(options),
        server_(fmt::format("{}, port {}", options.server.host, options.server.port)) {}

  void Run() {
    std::optional<Seconds> last_contact;
    while (true) {
      std::string obstacle;
      try {
        Prepare();
        Supervise(Join());
        LogInfo("The group has ended. The server's log says why.");
        last_contact = SteadyNow();
        continue;
      } catch (const std::system_error& error) {
        // The server's host is there, and nothing listens.
        if (last_contact && error.code() == std::errc::connection_refused) break;
        obstacle = error.code().message() + ".";
      } catch (const Disconnected& error) {
        obstacle = fmt::format("The connection broke. {}.", error.what());
      } catch (const UnknownHost& error) {
        obstacle = error.what();  // Its name may be yet to appear, or the resolver cut off too.
      } catch (const NotNow& error) {
        obstacle = error.what();
        last_contact = SteadyNow();
      }
      if (last_contact && SteadyNow() - *last_contact > terms_->patience) {
        throw Error("The server at {} has been out of reach for {} s. {}", server_,
                    terms_->patience.count(), obstacle);
      }
      if (obstacle != std::exchange(last_obstacle_, obstacle)) {
        LogInfo("Waiting for the server at {}. {}", server_, obstacle);
      }
      std::this_thread::sleep_for(kRetryPause);
    }
    LogInfo("The server has ended.");
  }

 private:
  struct Call {
    Channel channel;
    Verdict verdict;
  };

  struct Rank {
    explicit Rank(Channel to_server)
        : channel(std::move(to_server)), process(WorkerOptions().program, channel.socket()) {}

    Channel channel;
    RankProcess process;
  };

  std::string Expect(Channel& channel, Kind kind) const {
    std::optional<Frame> frame;
    try {
      frame = channel.Receive(kJoinPatience, kMaxJoinBytes);
      if (!frame) throw Disconnected("There was no answer");
      if (frame->kind == kind) return std::move(frame->body);
    } catch (const MalformedMessage& error) {
      LogDebug("{}", error.what());
    }
    throw ConfigError("What listens at {} is no Lockstep server's --master-port.", server_);
  }

  // Returns the terms, or an admission.
  Call Ask(std::string credentials) const {
    const JoinAddress& address = options_.server;
    const Seconds timeout = terms_ ? terms_->timeout : kJoinPatience;
    Channel channel(Socket::Connect(address.host, address.port, timeout));
    // Without a secret, whatever answers at that address could pass for the server.
    if (!channel.socket().local().is_loopback() && address.secret.size() < kShortestSecret) {
      throw ConfigError(
          "Joining a server beyond loopback needs its secret. Set {} to the same {} or more "
          "characters as there.",
          kSecretVariable, kShortestSecret);
    }
    const std::string challenge = Expect(channel, Kind::kChallenge);
    const JoinRequest request{MakeNonce(), build_, std::move(credentials)};
    const std::string sealed = Seal(Kind::kJoin, Encode(request), challenge, address.secret);
    channel.Send(MakeFrame(Kind::kJoin, sealed), kJoinPatience);

    const std::string answer = Expect(channel, Kind::kVerdict);
    auto verdict = Decode<Verdict>(Unseal(Kind::kVerdict, answer, request.nonce, address.secret));
    if (verdict.outcome == Verdict::Outcome::kLater) throw NotNow("{}", verdict.text);
    if (verdict.outcome == Verdict::Outcome::kRefused) {
      throw ConfigError("The server turned this worker away. {}", verdict.text);
    }
    return {std::move(channel), std::move(verdict)};
  }

  std::filesystem::path Resolve(const ModelName& model, ModelLayout layout) const {
    HubOptions hub = options_.hub;
    hub.revision = model.revision;
    hub.layout = layout;
    return ResolveModel(model.name, terms_->dummy_weights ? HubFiles::kMetadata : HubFiles::kAll,
                        hub);
  }

  // Reads the checkpoint only if it is new, or has changed since.
  Credentials Identify() {
    const Launch& launch = terms_->launch;
    if (!host_) {
      host_ = {.folder = Resolve(options_.model.value_or(launch.model), launch.layout),
               .threads = options_.threads};
      if (launch.drafter)
        host_->drafter_folder =
            Resolve(options_.drafter.value_or(*launch.drafter), ModelLayout::kAuto);
    }
    const std::uint64_t stamp = CheckpointStamp(*host_, terms_->dummy_weights);
    if (stamp != std::exchange(stamp_, stamp)) {
      digests_ = {CheckpointDigest(host_->folder, terms_->dummy_weights),
                  CheckpointDigest(host_->drafter_folder, terms_->dummy_weights)};
    }
    return {digests_, options_.numeric, *host_, options_.node};
  }

  // Another server may have taken the place of the last, even while its model was being fetched.
  void Prepare() {
    while (true) {
      const std::string offered = Ask({}).verdict.text;
      if (terms_ && offered == Encode(*terms_)) return;
      terms_ = Decode<Terms>(offered);
      host_.reset();
      Identify();
    }
  }

  std::list<Rank> Join() {
    Credentials credentials = Identify();
    std::list<Rank> ranks;
    for (; credentials.local_rank < terms_->ranks / terms_->nodes; ++credentials.local_rank) {
      Call call = Ask(Encode(credentials));
      credentials.node = call.verdict.node;
      ranks.emplace_back(std::move(call.channel));
    }
    last_obstacle_.clear();
    LogInfo("Joined the server at {} as node {}, with {} of {} ranks.", server_, *credentials.node,
            ranks.size(), terms_->ranks);
    return ranks;
  }

  // Only a rank's parent can tell the server how it died, or kill it when it is frozen.
  static void Supervise(std::list<Rank> ranks) try {
    while (!ranks.empty()) {
      std::vector<pollfd> watched;
      watched.reserve(ranks.size());
      for (const Rank& rank : ranks) {
        watched.push_back({rank.channel.socket().descriptor(), POLLRDHUP});
      }
      if (Poll(watched, kNodeTick)) break;
      ranks.remove_if([](Rank& rank) {
        const std::optional<Ending> ending = rank.process.ending();
        if (ending) rank.channel.Send(MakeFrame(Kind::kEnd, Encode(*ending)), kNodeTick);
        return ending.has_value();
      });
    }
  } catch (const Disconnected& error) {
    LogDebug("The server did not hear how a rank ended. {}.", error.what());
  }

  const NodeOptions& options_;
  const std::string server_;  // For messages.
  const std::uint64_t build_ = BuildDigest();
  std::optional<Terms> terms_;
  std::optional<HostSettings> host_;
  std::optional<std::uint64_t> stamp_;
  Checkpoints digests_;
  std::string last_obstacle_;
};

}  // namespace
}  // namespace workers

void RunNode(const NodeOptions& options) { workers::Node(options).Run(); }

}  // namespace lockstep
