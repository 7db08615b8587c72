#pragma once

#include <any>
#include <concepts>
#include <memory>
#include <string>
#include <utility>

#include "checkpoint/weight_loader.h"

namespace lockstep {

// Options that can load a `Part`, given the module of its layer and the residual stream's width.
template <typename Options, typename Part>
concept OptionsOf =
    requires(const Options& options, WeightLoader& loader, const std::string& layer, int hidden) {
      { options.Load(loader, layer, hidden) } -> std::same_as<std::unique_ptr<Part>>;
    };

// Holds the options of any kind of Mixer or FeedForward by value, or nothing. So a new kind is
// named only in its own file and by the families that use it.
template <typename Part>
class AnyOptions {
 public:
  AnyOptions() = default;

  template <OptionsOf<Part> Options>
  AnyOptions(Options options)  // NOLINT(google-explicit-constructor)
      : options_(std::move(options)),
        load_([](const std::any& any, WeightLoader& loader, const std::string& layer, int hidden) {
          return std::any_cast<const Options&>(any).Load(loader, layer, hidden);
        }) {}

  bool has_value() const { return options_.has_value(); }

  // Returns null if it holds another kind.
  template <typename Options>
  const Options* Find() const {
    return std::any_cast<Options>(&options_);
  }

  // It must hold that kind.
  template <typename Options>
  Options& Get() {
    return std::any_cast<Options&>(options_);
  }

  // It must have a value. Throws ConfigError.
  std::unique_ptr<Part> LoadPart(WeightLoader& loader, const std::string& layer, int hidden) const {
    return load_(options_, loader, layer, hidden);
  }

  // Returns null if it has no value. Throws ConfigError.
  std::unique_ptr<Part> LoadPartIfAny(WeightLoader& loader, const std::string& layer,
                                      int hidden) const {
    return has_value() ? LoadPart(loader, layer, hidden) : nullptr;
  }

 private:
  std::any options_;
  std::unique_ptr<Part> (*load_)(const std::any&, WeightLoader&, const std::string&, int) = nullptr;
};

}  // namespace lockstep
