// The measuring half of the GPU kit (docs/internals/gpu-kit.md). tools/gpu_kit runs it and reads
// what it prints.

#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "commands.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/cuda/gpu.h"

namespace lockstep::bench {
namespace {

void RunCommand(std::span<const std::string> words) {
  if (std::string cause; cuda::CountGpus(cause) == 0) throw Error("no GPU: {}.", cause);
  const auto take = [&](const char* option) {
    const bool given = !words.empty() && words[0] == option;
    if (given) words = words.subspan(1);
    return given;
  };
  const Scale scale = take("--tiny") ? Scale::kTiny : Scale::kFull;
  std::optional<Arithmetic> arithmetic;
  if (take("--portable")) arithmetic = Arithmetic::kPortable;
  const std::string command = words.empty() ? "" : words[0];
  if (command == "describe") return fmt::print("{}\n", cuda::Gpu(0).description());
  if (command == "dots") return ProbeDots();
  if (command == "chain") return TimeChain(scale);
  if (command == "copy") return TimeCopy(scale);
  if (command == "operations" && words.size() > 1) {
    return TimeOperations(scale, arithmetic, words.subspan(1));
  }
  if (command == "cublas" && words.size() == 2) return TimeCublas(words[1]);
  if (command == "steps" && words.size() == 2) return TimeSteps(scale, arithmetic, words[1]);
  throw Error(
      "Usage: gpu_bench [--tiny] [--portable] describe | dots | chain | copy | "
      "operations PATTERN... | cublas LIBRARY | steps FOLDER");
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) try {
  lockstep::bench::RunCommand(std::vector<std::string>(argv + 1, argv + argc));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
