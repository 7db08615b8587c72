#include "engine/engine.h"

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <new>
#include <random>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/log.h"
#include "engine/engine_core.h"
#include "engine/resumable_requests.h"

namespace lockstep {
namespace {

SpeculativeConfig WithSecret(SpeculativeConfig config) {
  std::random_device entropy;
  config.suffix.secret = std::uniform_int_distribution<std::uint64_t>()(entropy);
  return config;
}

}  // namespace

// Owns the core, and the queue through which alone other threads reach it.
class Engine::Thread {
 public:
  Thread(Executor& executor, const Vocabulary& vocabulary, const EngineOptions& options,
         Observer observer)
      : limits_(LimitsOf(executor.info(), options)),
        core_(executor, vocabulary, options,
              {.lookups = CreateLookups(WithSecret(options.speculation),
                                        executor.info().drafter.has_value()),
               .observer = std::move(observer)}),
        resumables_(core_, limits_.max_model_len, options.input_timeout),
        thread_([this] { Run(); }) {}

  ~Thread() {
    Post([this] { stopping_ = true; });
    thread_.join();
  }

  const RequestLimits& limits() const { return limits_; }

  RequestId Submit(Request request, Listener listener) {
    RequestId id{};
    Post([&] {
      id = RequestId{++last_id_};
      inbox_.arrivals.push_back({id, std::move(request), std::move(listener), SteadyNow()});
    });
    return id;
  }

  RequestId Open(Request first, Listener listener, CloseListener on_close) {
    const auto input =
        std::make_shared<InputQueue>(InputQueue::Chunk{std::move(first), SteadyNow()});
    RequestId id{};
    Post([&] {
      id = RequestId{++last_id_};
      inputs_.emplace(id, input);
      inbox_.arrivals.push_back({.id = id,
                                 .listener = std::move(listener),
                                 .input = input,
                                 .on_close = std::move(on_close)});
    });
    return id;
  }

  // Calls `change` on the request's input, if it is open.
  template <typename Change>
  void ChangeInput(RequestId id, const Change& change) {
    Post([&] {
      const auto found = inputs_.find(id);
      if (found == inputs_.end()) return;
      change(*found->second);
      inbox_.wakes.push_back(id);
    });
  }

  void Cancel(RequestId id) {
    Post([&] { inbox_.cancels.push_back(id); });
  }

 private:
  struct Arrival {
    RequestId id;
    Request request;
    Listener listener;
    Seconds time;
    // For a resumable request, in the place of `request` and `time`.
    std::shared_ptr<InputQueue> input;
    CloseListener on_close;
  };

  // Ids are never reused, so cancels can apply after arrivals.
  struct Inbox {
    std::deque<Arrival> arrivals;
    std::vector<RequestId> wakes;
    std::vector<RequestId> cancels;

    bool empty() const { return arrivals.empty() && wakes.empty() && cancels.empty(); }
  };

  template <typename Change>
  void Post(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    posted_.notify_one();
  }

  void Run() {
    Inbox inbox;
    for (bool stopping = false; !stopping || !inbox.empty();) {
      if (inbox.empty()) stopping = Receive(inbox);
      Apply(inbox);
      if (stopping) continue;
      core_.Step();
      resumables_.Advance(SteadyNow());
    }
    resumables_.CancelAll();
    core_.CancelAll();
  }

  // Waits until there is something to do. Returns whether the engine is to stop.
  bool Receive(Inbox& inbox) {
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return stopping_ || !core_.idle() || !inbox_.empty(); };
    if (const auto deadline = resumables_.deadline()) {
      posted_.wait_for(lock, *deadline - SteadyNow(), has_work);
    } else {
      posted_.wait(lock, has_work);
    }
    std::swap(inbox, inbox_);
    return stopping_;
  }

  // Leaves the rest in `inbox` if that takes long, so that a flood of arrivals pauses no stream.
  void Apply(Inbox& inbox) {
    constexpr Seconds kLongestPause{0.05};
    constexpr int kFewArrivals = 8;  // The last step's tokens wait for no more than these.
    if (Count(inbox.arrivals) > kFewArrivals) core_.Flush();
    for (const Seconds end = SteadyNow() + kLongestPause; !inbox.arrivals.empty();) {
      if (SteadyNow() > end) return;
      Admit(std::move(inbox.arrivals.front()));
      inbox.arrivals.pop_front();
    }
    for (const RequestId id : std::exchange(inbox.cancels, {})) {
      resumables_.Cancel(id);
      core_.Cancel(id);
    }
    for (const RequestId id : std::exchange(inbox.wakes, {})) resumables_.Wake(id);
    resumables_.Advance(SteadyNow());
  }

  void Admit(Arrival arrival) {
    const RequestId id = arrival.id;
    if (!arrival.input) {
      try {
        core_.Add(id, std::move(arrival.request), arrival.listener, arrival.time);
      } catch (const std::bad_alloc& error) {
        Tell(arrival.listener, core_.Refuse(id, error));
      }
      return;
    }
    auto on_close = [this, id, tell = std::move(arrival.on_close)](CloseReason close_reason) {
      Post([&] { inputs_.erase(id); });
      tell(close_reason);
    };
    resumables_.Open(id, std::move(arrival.input), std::move(arrival.listener), std::move(on_close),
                     SteadyNow());
  }

  static void Tell(const Listener& listener, Finish finish) {
    try {
      listener({.finish = std::move(finish)});
    } catch (const std::exception& error) {
      LogError("The listener of a request that has failed threw: {}", error.what());
    }
  }

  const RequestLimits limits_;
  EngineCore core_;
  ResumableRequests resumables_;

  std::mutex mutex_;
  std::condition_variable posted_;
  Inbox inbox_;
  std::unordered_map<RequestId, std::shared_ptr<InputQueue>> inputs_;
  std::int64_t last_id_ = 0;
  bool stopping_ = false;

  std::thread thread_;
};

Engine::Engine(Executor& executor, const Vocabulary& vocabulary, const EngineOptions& options,
               Observer observer)
    : thread_(std::make_unique<Thread>(executor, vocabulary, options, std::move(observer))) {}

Engine::~Engine() = default;

RequestLimits Engine::limits() const { return thread_->limits(); }

RequestId Engine::Submit(Request request, Listener listener) {
  Validate(request, thread_->limits());
  return thread_->Submit(std::move(request), std::move(listener));
}

RequestId Engine::Open(Request first, Listener listener, CloseListener on_close) {
  Validate(first, thread_->limits());
  ValidateChunk(first, thread_->limits());
  return thread_->Open(std::move(first), std::move(listener), std::move(on_close));
}

AppendResult Engine::Append(RequestId id, Request chunk) {
  ValidateChunk(chunk, thread_->limits());
  AppendResult result = AppendResult::kEnded;
  thread_->ChangeInput(
      id, [&](InputQueue& input) { result = input.Push({std::move(chunk), SteadyNow()}); });
  return result;
}

void Engine::EndInput(RequestId id) {
  thread_->ChangeInput(id, [](InputQueue& input) { input.End(); });
}

void Engine::Cancel(RequestId id) { thread_->Cancel(id); }

RequestLimits LimitsOf(const ExecutorInfo& info, const EngineOptions& options) {
  return {info.vocab_size, info.max_model_len, options.eos_tokens,
          options.scheduler.policy == SchedulingPolicy::kPriority,
          options.speculation.num_speculative_tokens};
}

}  // namespace lockstep
