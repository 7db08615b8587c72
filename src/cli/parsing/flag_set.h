#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lockstep {

// The flags of one command, in vLLM's spellings. Each has a function that takes its value: the
// last on the command line, or else that of the --config file or of its variable. Those run in the
// order in which the flags were declared. An Error that one throws is reported under the flag's
// name. Of two declarations of a name, the first holds. A problem does not end the parse, so that
// all are reported together.
class FlagSet {
 public:
  using ReadValue = std::function<void(const std::string&)>;
  using ReadValues = std::function<void(const std::vector<std::string>&)>;

  enum class Kind { kValue, kValues, kToggle, kSwitch };

  struct Flag {
    std::string name;
    Kind kind{};
    std::string type;
    std::string help;
    std::string group;
    ReadValues read;
    bool ignored = false;  // Then `help` says why.
    bool secret = false;
    bool refuses_blank = false;
    const char* variable = nullptr;

    // What Parse found. A toggle or a switch has "true" or "false".
    std::vector<std::string> values;
    std::string origin;  // "serve.yaml, line 3" or "VLLM_API_KEY"; empty for the command line.
  };

  FlagSet(std::string command, std::string description)
      : command_(std::move(command)), description_(std::move(description)) {}

  // The heading in the help for the flags that follow. An empty one leaves them to --help=all.
  void Group(std::string heading) { heading_ = std::move(heading); }

  // A name without dashes is that of a positional argument. `type` stands for the value in the
  // help.
  void Value(const std::string& name, const std::string& type, const std::string& help,
             ReadValue read);
  void Values(const std::string& name, const std::string& type, const std::string& help,
              ReadValues read);
  // --name and --no-name. Each --enable-x also has the negative --disable-x, and the reverse.
  void Toggle(const std::string& name, const std::string& help, std::function<void(bool)> read);
  // --name alone.
  void Switch(const std::string& name, const std::string& help, std::function<void()> read);
  // --config FILE, with values for the other flags.
  void ConfigFile(const std::string& help);

  // The flag is accepted, with a notice that it has no effect.
  void Ignore(const std::string& name, Kind kind, const std::string& reason);
  // --name stops the start with `advice`, whatever follows it. Its negatives are accepted.
  void Refuse(const std::string& name, std::string advice);

  // These four take a flag that has been declared.
  void SetAlias(const std::string& name, const std::string& alias);
  void SetVariable(const std::string& name, const char* variable);
  void SetSecret(const std::string& name);
  // A blank value, from any source, stops the start. It is most likely what an unset variable left
  // of a template, and the flag's default would then be more open than was meant.
  void RefuseBlank(const std::string& name);

  // Runs after the flags so far have been read, whether or not any was given. It is skipped if one
  // of the flags that it `needs` had a bad value, since its own Error would then mislead.
  void Then(std::function<void()> step, std::vector<std::string> needs = {});

  // Returns false if it printed the help instead. Throws ConfigErrors, once it has read all the
  // flags that it can.
  bool Parse(const std::vector<std::string>& arguments);

  const std::vector<Flag>& flags() const { return flags_; }

 private:
  struct Step {
    std::function<void()> run;
    std::vector<std::string> needs;
  };

  void Add(Flag flag);
  Flag* Find(const std::string& name);
  bool Attempt(const std::function<void()>& work);
  std::map<std::string, std::string> Spellings() const;
  std::string Resolve(const std::string& typed);
  std::optional<std::string> Admit(const std::string& typed);
  void ReadCommandLine(const std::vector<std::string>& given);
  void RequireValues(const Flag& flag);
  void ReadConfig(const std::string& path);
  void ReadFlags();

  const std::string command_;
  const std::string description_;
  std::string heading_;
  std::vector<Flag> flags_;
  std::map<std::string, std::string> refusals_;
  std::map<std::string, std::string> aliases_;  // Each with the name that it stands for.
  std::multimap<std::size_t, Step> steps_;      // By the number of flags before.

  // The state of the parse.
  std::map<std::string, std::string> spellings_;
  std::map<std::string, std::string> abbreviations_;  // Those that were used, with their names.
  std::vector<std::string> repeated_;
  std::vector<std::string> problems_;
};

}  // namespace lockstep
