#include "support/environment.h"

#include <cstdlib>
#include <fstream>
#include <string>

#include "base/check.h"
#include "base/system.h"

namespace lockstep::test {

namespace fs = std::filesystem;

fs::path Fixture(std::string_view name) {
  const fs::path path = fs::absolute("tests/fixtures") / name;
  CHECK(fs::exists(path), "{} is missing; run tests from the repository's root", path.string());
  return path;
}

std::optional<fs::path> ExternalData(std::string_view name) {
  const auto root = GetEnv("LOCKSTEP_TEST_DATA");
  if (!root || !fs::exists(fs::path(*root) / name)) return std::nullopt;
  return fs::path(*root) / name;
}

std::optional<fs::path> RealModel() { return GetEnv("LOCKSTEP_TEST_MODEL"); }

bool FullRun() { return GetEnv("LOCKSTEP_TEST_FULL").has_value(); }

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "lockstep-XXXXXX";
  CHECK(mkdtemp(pattern.data()) != nullptr, "cannot create {}", pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path TempDir::Write(std::string_view name, std::string_view content) const {
  const fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  fs::remove(file);  // It may be a link to a file that must not change.
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace lockstep::test
