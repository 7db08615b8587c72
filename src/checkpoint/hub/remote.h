#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/settings.h"

namespace lockstep::hub {

inline constexpr const char* kConfigFile = "config.json";

// What the hub says of a file. The commit and the etag are safe to use in paths.
struct RemoteFile {
  enum class State {
    kPresent,
    kAbsent,      // The hub itself says that the commit has no such file.
    kNotOffered,  // A mirror answers as it does for any file that it lacks.
  };

  std::string name;
  State state;
  std::string commit;
  std::string etag;
  std::int64_t size = 0;
};

// One repository on the hub, through /REPO/resolve/REVISION/FILE alone, since mirrors have little
// else. Throws ConfigError with the cause and the remedy. One thread. Borrows the settings.
class Remote {
 public:
  Remote(const Settings& settings, std::string repo);

  const Settings& settings() const { return *settings_; }

  // In a hurry, a look-up gets one short attempt. For when there is a cached copy to fall back on.
  void set_hurried(bool hurried) { hurried_ = hurried; }

  // The commit that a branch, tag or commit names, learnt by asking for `name`. The file may be
  // absent, if the server names the commit all the same.
  std::string FindCommit(const std::string& revision, const std::string& name);

  // Throws if the file is refused, since nothing then shows whether the model has it.
  RemoteFile Look(const std::string& commit, const std::string& name);

  // Whether a look-up has found a file not offered, by a server that lacks the hub's own answer.
  bool is_mirror() const { return absent_status_ != 0; }

  // Makes one attempt to fetch the content from `offset` on. `sink` gets each part with its offset
  // in the file; the first part begins at `offset` or at 0.
  using PartSink = std::function<void(std::int64_t position, std::string_view part)>;
  void Read(const RemoteFile& file, std::int64_t offset, const PartSink& sink);

 private:
  enum class Goal { kCommit, kFile };

  std::string Url(const std::string& revision, const std::string& name) const;
  HttpResponse HeadOnce(const std::string& revision, const std::string& name, Goal goal);
  HttpResponse Head(const std::string& revision, const std::string& name, Goal goal);
  std::int64_t ReadRange(const RemoteFile& file, std::int64_t offset, const PartSink& sink);
  bool MeansAbsent(int status, const std::string& commit);
  [[noreturn]] void ThrowMalformed(std::string_view what, const std::string& name) const;
  [[noreturn]] void ThrowRefusal(const HttpResponse& response, const std::string& revision,
                                 const std::string& name) const;

  const Settings* settings_;
  std::string repo_;
  std::string host_;
  Http http_;
  bool hurried_ = false;
  int absent_status_ = 0;  // What MeansAbsent has found that this mirror answers.
};

}  // namespace lockstep::hub
