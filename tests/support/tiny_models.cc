#include "support/tiny_models.h"

#include <algorithm>
#include <filesystem>

#include "support/environment.h"

namespace lockstep::test {

std::vector<std::string> TinyFamilies() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(Fixture("models"))) {
    if (exists(entry.path() / "config.json")) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> TinyFamiliesWithMtp() {
  std::vector<std::string> names = TinyFamilies();
  std::erase_if(names, [](const std::string& name) {
    return !exists(Fixture("models") / name / "expected_mtp.json");
  });
  return names;
}

std::vector<std::string> TinyCases() {
  const std::vector<std::string> families = TinyFamilies();
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(Fixture("models/expected"))) {
    const std::string name = entry.path().stem();
    const auto is_of = [&](const std::string& family) { return name.starts_with(family); };
    if (std::ranges::any_of(families, is_of)) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace lockstep::test
