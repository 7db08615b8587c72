#include "checkpoint/hub/remote.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "base/log.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/retry.h"

namespace lockstep::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr std::chrono::seconds kHurriedTimeout{3};

// The hub's storage refuses to send a file of over 50 GB in one answer, but serves ranges of it.
// Returns where the range from `offset` must end, if the file is that large.
std::optional<std::int64_t> EndOfRange(const RemoteFile& file, std::int64_t offset) {
  constexpr std::int64_t kGigabyte = 1'000'000'000;
  if (file.size <= 50 * kGigabyte) return std::nullopt;
  return std::min(file.size, (offset / kGigabyte + 1) * kGigabyte);
}

bool IsTransient(int status) { return status == 408 || status == 429 || status >= 500; }

bool MayRefuseSize(int status) { return status == 400 || status == 413 || status == 416; }

// A 403 or 404 that blames the file alone, or nothing in particular. If the hub has described the
// file, it exists, whatever the storage behind the redirect says.
bool MayBeAbsent(const HttpResponse& response) {
  const std::string code = response.Header("x-error-code");
  return (response.status == 403 || response.status == 404) &&
         (code.empty() || code == "EntryNotFound") && !response.headers.contains("x-linked-etag");
}

// The hub's own "no such entry", which names the commit that it speaks of.
bool IsConfirmedAbsent(const HttpResponse& response, const std::string& commit) {
  return response.status == 404 && response.Header("x-error-code") == "EntryNotFound" &&
         response.Header("x-repo-commit") == commit && MayBeAbsent(response);
}

// The hub describes a file in its redirect, and the storage behind it has etags of its own.
std::string LinkedOr(const HttpResponse& response, const char* linked, const char* own) {
  const std::string value = response.Header(linked);
  return value.empty() ? response.Header(own) : value;
}

std::string BareEtag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

std::optional<std::int64_t> ParseSize(std::string_view text) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 44;  // Sums of sizes cannot overflow.
  std::int64_t size = -1;
  const char* end = std::from_chars(text.begin(), text.end(), size).ptr;
  if (end != text.end() || size < 0 || size > kLargest) return std::nullopt;
  return size;
}

// The hub tells when a spent quota is renewed as `RateLimit: "resolvers";r=0;t=SECONDS`.
std::chrono::seconds AskedPause(const HttpResponse& response) {
  constexpr std::string_view kSpent = ";r=0;t=";
  std::string limit = response.Header("ratelimit");
  std::erase(limit, ' ');
  const std::size_t spent = response.status == 429 ? limit.find(kSpent) : limit.npos;
  const std::string text =
      spent == limit.npos ? response.Header("retry-after") : limit.substr(spent + kSpent.size());
  std::uint32_t seconds = 0;  // A date counts as no pause.
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return std::chrono::seconds(seconds);
}

[[noreturn]] void ThrowRedirectLoop(const std::string& host) {
  throw ConfigError("{} redirects more than {} times. Check HF_ENDPOINT.", host, kMaxRedirects);
}

}  // namespace

Remote::Remote(const Settings& settings, std::string repo)
    : settings_(&settings),
      repo_(std::move(repo)),
      host_(HostOf(settings.endpoint)),
      http_(settings) {}

std::string Remote::FindCommit(const std::string& revision, const std::string& name) {
  const HttpResponse response = Head(revision, name, Goal::kCommit);
  std::string commit = response.Header("x-repo-commit");
  if (response.status >= 400 && !(MayBeAbsent(response) && IsCommit(commit))) {
    ThrowRefusal(response, revision, name);
  }
  if (!IsCommit(commit) || (IsCommit(revision) && commit != revision))
    ThrowMalformed("commit", name);
  return commit;
}

RemoteFile Remote::Look(const std::string& commit, const std::string& name) {
  using enum RemoteFile::State;
  HttpResponse response = Head(commit, name, Goal::kFile);
  const auto is_unexplained = [&] {
    return MayBeAbsent(response) && !IsConfirmedAbsent(response, commit);
  };
  if (is_unexplained() && absent_status_ == 0 && MeansAbsent(response.status, commit)) {
    // A second request shows whether the mirror always answers so, or an outage has just ended.
    const int status = response.status;
    response = Head(commit, name, Goal::kFile);
    if (is_unexplained()) absent_status_ = status;
  }
  if (IsConfirmedAbsent(response, commit)) return {name, kAbsent};
  if (is_unexplained() && response.status == absent_status_) return {name, kNotOffered};
  if (is_unexplained()) {
    throw ConfigError(
        "{} answers HTTP {} for {} of {}, which is not how it says that a file is absent. The "
        "model "
        "may need that file. Let it through any proxy or firewall, or start again later.",
        host_, response.status, name, repo_);
  }
  if (response.status >= 400) ThrowRefusal(response, commit, name);

  const std::string etag = BareEtag(LinkedOr(response, "x-linked-etag", "etag"));
  const auto size = ParseSize(LinkedOr(response, "x-linked-size", "content-length"));
  if (response.Header("x-repo-commit") != commit) ThrowMalformed("commit", name);
  if (!IsEtag(etag)) ThrowMalformed("etag", name);
  if (!size) ThrowMalformed("size", name);
  return {name, kPresent, commit, etag, *size};
}

void Remote::Read(const RemoteFile& file, std::int64_t offset, const PartSink& sink) {
  while (true) {
    const std::optional<std::int64_t> end = EndOfRange(file, offset);
    offset = ReadRange(file, offset, sink);
    if (offset != end || offset == file.size) return;
  }
}

