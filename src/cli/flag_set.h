#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace lockstep {

// The flags of one command, in vLLM's spellings. Each has a function that takes its value; of a
// repeated flag it gets only the last. Those run in the order in which the flags were declared. An
// Error that one throws is reported under the flag's name.
class FlagSet {
 public:
  using ReadValue = std::function<void(const std::string&)>;
  using ReadValues = std::function<void(const std::vector<std::string>&)>;

  FlagSet(const std::string& command, const std::string& description);
  ~FlagSet();

  // The heading in the help for the flags that follow. An empty one hides them.
  void Group(std::string heading) { heading_ = std::move(heading); }

  // A name without dashes is that of a positional argument. `type` stands for the value in the
  // help.
  void Value(const std::string& name, const std::string& type, const std::string& help,
             ReadValue read);
  void Values(const std::string& name, const std::string& type, const std::string& help,
              ReadValues read);
  // --name and --no-name.
  void Toggle(const std::string& name, const std::string& help, std::function<void(bool)> read);
  // --name alone.
  void Switch(const std::string& name, const std::string& help, std::function<void()> read);

  // --name stops the start with `advice`, whatever follows it.
  void Refuse(const std::string& name, std::string advice) { refusals_[name] = std::move(advice); }

  // Returns false if it printed the help instead. Throws ConfigError.
  bool Parse(const std::vector<std::string>& arguments);

 private:
  [[noreturn]] void RefuseUnknown(const std::string& name, const std::string& advice) const;

  std::unique_ptr<CLI::App> app_;
  std::string heading_;
  std::map<std::string, std::string> refusals_;
};

}  // namespace lockstep
