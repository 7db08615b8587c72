#include "engine/engine.h"

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "engine/engine_core.h"

namespace lockstep {

// Owns the core, and the queue through which alone other threads reach it.
class Engine::Thread {
 public:
  Thread(Executor& executor, const Vocabulary& vocabulary, const EngineOptions& options,
         Observer observer)
      : limits_{executor.info().vocab_size, executor.info().max_model_len, options.eos_tokens},
        core_(executor, vocabulary, options,
              {.lookups = CreateLookups(options.speculation, executor.info().drafter.has_value()),
               .observer = std::move(observer)}),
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

  void Cancel(RequestId id) {
    Post([&] { inbox_.cancels.push_back(id); });
  }

 private:
  struct Arrival {
    RequestId id;
    Request request;
    Listener listener;
    Seconds time;
  };

  // Ids are never reused, so cancels can apply after arrivals.
  struct Inbox {
    std::vector<Arrival> arrivals;
    std::vector<RequestId> cancels;
  };

  template <typename Change>
  void Post(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    posted_.notify_one();
  }

  void Run() {
    for (bool stopping = false; !stopping;) {
      Inbox inbox;
      {
        std::unique_lock lock(mutex_);
        posted_.wait(lock, [this] {
          return stopping_ || !core_.idle() || !inbox_.arrivals.empty() || !inbox_.cancels.empty();
        });
        inbox = std::exchange(inbox_, {});
        stopping = stopping_;
      }
      for (Arrival& arrival : inbox.arrivals) {
        core_.Add(arrival.id, std::move(arrival.request), std::move(arrival.listener),
                  arrival.time);
      }
      for (const RequestId id : inbox.cancels) core_.Cancel(id);
      if (!stopping) core_.Step();
    }
    core_.CancelAll();
  }

  const RequestLimits limits_;
  EngineCore core_;

  std::mutex mutex_;
  std::condition_variable posted_;
  Inbox inbox_;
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

void Engine::Cancel(RequestId id) { thread_->Cancel(id); }

}  // namespace lockstep
