#include "cli/bench/load.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <deque>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/ids.h"
#include "base/log.h"
#include "cli/bench/interruption.h"

namespace lockstep::bench {
namespace {

constexpr Seconds kTick{0.25};
constexpr Seconds kLogInterval{10};
constexpr int kSpareFiles = 32;

// One line that is redrawn on a terminal, and elsewhere a log line now and then.
class StatusLine {
 public:
  ~StatusLine() {
    if (terminal_) std::fputs(kErase, stderr);
  }

  bool Due(Seconds now) const { return now - shown_ >= (terminal_ ? kTick : kLogInterval); }

  void Show(const std::string& text, Seconds now) {
    shown_ = now;
    if (terminal_) {
      fmt::print(stderr, "{}{}", kErase, text);
    } else {
      LogInfo("{}", text);
    }
  }

 private:
  static constexpr const char* kErase = "\r\x1B[K";

  bool terminal_ = isatty(STDERR_FILENO) != 0;
  Seconds shown_ = SteadyNow();
};

// Returns how many sockets can be open.
int RaiseFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1 << 30)) - kSpareFiles;
}

Seconds CpuTime() { return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC); }

// The time between two arrivals of a Poisson process.
Seconds DrawGap(double rate, std::mt19937_64& random) {
  const double uniform = std::ldexp(static_cast<double>(random() >> 11), -53);
  return Seconds(-std::log1p(-uniform) / rate);
}

Run Send(const Target& target, const Workload& workload, const Load& load) {
  Run run;
  std::deque<ReplyMeter> meters;
  Client client(target.options());
  std::int64_t tokens = 0;
  int failed = 0;
  const auto send = [&](Seconds due) {
    Call call = workload.CallAt(Count(meters));
    ReplyMeter* meter = &meters.emplace_back(due);
    client.Start({.url = target.UrlOf(call.route),
                  .body = std::move(call.body),
                  .on_bytes =
                      [meter, &tokens](std::string_view bytes) {
                        const std::int64_t before = meter->output_tokens();
                        meter->Feed(bytes, SteadyNow());
                        tokens += meter->output_tokens() - before;
                      },
                  .on_end =
                      [meter, &failed](const ExchangeResult& result) {
                        meter->End(result, SteadyNow());
                        if (!meter->Result().failure.empty()) ++failed;
                      }});
    run.peak_concurrency = std::max(run.peak_concurrency, client.running());
  };
  const auto has_room = [&] {
    return Count(meters) < load.requests && client.running() < load.concurrency;
  };

  const Interruption interruption;
  StatusLine status;
  std::mt19937_64 random(workload.seed);
  const Seconds cpu_before = CpuTime();
  const Seconds began = SteadyNow();
  Seconds next = began;
  while (Interruption::signal() == 0 && (Count(meters) < load.requests || client.running() > 0)) {
    while (has_room() && next <= SteadyNow()) {
      send(load.rate ? next : SteadyNow());
      if (load.rate) next += DrawGap(*load.rate, random);
    }
    client.Poll(has_room() ? std::min(kTick, next - SteadyNow()) : kTick);
    if (const Seconds now = SteadyNow(); status.Due(now)) {
      status.Show(
          fmt::format("{} of {} requests, {} running, {} failed, {:.0f} tokens/s, {:.0f} s",
                      Count(meters) - client.running(), load.requests, client.running(), failed,
                      static_cast<double>(tokens) / (now - began).count(), (now - began).count()),
          now);
    }
  }
  run.duration = SteadyNow() - began;
  run.client_cpu = CpuTime() - cpu_before;
  run.interrupted = Interruption::signal() != 0;
  for (const ReplyMeter& meter : meters) run.requests.push_back(meter.Result());
  return run;
}

}  // namespace

Run ApplyLoad(const Target& target, const Workload& workload, const Load& load) {
  const int sockets = RaiseFileLimit();
  if (!load.rate && std::min(load.concurrency, load.requests) > sockets) {
    throw ConfigError("Only {} connections can be open. Lower --concurrency, or raise `ulimit -n`.",
                      sockets);
  }
  std::signal(SIGPIPE, SIG_IGN);

  const auto before = target.ReadDraftCounters();
  Run run = Send(target, workload, load);
  // An interrupted run may have a server that no longer answers.
  const auto after = before && !run.interrupted ? target.ReadDraftCounters() : std::nullopt;
  if (after) {
    run.server_drafts = {after->drafted - before->drafted, after->accepted - before->accepted};
  }
  return run;
}

}  // namespace lockstep::bench
