#include "workers/identity.h"

#include <fstream>
#include <set>
#include <vector>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/digest.h"

namespace lockstep::workers {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> DecisiveFiles(const std::optional<fs::path>& checkpoint, bool dummy_weights) {
  if (!checkpoint) return {};
  return OpenCheckpoint(*checkpoint)->DecisiveFiles(/*with_weights=*/!dummy_weights);
}

void AddContents(const fs::path& path, Digest& digest) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> chunk(std::size_t{1} << 20);
  while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    digest.Add(std::string_view(chunk.data(), file.gcount()));
  }
  if (!file.eof()) throw ConfigError("Cannot read {}. Check its permissions.", path.string());
}

}  // namespace

std::uint64_t BuildDigest() {
  Digest digest;
  AddContents("/proc/self/exe", digest);
  return digest.value();
}

std::uint64_t CheckpointStamp(const HostSettings& host, bool dummy_weights) {
  Digest digest;
  for (const auto& folder : {std::optional(host.folder), host.drafter_folder}) {
    for (const fs::path& path : DecisiveFiles(folder, dummy_weights)) {
      std::error_code gone;
      digest.Add(path.string()).Add(fs::file_size(path, gone));
      digest.Add(fs::last_write_time(path, gone).time_since_epoch().count());
    }
  }
  return digest.value();
}

std::uint64_t CheckpointDigest(const std::optional<fs::path>& folder, bool dummy_weights) {
  Digest digest;
  for (const fs::path& path : DecisiveFiles(folder, dummy_weights)) {
    AddContents(path, digest.Add(path.filename().string()));
  }
  return digest.value();
}

}  // namespace lockstep::workers
