// libFuzzer's entry points. tools/sanitize.sh runs it as
//
//   fuzzer --target=NAME --cpu-seconds=N CORPUS [libFuzzer's flags]
//
// With a file in the place of the corpus, it repeats a finding.

#include <sanitizer/lsan_interface.h>
#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <utility>

#include "base/check.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "fuzz/targets.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace lockstep::fuzz {
namespace {

// One input may take this long, with the sanitizers slowing it some twenty times.
constexpr int kMaxInputCpuSeconds = 60;

// Changing bytes seldom leaves JSON whole, and hardly ever nests anything deeply.
class Mutator {
 public:
  void Learn(const std::string& seed) {
    try {
      Json document = ParseJson(seed);
      for (const Json* node : Nodes(document)) {
        if (!node->is_object()) continue;
        for (const auto& member : node->items())
          members_.emplace_back(member.key(), member.value());
      }
    } catch (const Error&) {
      return;  // It is not JSON.
    }
  }

  std::string Mutate(std::string text, std::size_t most, unsigned seed) {
    dice_.seed(seed);
    if (!text.starts_with('{') || members_.empty() || Below(8) == 0) return Bytes(text, most);
    try {
      Json document = ParseJson(text);
      const std::vector<Json*> nodes = Nodes(document);
      Change(*nodes[Below(nodes.size())], *nodes[Below(nodes.size())]);
      return DumpJson(document);
    } catch (const Error&) {
      return Bytes(std::move(text), most);
    }
  }

 private:
  static std::vector<Json*> Nodes(Json& root) {
    std::vector<Json*> nodes{&root};
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (!nodes[i]->is_structured()) continue;
      for (Json& child : *nodes[i]) nodes.push_back(&child);
    }
    return nodes;
  }

  std::size_t Below(std::size_t count) { return dice_() % count; }

  std::string Bytes(std::string text, std::size_t most) {
    if (!text.empty() && Below(64) == 0) {
      const std::size_t at = Below(text.size());
      const std::string part = text.substr(at, 1 + Below(16));
      std::string run;
      for (std::size_t count = std::size_t{1} << Below(11); count > 0; --count) run += part;
      return text.insert(at, run);
    }
    const std::size_t size = std::min(text.size(), most);
    text.resize(std::min(size + 64, most));
    text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), size, text.size()));
    return text;
  }

  // `other` may be inside `node`, or around it.
  void Change(Json& node, const Json& other) {
    static const Json extremes =
        ParseJson(R"([null, true, false, "", "\u0000", [], {}, [[]], [null],
        0, -1, 1, 2, 33, 257, 0.5, -0.0, 1e-320, 1e39, -1.7976931348623157e308, 65536, 100000,
        2147483647, 2147483648, -2147483648, 4294967296, 9223372036854775807,
        -9223372036854775808, 18446744073709551615])");
    const auto& [key, value] = members_[Below(members_.size())];
    const std::size_t way = Below(8);
    if (way == 0) {
      node = extremes[Below(extremes.size())];
    } else if (way == 1) {
      node = Json(Below(2) == 0 ? other : value);
    } else if (node.is_string()) {
      const auto& text = node.get_ref<const std::string&>();
      node = Bytes(text, text.size() + 64);
    } else if (!node.is_structured()) {
      node = extremes[Below(extremes.size())];
    } else if (way == 2 && !node.empty()) {
      node.erase(std::next(node.begin(), static_cast<std::ptrdiff_t>(Below(node.size()))));
    } else if (node.is_object()) {
      node[key] = value;
    } else {
      node.push_back(Json(way % 2 == 0 || node.empty() ? other : node[Below(node.size())]));
    }
  }

  std::minstd_rand dice_;
  std::vector<std::pair<std::string, Json>> members_;  // Of all objects in the seeds.
};

const Target* target = nullptr;
double cpu_seconds = 0;
Mutator mutator;

void Start(std::span<char*> arguments) {
  std::filesystem::path corpus;
  for (const std::string_view argument : arguments.subspan(1)) {
    const std::string value(argument.substr(argument.find('=') + 1));
    if (argument.starts_with("--target=")) {
      const auto* found = std::ranges::find(kTargets, value, &Target::name);
      if (found != kTargets.end()) target = found;
    }
    if (argument.starts_with("--cpu-seconds=")) cpu_seconds = std::stod(value);
    if (!argument.starts_with('-') && is_directory(std::filesystem::path(argument)))
      corpus = argument;
  }
  if (target == nullptr) {
    for (const Target& known : kTargets) fmt::print("{}\n", known.name);
    std::exit(arguments.size() == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  SetLogSink([](LogLevel /*level*/, std::string_view /*message*/) {});
  std::signal(SIGPROF, [](int) { std::abort(); });
  if (corpus.empty()) return;
  for (int index = 0; const std::string& seed : target->seeds()) {
    std::ofstream(corpus / fmt::format("seed-{}", index++), std::ios::binary) << seed;
    mutator.Learn(seed);
  }
}

// libFuzzer's own limits go by the clock, which on a busy machine says little of the work done.
void Run(std::string_view input) {
  const itimerval limit{.it_value = {.tv_sec = kMaxInputCpuSeconds}};
  setitimer(ITIMER_PROF, &limit, nullptr);
  target->run(input);
  if (cpu_seconds > 0 && static_cast<double>(std::clock()) > cpu_seconds * CLOCKS_PER_SEC) {
    cpu_seconds = 0;
    __lsan_do_leak_check();
    std::raise(SIGUSR1);  // libFuzzer prints its totals, and exits.
  }
}

}  // namespace
}  // namespace lockstep::fuzz

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  lockstep::fuzz::Start(std::span(*arguments, *count));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  lockstep::fuzz::Run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  char* const bytes = reinterpret_cast<char*>(data);
  return lockstep::fuzz::mutator.Mutate({bytes, size}, most, seed).copy(bytes, most);
}
