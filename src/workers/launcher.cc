#include "workers/launcher.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/check.h"
#include "base/log.h"
#include "workers/identity.h"

namespace lockstep::workers {

Launcher::Launcher(const std::filesystem::path& folder, ExecutorOptions options,
                   WorkerOptions workers, const Launch& launch, const std::atomic<bool>& stopping)
    : options_(std::move(options)),
      workers_(std::move(workers)),
      host_{folder, options_.drafter ? options_.drafter->folder : std::nullopt, options_.threads},
      stamp_(CheckpointStamp(host_, options_.dummy_weights)),
      stopping_(stopping) {
  CHECK(workers_.ranks > 0 && workers_.nodes > 0 && workers_.ranks % workers_.nodes == 0,
        "{} ranks on {} nodes", workers_.ranks, workers_.nodes);
  if (workers_.node != 0) {
    throw ConfigError(
        "Only the first node runs this command. On the others, run `lockstep worker`.");
  }
  if (workers_.nodes == 1) return;
  Terms terms{.launch = launch,
              .dummy_weights = options_.dummy_weights,
              .ranks = workers_.ranks,
              .nodes = workers_.nodes,
              .timeout = workers_.timeout,
              .patience = workers_.rejoin_timeout() * (workers_.max_failed_restarts + 1.0)};
  port_.emplace(workers_.join, std::move(terms), host_);
}

std::unique_ptr<Group> Launcher::Start() {
  if (info_) {
    CheckUnchanged();
    DropChangedCandidate();
  }
  // What a start logs is no news the second time.
  const LogLevel least_logged = info_ ? LogLevel::kError : LogLevel::kDebug;
  auto group = std::make_unique<Group>(Enlist(), workers_.timeout, least_logged, stopping_);
  const ExecutorInfo info = group->Start(options_, workers_.ranks / workers_.nodes);
  if (!info_) {
    Keep(info);
    return group;
  }
  CheckUnchanged();
  if (info.arithmetic != info_->arithmetic) {
    throw Error(
        "The new workers would give other replies: they compute in the {} arithmetic, not in {}. "
        "Give them GPUs of the same kind as before, or start the server with --numerics portable.",
        NameOf(info.arithmetic), NameOf(info_->arithmetic));
  }
  if (info.fingerprint != info_->fingerprint) {
    throw Error("The new workers would give other replies: their fingerprint is {}, not {}.",
                info.fingerprint, info_->fingerprint);
  }
  if (info.cache.blocks < info_->cache.blocks ||
      info.cache.state_slots < info_->cache.state_slots) {
    throw Error("There is less memory for the cache than before. Free some.");
  }
  if (info_->drafter && !info.drafter) {
    LogWarning(
        "The new workers go without the {} drafter, which has changed on disk or no longer fits. "
        "Replies stay the same.",
        info_->drafter->method);
  }
  return group;
}

std::vector<Recruit> Launcher::AwaitOtherHosts() {
  constexpr Seconds kPause{0.1};
  if (!port_) return {};
  port_->Open();
  const Seconds deadline = SteadyNow() + workers_.rejoin_timeout();
  while (!stopping_ && (!info_ || SteadyNow() < deadline)) {
    if (auto recruits = port_->Take(kPause)) return std::move(*recruits);
  }
  throw Error("Not every node has joined again within {} s.", workers_.rejoin_timeout().count());
}

std::vector<Recruit> Launcher::Enlist() {
  std::vector<Recruit> others = AwaitOtherHosts();
  // The address at which they reached the server is one at which they can reach its ranks.
  const std::string address =
      others.empty() ? JoinAddress().host : others.front().channel.socket().local().host;
  std::vector<Recruit> recruits;
  for (int i = 0; i < workers_.ranks / workers_.nodes; ++i) {
    auto [ours, theirs] = Socket::Pair();
    recruits.push_back({Channel(std::move(ours)), host_, address,
                        std::make_unique<RankProcess>(workers_.program, theirs)});
  }
  std::ranges::move(others, std::back_inserter(recruits));
  return recruits;
}

// The first start fits itself to the memory that is free. Later ones must come out the same.
void Launcher::Keep(const ExecutorInfo& info) {
  info_ = info;
  options_.max_model_len = info.max_model_len;
  options_.max_batch_tokens = info.batch.tokens;
  options_.max_num_seqs = info.batch.sequences;
  options_.blocks = info.cache.blocks;
  options_.state_slots = info.cache.state_slots;
  std::vector<DrafterOptions> chosen;
  if (info.drafter_candidate) chosen = {options_.drafter_candidates.at(*info.drafter_candidate)};
  options_.drafter_candidates = std::move(chosen);
  candidate_stamp_ = CandidateStamp();
}

std::uint64_t Launcher::CandidateStamp() const {
  const std::vector<DrafterOptions>& chosen = options_.drafter_candidates;
  if (chosen.empty() || !chosen.front().folder) return 0;
  return CheckpointStamp({.folder = *chosen.front().folder}, options_.dummy_weights);
}

// A drafter that nobody asked for may not stop a restart. The engine takes ranks without one for
// a drafter that has nothing to propose, but it must never meet another in its place.
void Launcher::DropChangedCandidate() {
  if (CandidateStamp() != candidate_stamp_) options_.drafter_candidates.clear();
}

// A stream must not go on with another model than it began with.
void Launcher::CheckUnchanged() const {
  if (CheckpointStamp(host_, options_.dummy_weights) == stamp_) return;
  throw Error(
      "The checkpoint in {} or its drafter has changed on disk since the server started. Start the "
      "server anew to serve it.",
      host_.folder.string());
}

}  // namespace lockstep::workers
