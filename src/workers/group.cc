#include "workers/group.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/log.h"
#include "executor/step.h"

namespace lockstep::workers {
namespace {

constexpr Seconds kTick{0.1};
// A longer gap means that the server itself was stopped or starved, perhaps along with its ranks.
constexpr Seconds kLongestGap{0.5};
// A process has no heartbeat until it has read its assignment.
constexpr Seconds kTimeToStart{10};
// When a rank reports that it has lost a peer, news of what became of the peer may be behind.
constexpr Seconds kTimeToLearnCause{2};

}  // namespace

Group::Group(std::vector<Recruit> recruits, Seconds timeout, LogLevel least_logged,
             const std::atomic<bool>& stopping)
    : timeout_(timeout), least_logged_(least_logged), stopping_(stopping) {
  for (Recruit& recruit : recruits) ranks_.push_back({std::move(recruit), -kTimeToStart});
}

ExecutorInfo Group::Start(const ExecutorOptions& options, int ranks_per_node) {
  for (int i = 0; i < Count(ranks_); ++i) {
    const HostSettings& host = ranks_[i].host;
    Assignment assignment{.rank = i,
                          .size = Count(ranks_),
                          .local_size = ranks_per_node,
                          .address = ranks_[i].address,
                          .timeout = timeout_,
                          .folder = host.folder,
                          .options = options};
    assignment.options.threads = host.threads;
    if (options.drafter) assignment.options.drafter->folder = host.drafter_folder;
    Send(ranks_[i], MakeFrame(Kind::kAssignment, Encode(assignment)));
  }
  while (true) {
    std::vector<Frame> frames = Gather();
    if (std::ranges::count(frames, Kind::kExchange, &Frame::kind) < Count(frames)) {
      least_logged_ = LogLevel::kDebug;
      auto info = Decode<ExecutorInfo>(Agreed(std::move(frames)).body);
      spin_ = SpinTime(info);
      return info;
    }
    std::vector<std::string> values;
    values.reserve(frames.size());
    for (Frame& frame : frames) values.push_back(std::move(frame.body));
    const std::string gathered = MakeFrame(Kind::kGathered, Encode(values));
    for (Rank& rank : ranks_) Send(rank, gathered);
  }
}

void Group::Watch() {
  Listen({});
  if (AnyEnded()) ThrowLoss();
}

std::string Group::Describe() const {
  std::string text;
  for (int i = 0; i < Count(ranks_); ++i) {
    const Rank& rank = ranks_[i];
    text += fmt::format("{}rank {} is ", i == 0 ? "" : ", ", i);
    text += rank.process ? fmt::format("process {}", rank.process->id()) : "at " + rank.address;
  }
  return text;
}

void Group::Submit(const Step& step) {
  const std::string frame = MakeFrame(Kind::kStep, Encode(step, &masks_));
  relayed_.clear();
  for (Rank& rank : ranks_) {
    rank.stage = StepStage::kRun;
    Send(rank, frame);
  }
}

void Group::SubmitMasks(const LateMasks& masks) {
  const std::string frame = MakeFrame(Kind::kMasks, Encode(masks, &masks_));
  for (Rank& rank : ranks_) Send(rank, frame);
}

StepResult Group::Collect(Seconds patience) {
  const Frame answer = Agreed(Gather(patience), /*own_bytes=*/sizeof(Seconds));
  if (answer.kind != Kind::kAnswer) {
    const auto failure = Decode<Failure>(answer.body);
    throw StepFailed(failure.stage, failure.text);
  }
  const std::string_view body = answer.body;
  const auto drafting_time = Decode<Seconds>(body.substr(0, sizeof(Seconds)));
  auto result = Decode<StepResult>(body.substr(sizeof(Seconds)));
  result.drafting_time = drafting_time;
  return result;
}

void Group::Send(Rank& rank, const std::string& frame) {
  try {
    rank.channel.Send(frame, timeout_);
  } catch (const Disconnected&) {
    Read(rank);  // Its last words, if any, say more.
    if (!rank.ending) rank.ending = {Cause::kOutside, "takes no messages"};
  }
}

std::vector<Frame> Group::Gather(Seconds patience) {
  const auto busy = [](const Rank& rank) { return !rank.answer && !rank.ending; };
  for (Seconds waited{}; std::ranges::any_of(ranks_, busy) && !AnyEnded();) {
    if (stopping_) throw GroupLost(Cause::kOutside, "The server is stopping");
    if (waited < spin_) std::this_thread::yield();
    waited += Listen(waited < spin_ ? Seconds{} : kTick);
    for (Rank& rank : ranks_) {
      if (waited <= patience || !busy(rank)) continue;
      rank.ending = {Cause::kCrash,
                     fmt::format("has hung for {:.0f} s (--stall-timeout + 10 * --worker-timeout)",
                                 patience.count())};
    }
  }
  if (AnyEnded()) {
    const auto explains = [](const Rank& rank) {
      return rank.ending && rank.ending->cause != Cause::kRankFault;
    };
    const auto alive = [](const Rank& rank) { return !rank.ending; };
    const Seconds deadline = SteadyNow() + kTimeToLearnCause;
    while (std::ranges::none_of(ranks_, explains) && std::ranges::any_of(ranks_, alive) &&
           SteadyNow() < deadline) {
      Listen(kTick);
    }
    ThrowLoss();
  }
  std::vector<Frame> frames;
  frames.reserve(ranks_.size());
  for (Rank& rank : ranks_) frames.push_back(*std::exchange(rank.answer, std::nullopt));
  return frames;
}

// Ranks that differ would go on to wait for each other in different exchanges (sglang#31071).
// The first `own_bytes` of an answer may differ.
Frame Group::Agreed(std::vector<Frame> answers, std::size_t own_bytes) const {
  const auto shared = [&](const Frame& frame) {
    return std::pair(frame.kind,
                     std::string_view(frame.body).substr(std::min(own_bytes, frame.body.size())));
  };
  for (int i = 1; i < Count(ranks_); ++i) {
    if (shared(answers[i]) == shared(answers[0])) continue;
    throw GroupLost(Cause::kCrash, fmt::format("Rank {} gave another result than rank 0", i));
  }
  return std::move(answers.front());
}

// Returns the time since it last listened, as far as that counts against a rank.
Seconds Group::Listen(Seconds patience) {
  std::vector<pollfd> watched;
  watched.reserve(ranks_.size());
  for (const Rank& rank : ranks_) {
    watched.push_back({rank.ending ? -1 : rank.channel.socket().descriptor(), POLLIN});
  }
  Poll(watched, patience);

  const Seconds now = SteadyNow();
  const Seconds gap = std::min(now - std::exchange(last_listened_, now), kLongestGap);
  for (int i = 0; i < Count(ranks_); ++i) {
    Rank& rank = ranks_[i];
    rank.silence = watched[i].revents != 0 ? Seconds{} : rank.silence + gap;
    if (watched[i].revents != 0) Read(rank);
    if (rank.ending || rank.silence <= timeout_) continue;
    rank.ending = {Cause::kOutside,
                   fmt::format("has been silent for {} s (--worker-timeout)", timeout_.count())};
  }
  return gap;
}

void Group::Read(Rank& rank) try {
  while (!rank.ending) {
    std::optional<Frame> frame = rank.channel.TryReceive();
    if (!frame) return;
    if (frame->kind == Kind::kLog) {
      Relay(rank, Decode<LogLine>(frame->body));
    } else if (frame->kind == Kind::kStage) {
      rank.stage = Decode<StepStage>(frame->body);
    } else if (frame->kind == Kind::kEnd) {
      rank.ending = Decode<Ending>(frame->body);
    } else if (frame->kind != Kind::kHeartbeat) {
      rank.answer = std::move(frame);
    }
  }
} catch (const Disconnected& error) {
  rank.ending = rank.process
                    ? rank.process->End()
                    : Ending{.text = fmt::format("lost its connection ({})", error.what())};
} catch (const MalformedMessage&) {
  rank.ending = {Cause::kOutside, "sent a damaged message"};
}

// The first rank speaks for all. Another is heard only if it warns of something new.
void Group::Relay(const Rank& rank, const LogLine& line) {
  if (&rank != &ranks_.front() && line.level < LogLevel::kWarning) return;
  if (line.level < least_logged_ || line.level > LogLevel::kError) return;
  if (relayed_.insert(line.text).second) Log(line.level, line.text);
}

bool Group::AnyEnded() const {
  return std::ranges::any_of(ranks_, [](const Rank& rank) { return rank.ending.has_value(); });
}

// Of ranks that report a fault, the one whose device failed cannot be told from those that lost it.
void Group::ThrowLoss() const {
  Cause cause = Cause::kRankFault;
  for (const Rank& rank : ranks_) cause = rank.ending ? std::max(cause, rank.ending->cause) : cause;
  std::string text;
  StepStage stage = StepStage::kRun;
  for (int i = 0; i < Count(ranks_); ++i) {
    const Rank& rank = ranks_[i];
    if (!rank.ending || rank.ending->cause != cause) continue;
    stage = std::min(stage, rank.stage);
    const std::string name = fmt::format("Rank {}{}", i, rank.process ? "" : " at " + rank.address);
    const std::string& own = rank.ending->text;
    if (cause == Cause::kRefusal) {
      throw GroupLost(cause, rank.process ? own : fmt::format("{}: {}", name, own));
    }
    text += fmt::format("{}{} {}", text.empty() ? "" : ". ", name, own);
  }
  throw GroupLost(cause, text, stage);
}

}  // namespace lockstep::workers
