#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// A set of modules, as quantisation configs write one.
//
// Tools disagree on whether a text model's names contain "language_model.", so either will do.
class ModulePatterns {
 public:
  // `pattern` is "re:" and a regular expression that matches from the start of a name, or a run of
  // a name's dot-separated parts in which * stands for anything. Throws ConfigError.
  void Add(std::string_view pattern);

  // Throws ConfigError if a regular expression takes too long.
  bool Matches(std::string_view module) const;

 private:
  class Regex;

  std::vector<std::vector<std::string>> globs_;  // For each, texts that must appear in order.
  std::vector<std::shared_ptr<const Regex>> regexes_;
};

}  // namespace lockstep
