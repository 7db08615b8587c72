#include "service/drafter_catalogue.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "base/json.h"

namespace lockstep {
namespace {

constexpr auto kQuantisedSuffixes = std::to_array<std::string_view>(
    {"-awq", "-fp4", "-fp8", "-gptq", "-int4", "-int8", "-mxfp4", "-nvfp4", "-quantized"});

std::string InLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// The last part of a hub id or a folder. A snapshot in the hub's cache, which is the folder
// models--OWNER--NAME/snapshots/COMMIT, has the name of its repository.
std::string BareModelName(const std::string& model) {
  std::filesystem::path path = std::filesystem::path(model).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (path.parent_path().filename() == "snapshots") path = path.parent_path().parent_path();
  std::string name = InLowerCase(path.filename().string());
  if (name.starts_with("models--")) name.erase(0, name.rfind("--") + 2);
  return name;
}

bool IsCopyOf(std::string_view name, std::string_view original) {
  if (!name.starts_with(original)) return false;
  const std::string_view rest = name.substr(original.size());
  return rest.empty() || std::ranges::any_of(kQuantisedSuffixes, [&](std::string_view suffix) {
           return rest.starts_with(suffix);
         });
}

}  // namespace

std::vector<CatalogueEntry> FindInCatalogue(const std::string& model) {
  const std::string name = BareModelName(model);
  std::vector<CatalogueEntry> entries;
  for (const Json& entry : ParseJson(DrafterCatalogueText())) {
    if (!IsCopyOf(name, BareModelName(entry.at("model").get<std::string>()))) continue;
    entries.push_back({entry.at("drafter").get<std::string>(),
                       entry.at("has_been_loaded").get<bool>(),
                       entry.value("model_has_mtp", false)});
  }
  return entries;
}

bool HaveOnePublisher(std::string_view first, std::string_view second) {
  const auto owner = [](std::string_view id) { return InLowerCase(id.substr(0, id.find('/'))); };
  return owner(first) == owner(second);
}

}  // namespace lockstep
