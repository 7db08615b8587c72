#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

// What a test finds around it. Tests run with the repository as their working directory.
namespace lockstep::test {

// A committed file or folder below tests/fixtures.
std::filesystem::path Fixture(std::string_view name);

// A file or folder below $LOCKSTEP_TEST_DATA, which holds other projects' chat templates and
// configs. A test that gets nothing skips aloud.
std::optional<std::filesystem::path> ExternalData(std::string_view name);

// The folder of HuggingFaceTB/SmolLM2-135M-Instruct, from $LOCKSTEP_TEST_MODEL. A test that gets
// nothing skips aloud.
std::optional<std::filesystem::path> RealModel();

// True under `./run test --full`, which sets $LOCKSTEP_TEST_FULL.
bool FullRun();

// An empty folder that is removed with this object.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Creates or replaces the file `name`, and its folders. Returns its path.
  std::filesystem::path Write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep::test
