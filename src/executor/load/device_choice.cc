#include "executor/load/device_choice.h"

#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "base/error.h"
#include "ops/cuda/cuda_ops.h"

namespace lockstep {
namespace {

std::string FirstWord(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// Without asking the driver, which may be what is missing.
bool HasNvidiaGpu(const std::filesystem::path& root) {
  constexpr std::string_view kNvidia = "0x10de";
  constexpr std::string_view kDisplayClass = "0x03";
  std::error_code ignored;
  if (exists(root / "dev/nvidiactl", ignored)) return true;
  for (const auto& device :
       std::filesystem::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    if (FirstWord(device.path() / "vendor") == kNvidia &&
        FirstWord(device.path() / "class").starts_with(kDisplayClass)) {
      return true;
    }
  }
  return false;
}

}  // namespace

int ChooseGpus(DeviceChoice choice, const std::filesystem::path& root) {
  if (choice == DeviceChoice::kCpu) return 0;
  std::string cause;
  if (const int count = cuda::CountGpus(cause); count > 0) return count;

  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr) cause += fmt::format(", with CUDA_VISIBLE_DEVICES=\"{}\"", visible);
  if (choice == DeviceChoice::kCuda) {
    throw ConfigError(
        "--device is cuda, but no GPU can be used: {}. Mend that, or use --device cpu.", cause);
  }
  // The two usual ways to ask for none.
  const bool hidden = visible != nullptr && (*visible == '\0' || std::string_view(visible) == "-1");
  if (hidden || !HasNvidiaGpu(root)) return 0;
  throw ConfigError(
      "This machine has an NVIDIA GPU, but it cannot be used: {}. Mend that (a container needs "
      "--gpus), or use --device cpu.",
      cause);
}

}  // namespace lockstep
