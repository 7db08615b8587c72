#include "engine/grammar_tracker.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <exception>
#include <utility>

#include "base/check.h"

namespace lockstep {
namespace {

using MaskPointer = std::shared_ptr<const TokenMask>;

// A mask whose CPU time exceeds this share of the deadline marks its grammar as slow for the next
// few tokens.
constexpr double kQuickShare = 0.15;
constexpr int kSlowTokens = 8;
// A grammar that has forced a token is expected to do so again within this many steps.
constexpr int kForcingSteps = 16;

Seconds ThreadTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool IsAllowed(const MaskPointer& mask, TokenId token) { return !mask || Contains(*mask, token); }

}  // namespace

// A task has all but the atomics to itself until it sets `done`.
struct GrammarTracker::Progress {
  std::shared_ptr<const GrammarState> start;
  int max_forced = 0;
  Seconds quick_mask{};
  std::unique_ptr<GrammarState> state;
  MaskPointer mask;
  std::vector<TokenId> forced;
  std::optional<std::string> error;
  std::atomic<int> slow_for = 0;
  std::atomic<int> forcing_for = 0;
  std::atomic<bool> done = false;

  void Advance(std::span<const TokenId> tokens) {
    const Seconds began = ThreadTime();
    try {
      if (!state) state = start->Fork();
      for (const TokenId token : tokens) state->Accept(token);
      mask = state->Mask();
    } catch (const std::exception& failure) {
      error = failure.what();
      mask = std::make_shared<TokenMask>();
    }
    try {
      forced = error || max_forced == 0 ? std::vector<TokenId>() : state->Forced(max_forced);
    } catch (const std::exception&) {
      forced.clear();  // It is only a draft.
    }
    slow_for = ThreadTime() - began > quick_mask ? kSlowTokens : std::max(0, slow_for - 1);
    forcing_for = forced.empty() ? std::max(0, forcing_for - 1) : kForcingSteps;
    done = true;
  }
};

// The task writes each mask before it counts it.
struct GrammarTracker::Exploration {
  std::unique_ptr<GrammarState> fork;
  std::vector<TokenId> draft;
  std::vector<MaskPointer> masks;
  std::atomic<int> count = 0;
  std::atomic<bool> over = false;  // Finished, or abandoned.

  void Run(Progress& progress) {
    const Seconds began = ThreadTime();
    try {
      for (int i = 0; i < Count(draft) && !over; ++i) {
        if (i > 0 && !IsAllowed(masks[i - 1], draft[i])) break;
        fork->Accept(draft[i]);
        masks[i] = fork->Mask();
        ++count;
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the draft ends here.
    }
    if (ThreadTime() - began > progress.quick_mask * std::max(1, count.load())) {
      progress.slow_for = kSlowTokens;
    }
    over = true;
  }
};

GrammarTracker::GrammarTracker(std::shared_ptr<const GrammarState> start, int max_forced,
                               Seconds deadline, ClientId client, Background& background)
    : background_(&background), client_(client), progress_(std::make_shared<Progress>()) {
  progress_->start = std::move(start);
  progress_->max_forced = max_forced;
  progress_->quick_mask = kQuickShare * deadline;
}

void GrammarTracker::Begin() {
  Start({});
  begun_ = true;
}

void GrammarTracker::Follow(std::span<const TokenId> output) {
  if (Count(output) == followed_) return;
  CHECK(done(), "a token was committed without its mask");
  Start({output.begin() + std::exchange(followed_, Count(output)), output.end()});
}

void GrammarTracker::Start(std::vector<TokenId> tokens) {
  patient_ = true;
  progress_->done = false;
  background_->Post(
      slow() ? Background::Lane::kSlow : Background::Lane::kQuick, client_,
      [progress = progress_, tokens = std::move(tokens)] { progress->Advance(tokens); });
}

// Forced tokens are a request's best draft, and come with the mask, so they are worth the wait.
GrammarTracker::Timing GrammarTracker::timing(bool may_overlap) const {
  if (!patient_ || slow()) return Timing::kSkip;
  const bool overlaps = may_overlap && followed_ > 0 && !was_late_ && progress_->forcing_for == 0;
  return overlaps ? Timing::kOverlap : Timing::kAwait;
}

bool GrammarTracker::done() const { return progress_->done; }
bool GrammarTracker::slow() const { return progress_->slow_for > 0; }
const std::optional<std::string>& GrammarTracker::error() const { return progress_->error; }
std::span<const TokenId> GrammarTracker::forced() const { return progress_->forced; }
const MaskPointer& GrammarTracker::mask() const { return progress_->mask; }
bool GrammarTracker::Allows(TokenId next) const { return IsAllowed(progress_->mask, next); }

void GrammarTracker::Explore(std::span<const TokenId> draft) {
  // A step that failed may have left the exploration of another draft.
  if (const auto abandoned = std::exchange(exploration_, nullptr)) abandoned->over = true;
  if (draft.empty() || !Allows(draft.front())) return;
  auto exploration = std::make_shared<Exploration>();
  try {
    exploration->fork = progress_->state->Fork();
  } catch (const std::exception&) {
    return;
  }
  exploration->draft.assign(draft.begin(), draft.end());
  exploration->masks.resize(draft.size());
  exploration_ = exploration;
  background_->Post(Background::Lane::kQuick, client_,
                    [exploration, progress = progress_] { exploration->Run(*progress); });
}

bool GrammarTracker::explored() const { return !exploration_ || exploration_->over; }

std::vector<MaskPointer> GrammarTracker::TakeMasks() {
  std::vector<MaskPointer> masks{progress_->mask};
  if (const auto exploration = std::exchange(exploration_, nullptr)) {
    exploration->over = true;
    masks.insert(masks.end(), exploration->masks.begin(),
                 exploration->masks.begin() + exploration->count);
  }
  return masks;
}

}  // namespace lockstep