// Returns the offset that it reached.
std::int64_t Remote::ReadRange(const RemoteFile& file, std::int64_t offset, const PartSink& sink) {
  std::optional<std::int64_t> position;
  const BodySink forward = [&](const HttpResponse& response, std::string_view part) {
    if (!position) {
      position = response.status == 206 ? offset : 0;
      if (response.status == 206 &&
          !response.Header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
        throw ConfigError("{} sends the wrong range of {}. Check HF_ENDPOINT and any proxy.", host_,
                          file.name);
      }
    }
    sink(*position, part);
    *position += std::ssize(part);
  };

  // The address that a redirect gives expires, so every attempt begins at the hub.
  std::string url = Url(file.commit, file.name);
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    const std::optional<std::int64_t> end = EndOfRange(file, offset);
    const HttpResponse response = http_.Get(url, offset, end, forward);
    if (response.status / 100 == 2) return position.value_or(offset);
    if (!response.redirect.empty()) {
      url = response.redirect;
    } else if (end && MayRefuseSize(response.status)) {
      throw ConfigError(
          "{0} has {1} GB, and {2} refuses to send it (HTTP {3}). The hub may offer a file of over "
          "50 GB only to its own client. Run `hf download {4} --revision {5} --cache-dir {6}`, and "
          "start again.",
          file.name, file.size / 1'000'000'000, HostOf(url), response.status, repo_, file.commit,
          settings_->cache.string());
    } else if (response.status == 416 && offset > 0) {
      offset = 0;
    } else {
      ThrowRefusal(response, file.commit, file.name);
    }
  }
  ThrowRedirectLoop(host_);
}

std::string Remote::Url(const std::string& revision, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_->endpoint, repo_, EscapeUrl(revision, ""),
                     EscapeUrl(name, "/"));
}

// Follows redirects until the goal is met. What an earlier answer said of the file holds.
HttpResponse Remote::HeadOnce(const std::string& revision, const std::string& name, Goal goal) {
  const auto timeout =
      hurried_ ? std::min(kHurriedTimeout, settings_->lookup_timeout) : settings_->lookup_timeout;
  std::map<std::string, std::string> known;
  std::string url = Url(revision, name);
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    HttpResponse response = http_.Head(url, timeout);
    if (IsTransient(response.status)) ThrowRefusal(response, revision, name);
    for (const char* header : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(header)) known.emplace(header, response.Header(header));
    }
    const bool met = goal == Goal::kCommit ? known.contains("x-repo-commit") : known.size() == 3;
    if (met || response.redirect.empty()) {
      for (const auto& [header, value] : known) response.headers[header] = value;
      return response;
    }
    url = response.redirect;
  }
  ThrowRedirectLoop(host_);
}

HttpResponse Remote::Head(const std::string& revision, const std::string& name, Goal goal) {
  for (Retry retry;;) {
    try {
      return HeadOnce(revision, name, goal);
    } catch (const TransientError& error) {
      if (hurried_ || settings_->quiet) throw;
      retry.After(error, /*progress=*/false);
    }
  }
}

// Whether a bare `status` is this server's way to say that a file is absent: it gives no better
// answer for a file that cannot exist, and yet serves the repository.
bool Remote::MeansAbsent(int status, const std::string& commit) {
  const HttpResponse control = Head(commit, "no-such-file.lockstep.json", Goal::kFile);
  if (!MayBeAbsent(control) || IsConfirmedAbsent(control, commit)) return false;
  // A mirror may forbid names that it does not know, and still say of others that they are absent.
  if (status == 403 && control.status != 403) return false;
  FindCommit(commit, kConfigFile);
  return true;
}

void Remote::ThrowMalformed(std::string_view what, const std::string& name) const {
  throw ConfigError(
      "{} gives no valid {} for {}, so it does not answer as a Hugging Face hub does. "
      "Check HF_ENDPOINT and any proxy.",
      host_, what, name);
}

void Remote::ThrowRefusal(const HttpResponse& response, const std::string& revision,
                          const std::string& name) const {
  const int status = response.status;
  const std::string code = response.Header("x-error-code");
  const std::string said = EscapeControls(response.Header("x-error-message").substr(0, 200));
  const std::string answer = fmt::format("HTTP {}{}{}", status, said.empty() ? "" : ": ", said);
  const std::string_view token_remedy = settings_->token
                                            ? "check that the token is valid and may read it"
                                            : "set HF_TOKEN to a token that may read it";
  if (IsTransient(status)) {
    const std::chrono::seconds pause = AskedPause(response);
    const std::string remedy = pause.count() > 0
                                   ? fmt::format("It asks for a pause of {} s", pause.count())
                                   : "Start again later";
    throw TransientError(pause, fmt::format("{} cannot serve {} of {} at the moment ({}). {}.",
                                            host_, name, repo_, answer, remedy));
  }
  if (code == "GatedRepo") {
    throw ConfigError("{0} is gated ({1}). Ask for access at https://huggingface.co/{0}, and {2}.",
                      repo_, answer, token_remedy);
  }
  if (code == "RevisionNotFound") {
    throw ConfigError("{} has no revision '{}'. Give --revision a branch, a tag or a commit of it.",
                      repo_, revision);
  }
  if (status == 401 || status == 403 || status == 404) {
    // The hub does not tell a stranger whether a private repository exists.
    throw ConfigError(
        "'{}' is not a folder, and {} does not offer its {} at revision '{}' ({}). "
        "Check the name and --revision. If the model is private or gated, {}.",
        repo_, host_, name, revision, answer, token_remedy);
  }
  throw ConfigError("{} refuses {} of {} ({}). Check HF_ENDPOINT and any proxy.", host_, name,
                    repo_, answer);
}

}  // namespace lockstep::hub
