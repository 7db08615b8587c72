#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// A published drafter, from drafter_catalogue.json.
struct CatalogueEntry {
  std::string drafter;           // Its hub id.
  bool has_been_loaded = false;  // Whether Lockstep has ever run on its real weights.
  bool model_has_mtp = false;    // As published. That head comes first, so nothing is downloaded.
};

// The drafters for `model`, the best first. `model` is a hub id or a folder. Only its name counts,
// whatever its case, so mirrors and quantised copies such as NAME-FP8 are found too.
std::vector<CatalogueEntry> FindInCatalogue(const std::string& model);

// Whether two hub ids have the same owner.
bool HaveOnePublisher(std::string_view first, std::string_view second);

std::string_view DrafterCatalogueText();

}  // namespace lockstep
